"""Compare finished values with the library's own predictions for the user's own rows."""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from daskshap.arrays import Array
from daskshap.errors import InputError, RunError
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.sentinels import warn_of_sentinels
from daskshap.models.given import as_given
from daskshap.models.importers import LIBRARIES
from daskshap.models.model import Model, Sum, outputs_of
from daskshap.models.rows import Rows
from daskshap.models.tabular import arrow_column, column_types, feature_places

_SPREAD_ROWS = 64
_MOST_CASES = 1000  # labels of one feature
_NEW_CASES = 64  # of one feature in one batch
_WORK_BETWEEN = 4e9  # nanoseconds of explaining, after which rows are checked in any case


class Checker:
    """Asking the library is slow, so this remembers which kinds of row it has asked about."""

    def __init__(self) -> None:
        self._worst = 0.0
        self._work = 0.0
        self._cases: dict[Any, dict[int, set[Any]]] = {}  # by the table's types, then by feature
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, ()

    def check(self, method: Method, table: Any, rows: Rows, explained: Explained) -> float:
        """The worst difference so far. `rows` and `explained` are those of `table`."""
        if method.game.model.library not in LIBRARIES or not len(rows):
            return 0.0  # Spark may not be here, and other code need not give one answer twice
        with self._lock:
            chosen = self._choose(method, table, rows)
            try:
                # A library may refuse a whole table for one odd row, so those go apart.
                odd = np.isinf(rows.columns[:, chosen]).any(axis=0)
                for unseen in rows[chosen].unseen().values():
                    odd |= unseen
                for some in (each for each in (chosen[~odd], chosen[odd]) if len(each)):
                    difference = _compare(
                        method, table, some, rows[some], explained.output[:, some]
                    )
                    self._worst = max(self._worst, difference)
            except BaseException:
                self._cases.clear()  # so that the same call fails again
                raise
        return self._worst

    def _choose(self, method: Method, table: Any, rows: Rows) -> Array:
        """A row for each new label and missing value; now and then, also some from all over."""
        types, chosen = column_types(table), []
        self._work += method.cost * len(rows)
        if types not in self._cases or self._work > _WORK_BETWEEN:
            self._work = 0.0
            warn_of_sentinels(method.game.model, rows.columns)
            chosen += np.linspace(0, len(rows) - 1, _SPREAD_ROWS).astype(int).tolist()
        cases = self._cases.setdefault(types, defaultdict(set))
        for at in np.flatnonzero(np.isnan(rows.columns).any(axis=1)).tolist():
            if None not in cases[at]:
                cases[at].add(None)
                chosen.append(int(np.isnan(rows.columns[at]).argmax()))
        features = enumerate(rows.schema.features)
        labelled = [at for at, each in features if each.categorical]
        for at, column in _own_columns(table, rows, labelled).items():
            if len(cases[at]) < _MOST_CASES:
                chosen += _rows_of_new_labels(column, cases[at])
        return np.array(sorted(set(chosen)), np.intp)


def _own_columns(table: Any, rows: Rows, features: list[int]) -> dict[int, pa.Array]:
    """As the user gave them, since a mistake in binding could merge two labels."""
    if not features or sparse.issparse(table):
        return {at: pa.array(rows.columns[at], from_pandas=True) for at in features}
    places = feature_places(table, rows.schema)
    return {at: arrow_column(table, places[at]) for at in features}


def _rows_of_new_labels(column: pa.Array, known: set[Any]) -> list[int]:
    """One row for each; they become known."""
    labels = column.unique().to_pylist()
    new = [label for label in labels if label not in known and label == label][:_NEW_CASES]
    known.update(new)
    if not new or pa.types.is_null(column.type):
        return [0] if new else []
    plain = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return list(pc.index_in(pa.array(new, plain.type), plain).drop_null().to_pylist())


def _compare(method: Method, table: Any, chosen: Array, rows: Rows, ours: Array) -> float:
    game, model = method.game, method.game.model
    data, raw = _ask_library(model, lambda: as_given(table, chosen, rows), rows)
    rounding = method.library_rounding(rows, raw)
    if game.options.scale != "raw" and model.respond and model.link.response and data is not None:
        theirs = outputs_of(lambda: model.respond and model.respond(data), len(rows))
        allowed = _reach(model.link.response, raw, rounding) + 1e-6 * np.abs(theirs) + 1e-7
        _require_close(game, model.link.response(raw), theirs, allowed, InputError)

    def scaled(margins: Array) -> Array:
        every = game.scaled(margins, rows.target, rows.offset)
        return every if game.options.scale == "loss" else every[game.outputs]

    return _require_close(game, ours, scaled(raw), _reach(scaled, raw, rounding), RunError)


def _ask_library(model: Model, given: Callable[[], Any], rows: Rows) -> tuple[Any, Array]:
    """What the library took, and its raw outputs.

    Libraries refuse some rows that we accept, such as those with unseen labels or infinities. Then
    the library gets the rows as we read them, and a wrapper's parts are asked one by one.
    """
    if accept := model.accept:
        try:
            data = accept(given())
            return data, outputs_of(lambda: model.call(data), len(rows))
        except (ValueError, TypeError):
            pass
    return None if isinstance(model.form, Sum) else model.native(rows), model.predict(rows)


def _reach(scale: Callable[[Array], Array], raw: Array, rounding: Array | float) -> Array:
    """How far rounding in the margins can move their scaled values."""
    signs = np.where(np.arange(len(raw)) == raw.argmax(axis=0)[:, None], 1, -1).T
    moves = [np.abs(scale(raw + each * rounding * signs) - scale(raw)) for each in (1, -1)]
    return np.asarray(np.maximum(*moves) + 1e-12 * np.abs(scale(raw)))


def _require_close(
    game: Game, ours: Array, theirs: Array, allowed: Array, error: type[Exception]
) -> float:
    model, differences = game.model, np.abs(ours - theirs)
    if (differences <= allowed).all():
        return float(differences.max())
    worst = np.unravel_index(np.argmax(differences - allowed), differences.shape)
    if error is InputError:
        raise InputError(
            f"this {model.kind}'s {model.link.response_unit} is not the function of its margin "
            f"that daskshap knows: {model.library} gives {theirs[worst]:.6g} where that gives "
            f"{ours[worst]:.6g}. Use scale = 'raw', or explain its predict function itself."
        )
    raise RunError(
        f"the values of this {model.kind} model add up to {ours[worst]:.9g} for a row where "
        f"{model.library} predicts {theirs[worst]:.9g}, so they would be wrong. Give the columns "
        "the types that they had in training. If they have those, please report this."
    )
