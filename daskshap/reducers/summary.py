"""The state of every reducer for some rows, and its merge."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.errors import TableError
from daskshap.reducers.cases import Cases
from daskshap.reducers.cells import ALL_ROWS, Cell, Cells
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.errors import Errors
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.new_labels import NO_NEW_LABELS, NewLabels
from daskshap.reducers.reducer import Batch, Cut, Reducer
from daskshap.reducers.sample import Sample
from daskshap.reducers.scores import Scores
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.worst import Worst

OF_LABELS: list[type[Reducer]] = [Errors, Scores, Cases]  # all that a late label changes
REDUCERS: list[type[Reducer]] = [
    Tallies,
    *OF_LABELS,
    Glimpses,
    NewLabels,
    Dependence,
    Interactions,
    Sample,
    StandardErrors,
    Worst,
]

State = TypeVar("State", bound=Reducer)

_PENDING_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Summary(Cells):
    states: dict[type[Reducer], Any]  # a reducer that has nothing to say of the rows has none

    def __getitem__(self, reducer: type[State]) -> State:
        return self.states[reducer]

    @property
    def tallies(self) -> Tallies:
        return self[Tallies]

    @cached_property
    def errors(self) -> Errors:
        return self.states.get(Errors) or Errors.none(self.layout, len(self.cells))

    @property
    def new_labels(self) -> NewLabels:
        return self.states.get(NewLabels) or NO_NEW_LABELS

    @cached_property
    def total(self) -> Tallies:
        return self.tallies.pooled([self.segments[ALL_ROWS]])

    @property
    def rows(self) -> int:
        return int(self.tallies.rows[self.segments[ALL_ROWS]].sum())

    def with_state(self, state: Reducer) -> Summary:
        return replace(self, states=self.states | {type(state): state})

    def only(self, reducers: Iterable[type[Reducer]]) -> Summary:
        return replace(self, states={x: self.states[x] for x in reducers if x in self.states})

    def without(self, reducers: Iterable[type[Reducer]]) -> Summary:
        return self.only([x for x in self.states if x not in set(reducers)])

    def pooled(self, groups: dict[Cell, Array]) -> Summary:
        """The states that are kept by cell, with one cell for each list of its own."""
        whole, sizes = Cells(self.layout, list(groups)), [len(x) for x in groups.values()]
        cut = Cut(
            np.concatenate([np.empty(0, int), *groups.values()]), self.windows, 1, self.layout
        )
        places = [np.arange(len(groups)).repeat(sizes)]
        own = self.only([Tallies, Errors, Scores]).states
        states = {x: x.merge([state.cut(cut)], whole, places) for x, state in own.items()}
        return Summary(self.layout, whole.cells, states)

    def of_windows(self, windows: Array) -> Summary:
        places = np.flatnonzero(np.isin(self.windows, windows))
        rows = self.tallies.rows[np.intersect1d(places, self.segments[ALL_ROWS])].sum()
        cut = Cut(places, windows, rows / self.rows, self.layout)
        states = {reducer: state.cut(cut) for reducer, state in self.states.items()}
        return Summary(self.layout, [self.cells[at] for at in places], states)

    def of_segment(self, segment: str) -> Summary:
        """As if its rows were all. Of the states that are not kept by cell, the sample stays."""
        cells = self.segments[segment]
        own = self.pooled({(self.cells[at][0], ALL_ROWS): np.array([at]) for at in cells})
        return own.with_state(self[Sample].of_segment(segment))

    def rows_by_window(self) -> dict[int, int]:
        cells = self.segments[ALL_ROWS]
        rows = self.tallies.rows[cells]
        return dict(zip(self.windows[cells].tolist(), rows.tolist(), strict=True))

    def results(self) -> dict[str, pd.DataFrame | None]:
        tables = (state.results(self) for state in self.states.values())
        return {name: table for each in tables for name, table in each.items()}


def summarise(batch: Batch, reducers: Iterable[type[Reducer]] = REDUCERS) -> Summary:
    check_size(batch.layout, *count_cells(batch.cells))
    states = {each: state for each in reducers if (state := each.update(batch)) is not None}
    return Summary(batch.layout, batch.cells, states)


def merge(parts: Iterable[Summary]) -> Any:
    """A summary, or None of no parts. It holds little more than twice the result in memory."""
    pending: list[Summary] = []
    sizes: list[int] = []
    for part in parts:
        pending.append(part)
        sizes.append(_size(part.layout, *count_cells(part.cells)))
        if sum(sizes[1:]) > max(sizes[0], _PENDING_BYTES):
            pending = [_merged(pending)]
            sizes = [_size(part.layout, *count_cells(pending[0].cells))]
    return _merged(pending) if pending else None


def count_cells(cells: Iterable[Cell]) -> tuple[int, int]:
    """The numbers of windows and of cells."""
    segments = [segment for _, segment in cells]
    return segments.count(ALL_ROWS), len(segments)


def check_size(layout: Layout, windows: int, cells: int) -> None:
    megabytes = _size(layout, windows, cells) / 2**20
    if megabytes > layout.summary_mb:
        segments = f" × {cells / windows - 1:,.0f} segments of {', '.join(layout.segment_columns)}"
        pairs = f", with {layout.pair_count:,} interactions" if layout.pairs else ""
        raise TableError(
            f"the summaries would take at least {megabytes:,.0f} MB: {windows:,} windows"
            f"{segments if cells > windows else ''} × {len(layout.players):,} features × "
            f"{len(layout.outputs):,} outputs{pairs}. The limit is {layout.summary_mb:,} MB. "
            "Use longer windows, fewer segments (reduce.by) or fewer outputs, or raise "
            "reduce.summary_mb."
        )


def _size(layout: Layout, windows: int, cells: int) -> int:
    return sum(each.size(layout, windows, cells) for each in REDUCERS)


def _merged(parts: list[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    whole = Cells(parts[0].layout, sorted({cell for part in parts for cell in part.cells}))
    check_size(whole.layout, *count_cells(whole.cells))
    place = {cell: at for at, cell in enumerate(whole.cells)}
    places = [np.array([place[cell] for cell in part.cells]) for part in parts]
    states = {}
    for reducer in dict.fromkeys(each for part in parts for each in part.states):
        own = [at for at, part in enumerate(parts) if reducer in part.states]
        states[reducer] = reducer.merge(
            [parts[at][reducer] for at in own], whole, [places[at] for at in own]
        )
    return Summary(whole.layout, whole.cells, states)
