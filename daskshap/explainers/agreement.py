"""Compare our outputs with the library's own, on input that the library binds itself."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, RunError, with_cause
from daskshap.explainers.findings import COMPARED, NONE, Findings
from daskshap.explainers.method import Method
from daskshap.explainers.structured.terms import Leaf, leaves
from daskshap.models import links
from daskshap.models.given import as_given
from daskshap.models.model import Model, Sum
from daskshap.models.outputs import outputs_of
from daskshap.models.rows import Rows
from daskshap.models.tabular import rows_at

_LARGEST = float(np.finfo(np.float32).max)


class Disagreement(RunError):
    """We have misread the model, or its columns."""

    def __init__(self, message: str, why: str = "") -> None:
        super().__init__(message)
        self.why = why


class Refusal(Exception):
    """The library does not take some rows that we accept."""


class Verdict(NamedTuple):
    difference: float = 0.0  # the largest
    findings: Findings = NONE

    def joined(self, difference: float, findings: Findings) -> "Verdict":
        return Verdict(max(self.difference, difference), self.findings | findings)


def library_name(model: Model) -> str:
    version = getattr(sys.modules.get(model.library), "__version__", "")
    return f"{model.library.replace('sklearn', 'scikit-learn')} {version}".rstrip()


def compare(method: Method, table: Any, rows: Rows, ours: Array, verdict: Verdict) -> Verdict:
    """Adds to the verdict so far. `ours` are the outputs that the values add up to."""
    # A library may refuse a whole table for one odd row, so those go apart.
    odd = np.isinf(rows.columns).any(axis=0)
    for unseen in rows.unseen().values():
        odd |= unseen
    refusal = None
    for some in filter(len, (np.flatnonzero(~odd), np.flatnonzero(odd))):
        try:
            difference = _as_given(method, rows_at(table, some), rows[some], ours[:, some])
            verdict = verdict.joined(difference, Findings.TABLE)
        except Refusal as error:
            refusal = error
            verdict = verdict.joined(*_in_their_place(method, rows[some], ours[:, some]))
    game = method.game
    if isinstance(game.model.form, Sum) and not (verdict.findings | game.tried) & COMPARED:
        raise InputError(
            f"{library_name(game.model)} refuses these rows, so the values of this "
            f"{game.model.kind} cannot be checked: {refusal}"
        )
    return verdict


def _in_their_place(method: Method, rows: Rows, ours: Array) -> tuple[float, Findings]:
    """For refused rows: the model's parts on our reading of them, and the whole on like ones."""
    difference = _require_output(method, rows, ours, method.game.model.predict(rows))
    for made in _mended(rows):
        table = made.to_given() if made.sparse else made.to_pandas()
        with suppress(Refusal, InputError):
            of_made = _as_given(method, table, made, method.outputs_for(made))
            return max(difference, of_made), Findings.REFUSED_ROWS | Findings.MADE_ROWS
    return difference, Findings.PARTS_ONLY


def _mended(rows: Rows) -> Iterator[Rows]:
    """The rows with ever less of what libraries refuse: unseen labels, infinities, and gaps."""
    columns = np.clip(rows.known(), -_LARGEST, _LARGEST)
    yield replace(rows, columns=columns.copy())
    for feature, column in zip(rows.schema.features, columns, strict=True):
        ordinary = np.abs(column) < _LARGEST
        usual = column[ordinary][0] if ordinary.any() else float(not feature.categorical)
        if ordinary.any() or feature.labels or not feature.categorical:
            column[~ordinary] = usual
    yield replace(rows, columns=columns)


def _as_given(method: Method, table: Any, rows: Rows, ours: Array) -> float:
    """The largest difference from the library's margins. Its response must agree too."""
    game, model = method.game, method.game.model
    accept = model.accept
    data = _unless_refused(lambda: accept(as_given(table, rows)) if accept else model.native(rows))
    raw = _answer(lambda: model.call(data), rows)
    difference = _require_output(method, rows, ours, raw)
    expected, allowed = raw, method.library_rounding(rows, raw)
    original, link, respond = model.original, model.link.response, model.respond
    if original and original.raw:
        _require_close(model, expected, _answer(lambda: original.ask(table, rows), rows), allowed)
    if link is None:
        return difference
    expected = link(raw)
    allowed = _reach(link, raw, allowed) + 1e-6 * np.abs(expected) + 1e-7
    # A margin is right whatever follows from it, unless it is said to be the prediction.
    link_matters = game.options.scale != "raw" or link is links.same
    if respond and (link_matters or original):
        response = _answer(lambda: respond(data), rows)
        if link_matters:
            _require_close(model, expected, response, allowed)
        expected = response
    if original and not original.raw:
        _require_close(model, expected, _answer(lambda: original.ask(table, rows), rows), allowed)
    return difference


