"""Try a method on the background before it explains a row. A misread model is only called."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.errors import InputError, naming
from daskshap.explainers.agnostic.coalitions import Agnostic
from daskshap.explainers.agreement import Disagreement, Verdict, compare, require_separate_columns
from daskshap.explainers.checks import is_checked
from daskshap.explainers.choice import choose_method
from daskshap.explainers.findings import Findings
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.setup import identified
from daskshap.models.binding import bind
from daskshap.models.model import Model, Obstacle
from daskshap.models.originals import as_black_box
from daskshap.models.rows import Rows
from daskshap.models.sources.source import Source
from daskshap.models.tabular import as_table, rows_at
from daskshap.models.vectors import unpacked

_ROWS = 128


def tried_method(
    source: Source, model: Model, background: Any, game_of: Callable[[Model], Game]
) -> Method:
    game = game_of(model)
    method = choose_method(game)
    if background is None or not is_checked(method):
        return method
    try:
        return _tried(method, as_table(background))
    except Disagreement as disagreement:
        why = disagreement.why
    read, options = game.model, game.options
    if read.library == "pyspark":
        raise InputError(f"this {read.kind} cannot be explained: {why}. Please report this.")
    if options.method != "auto" and not isinstance(method, Agnostic):
        raise InputError(
            f"{options.method} cannot explain this {read.kind}: {why}. Use method = 'auto'."
        )
    obstacle = Obstacle(why, "If the columns have the types of training, please report this.")
    black_box = as_black_box(source.fitted, read, obstacle, options.scale == "raw")
    method = choose_method(game_of(identified(black_box, source)))
    return _tried(method, as_table(background))


def _tried(method: Method, background: Any) -> Method:
    game = method.game
    chosen = np.unique(np.linspace(0, background.shape[0] - 1, _ROWS).astype(np.intp))
    table = unpacked(rows_at(background, chosen), game.model.schema)
    rows = bind(table, game.model.schema)
    with naming("the background"):
        given = _compared(method, table, rows)
    found = Findings.BACKGROUND if Findings.TABLE in given else given & Findings.MADE_ROWS
    if len(rows) > 1 and not rows.sparse:  # a small background may agree by luck
        columns = np.tile(rows.columns, _ROWS // len(rows))
        mixed = replace(rows, columns=np.random.default_rng(0).permuted(columns, axis=1))
        with suppress(InputError):  # not every model takes such rows
            if Findings.TABLE in _compared(method, mixed.to_pandas(), mixed):
                found |= Findings.MADE_ROWS
    require_separate_columns(game.model, rows)
    method.game = replace(game, tried=found)
    return method


def _compared(method: Method, table: Any, rows: Rows) -> Findings:
    rows = replace(rows, target=np.zeros(len(rows)))  # for a loss, any label will do
    return compare(method, table, rows, method.outputs_for(rows), Verdict()).findings
