"""Summarise a part's rows anew, from their stored values and the inputs that the table still has.

A window that has lost inputs keeps its old summary. If that no longer holds, its rows without
inputs count with their attributions alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, slices
from daskshap.errors import InputError
from daskshap.explainers.explained import Explained
from daskshap.models.rows import Rows
from daskshap.reducers.cells import windows_of
from daskshap.reducers.reducer import Batch
from daskshap.reducers.regrouping import (
    regrouped,
    windows_nest,
    with_cells,
    without_curves,
    without_inputs,
)
from daskshap.reducers.summary import Summary, merge, summarise
from daskshap.reducers.worst import Worst
from daskshap.runs.notices import windows_named
from daskshap.runs.sighting import segments_of
from daskshap.runs.stored_rows import bound
from daskshap.scan.pieces import Source, chunks_of
from daskshap.scan.setup import Setup
from daskshap.times import NO_TIME

_UNKNOWN_SEGMENT = "\0"


@dataclass
class PartRows:
    """A part's index as arrays, and its values once they are loaded."""

    numbers: dict[str, Array]
    segments: dict[str, Array]  # of texts, with None where one is not known
    places: Array  # of each row among the values, or −1
    values: Any = None

    @classmethod
    def of(cls, numbers: dict[str, Array], known: dict[str, Any], by: list[str]) -> "PartRows":
        rows = len(numbers["time"])
        segments = {
            x: np.asarray(known[x], object).copy() if x in known else np.full(rows, None)
            for x in by
        }
        return cls(numbers, segments, np.full(rows, -1))

    def __len__(self) -> int:
        return len(self.places)

    def values_of(self, chosen: Array, outputs: int) -> pa.Table:
        return self.values.take((self.places[chosen, None] * outputs + np.arange(outputs)).ravel())

    def segment_columns(self) -> dict[str, pa.Array]:
        return {name: pa.array(texts, pa.string()) for name, texts in self.segments.items()}


class Resummarised(NamedTuple):
    summary: Summary
    is_partial: bool
    lacking: frozenset[int]  # the windows that miss something which the job asks for
    rows_explained: int


def resummarised(
    setup: Setup,
    version: int,
    rows: PartRows,
    sources: dict[int, Source],
    staying: Array,
    changed: Array,
    old: Summary | None,
) -> Resummarised:
    """`changed` are the rows for which the `old` summary is wrong. It notes segments in `rows`."""
    view = setup.models[version]
    layout, stored = view.layout, view.stored_layout
    windows = windows_of(rows.numbers["time"], layout)
    has_values = rows.values is not None and f"phi_{layout.players[0]}" in rows.values.column_names
    valued = (rows.places >= 0) & has_values
    complete = np.isin(rows.numbers["home"], list(sources)) & (valued | (version == setup.version))
    lacking = set(np.unique(windows[staying & ~complete]).tolist())
    holding = set() if old is None or not windows_nest(stored, layout) else lacking
    holding = holding - set(np.unique(windows[changed]).tolist())
    remade = staying & ~np.isin(windows, list(holding))
    if (beyond_repair := remade & ~complete & ~valued).any():
        raise _no_values(setup, windows[beyond_repair])

    def summaries() -> Iterator[Summary]:
        if old and holding:
            starts = old.windows[np.isin(windows_of(old.windows, layout), list(holding))]
            yield regrouped(without_curves(old.of_windows(starts)), layout)
        for home in np.unique(rows.numbers["home"][remade & complete]).tolist():
            chosen = np.flatnonzero(remade & complete & (rows.numbers["home"] == home))
            yield from _with_inputs(setup, version, rows, chosen, sources[home], has_values)
        bare = np.flatnonzero(remade & ~complete)
        for batch in slices(len(bare), setup.batch_rows):
            yield _without_inputs(setup, version, rows, bare[batch])

    summary = merge(summaries())
    asks_more = bool(set(layout.by) - set(stored.by)) or layout.pairs not in (None, stored.pairs)
    return Resummarised(
        summary=summary.with_state(old[Worst]) if old else summary,
        is_partial=bool(lacking),
        lacking=frozenset(lacking if asks_more else lacking - holding),
        rows_explained=int((remade & ~valued).sum()),
    )


def _with_inputs(
    setup: Setup, version: int, rows: PartRows, chosen: Array, source: Source, has_values: bool
) -> Iterator[Summary]:
    layout = setup.models[version].layout
    method = setup.task.method if version == setup.version else None
    chosen = chosen[rows.numbers["line"][chosen].argsort()]
    lines = rows.numbers["line"][chosen]
    unlabelled = replace(source, record=source.record.model_copy(update={"labels": None}))
    for chunk in chunks_of(setup, unlabelled, setup.needs_of(version), lines[0], lines[-1] + 1):
        first, end = lines.searchsorted([chunk.lines[0], chunk.lines[-1] + 1])
        if first == end:
            continue
        own, table = chosen[first:end], chunk.table.take(lines[first:end] - chunk.lines[0])
        inputs = bound(setup, version, table, rows.numbers["target"][own])
        if has_values and rows.places[own].min() >= 0:
            explained = _stored(rows, own, layout.players, len(layout.outputs))
        else:
            explained = setup.task.method.explain(inputs)
        for name, texts in segments_of(table, layout.by).items():
            rows.segments[name][own] = texts
        yield summarise(Batch(method, layout, inputs, explained, table.select(layout.columns)))


def _without_inputs(setup: Setup, version: int, rows: PartRows, chosen: Array) -> Summary:
    view = setup.models[version]
    layout, times = view.layout, rows.numbers["time"][chosen]
    columns = dict.fromkeys(layout.ids, pa.nulls(len(chosen), pa.string()))
    for name, texts in rows.segments.items():
        columns[name] = pa.array(texts[chosen], pa.string()).fill_null(_UNKNOWN_SEGMENT)
    if layout.time:
        columns[layout.time] = pa.array(times, pa.timestamp("us", "UTC"), mask=times == NO_TIME)
    blank = Rows(view.schema, np.full((len(layout.features), len(chosen)), np.nan))
    explained = _stored(rows, chosen, layout.players, len(layout.outputs))
    summary = without_inputs(summarise(Batch(None, layout, blank, explained, pa.table(columns))))
    known = [not segment.endswith(_UNKNOWN_SEGMENT) for _, segment in summary.cells]
    return with_cells(summary, np.flatnonzero(known))


def _stored(rows: PartRows, chosen: Array, players: list[str], outputs: int) -> Explained:
    return Explained.of_table(rows.values_of(chosen, outputs), players, outputs)


def _no_values(setup: Setup, windows: Array) -> InputError:
    named = windows_named(np.unique(windows).tolist(), setup.layout)
    return InputError(
        f"the summaries of {named} must be made again, but the folder has no values of some rows "
        "there, and their inputs or their model are gone. Nothing has changed. To replace those "
        "windows with what the table has now, use --overwrite with --only for them."
    )
