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
from daskshap.reducers.cells import ALL_ROWS, Cell, Cells
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer
from daskshap.reducers.sample import Sample
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.worst import Worst

REDUCERS: list[type[Reducer]] = [
    Tallies,
    Glimpses,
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
    states: dict[type[Reducer], Any]

    def __getitem__(self, reducer: type[State]) -> State:
        return self.states[reducer]

    @property
    def tallies(self) -> Tallies:
        return self[Tallies]

    @cached_property
    def total(self) -> Tallies:
        return self.tallies.pooled([self.segments[ALL_ROWS]])

    @property
    def rows(self) -> int:
        return int(self.tallies.rows[self.segments[ALL_ROWS]].sum())

    def with_state(self, state: Reducer) -> Summary:
        return replace(self, states=self.states | {type(state): state})

    def of_windows(self, windows: Array) -> Summary:
        places = np.flatnonzero(np.isin(self.windows, windows))
        rows = self.tallies.rows[np.intersect1d(places, self.segments[ALL_ROWS])].sum()
        cut = Cut(places, windows, rows / self.rows, self.layout)
        states = {reducer: state.cut(cut) for reducer, state in self.states.items()}
        return Summary(self.layout, [self.cells[at] for at in places], states)

    def rows_by_window(self) -> dict[int, int]:
        cells = self.segments[ALL_ROWS]
        rows = self.tallies.rows[cells]
        return dict(zip(self.windows[cells].tolist(), rows.tolist(), strict=True))

    def results(self) -> dict[str, pd.DataFrame | None]:
        tables = (state.results(self) for state in self.states.values())
        return {name: table for each in tables for name, table in each.items()}


def summarise(batch: Batch) -> Summary:
    check_size(batch.layout, *count_cells(batch.cells))
    return Summary(batch.layout, batch.cells, {each: each.update(batch) for each in REDUCERS})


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
        segments = f" × {cells / windows - 1:,.0f} segments of {', '.join(layout.by)}"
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
    states = {
        each: each.merge([part[each] for part in parts], whole, places) for each in parts[0].states
    }
    return Summary(whole.layout, whole.cells, states)