def _unless_refused(ask: Callable[[], Any]) -> Any:
    try:
        return ask()
    except MemoryError:
        raise
    except Exception as error:
        said = str(error) if isinstance(error, InputError) else with_cause(error)
        raise Refusal(said) from None


def _answer(predict: Callable[[], Any], rows: Rows) -> Array:
    return np.asarray(_unless_refused(lambda: outputs_of(predict, len(rows))))


def _require_output(method: Method, rows: Rows, ours: Array, raw: Array) -> float:
    game = method.game

    def scaled(margins: Array) -> Array:
        return game.chosen(game.scaled(margins, rows.target, rows.offset))

    allowed = _reach(scaled, raw, method.library_rounding(rows, raw))
    return _require_close(game.model, ours, scaled(raw), allowed)


def _reach(scale: Callable[[Array], Array], raw: Array, rounding: Array | float) -> Array:
    """How far rounding in the margins can move their scaled values."""
    signs = np.where(np.arange(len(raw)) == raw.argmax(axis=0)[:, None], 1, -1).T
    moves = [np.abs(scale(raw + each * rounding * signs) - scale(raw)) for each in (1, -1)]
    return np.asarray(np.maximum(*moves) + 1e-12 * np.abs(scale(raw)))


def _require_close(model: Model, ours: Array, theirs: Array, allowed: Array | float) -> float:
    if ours.shape != theirs.shape:
        raise _disagreement(model, f"it has {len(theirs)} outputs, not {len(ours)}")
    differences = np.abs(ours - theirs)
    if (differences <= allowed).all():
        return float(differences.max())
    worst = np.unravel_index(np.argmax(differences - allowed), differences.shape)
    predicted = f"{model.library} predicts {theirs[worst]:.9g}"
    raise _disagreement(model, f"it gives {ours[worst]:.9g} for a row where {predicted}")


def _disagreement(model: Model, evidence: str) -> Disagreement:
    why = f"daskshap's reading of it disagrees with {library_name(model)} ({evidence})"
    return Disagreement(
        f"the values of this {model.kind} would be wrong: {why}. Give the columns the types that "
        "they had in training. If they have those, please report this; with a background of rows "
        "like these, the model is explained as a black box.",
        why,
    )


def require_separate_columns(model: Model, rows: Rows) -> None:
    """A step that mixes columns unnoticed would keep the outputs right, and miscredit them.

    So some features take the next row's values, and only their own columns may follow. Each round
    changes those with one bit set in their number, so any two features differ in some round.
    """
    has_steps = any(each.source is not None for each in (model, *model.leaves()))
    if model.form is None or model.library == "pyspark" or not has_steps:
        return
    features = np.arange(len(rows.columns))
    others = np.roll(rows.columns, 1, axis=1)
    with suppress(InputError):  # not every step takes such rows
        own = list(_designs(model, rows))
        for bit in range(int(features[-1]).bit_length()):
            changed = (features >> bit & 1).astype(bool)
            mixed = replace(rows, columns=np.where(changed[:, None], others, rows.columns))
            for (sources, before), (_, after) in zip(own, _designs(model, mixed), strict=True):
                expected = np.where(changed[sources, None], np.roll(before, 1, axis=1), before)
                if not np.allclose(after, expected, 1e-6, 1e-9, equal_nan=True):
                    raise _disagreement(model, "one of its steps mixes columns or rows")


def _designs(model: Model, rows: Rows) -> Iterator[tuple[Array, Array]]:
    """For each part, the feature behind each column of its design, and those columns."""
    for leaf in leaves(Leaf((), model, np.arange(len(rows.columns)), rows)):
        source = leaf.model.source
        sources = leaf.features if source is None else leaf.features[source]
        yield sources, leaf.model.design(leaf.rows)[: len(sources)]
