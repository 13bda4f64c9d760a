"""Which window and segments each row counts in."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.kernels.histograms import BINS, add_products
from daskshap.reducers.layout import Layout
from daskshap.reducers.segments import segments_in
from daskshap.times import NO_TIME, instants, window_starts

ALL_ROWS = ""
Cell = tuple[int, str]  # a window's start, and a segment


@dataclass(frozen=True)
class Cells:
    """The cells that some rows fall in. A cell is one segment, or all rows, in one window."""

    layout: Layout
    cells: list[Cell]

    @cached_property
    def windows(self) -> Array:
        return np.array([window for window, _ in self.cells], np.int64)

    @cached_property
    def segments(self) -> dict[str, Array]:
        """Each segment's cells in order of time, with all rows first."""
        found: dict[str, list[int]] = {}
        for at in self.windows.argsort(kind="stable").tolist():
            found.setdefault(self.cells[at][1], []).append(at)
        return {segment: np.array(found[segment]) for segment in sorted(found)}

    def windowed(self, segment: str = ALL_ROWS) -> Array:
        """A segment's cells, less that of the rows whose time is null."""
        cells = self.segments.get(segment, np.empty(0, np.int64))
        return cells[self.windows[cells] != NO_TIME] if self.layout.time else cells


def times_of(table: pa.Table, layout: Layout, rows: int) -> Array:
    if layout.time is None:
        return np.full(rows, NO_TIME)
    return instants(table[layout.time], layout.time, layout.timezone, layout.time_format)


def windows_of(times: Array, layout: Layout) -> Array:
    return window_starts(times, layout.window, layout.timezone) if layout.window else times


def cells_of(table: pa.Table, windows: Array, layout: Layout) -> tuple[list[Cell], Array]:
    """The cells that occur, and each row's place among them: once for all rows, once per `by`."""
    window, starts = pd.factorize(windows, sort=True)
    cells, places = [(start, ALL_ROWS) for start in starts.tolist()], [window]
    for names, segment in segments_in(table, layout.by, layout.bins):
        place, found = pd.factorize(window * len(names) + segment, sort=True)
        places.append(place + len(cells))
        own = [names[at] for at in (found % len(names)).tolist()]
        cells += zip(starts[found // len(names)].tolist(), own, strict=True)
    return cells, np.array(places)


class Members(NamedTuple):
    """The rows of each cell. One that is cheaper to pool from its segments has none."""

    order: Array  # of the rows, cell by cell
    starts: Array  # of each cell there, and of the end
    parts: Array  # the cells to pool
    wholes: Array  # and into which

    @classmethod
    def of(cls, places: Array, cells: int) -> Self:
        """`places` is (groupings, rows). A cell of the second lies within one of the first."""
        within = np.full(cells, -1)
        if len(places) > 1 and cells * BINS < places.shape[1]:
            within[places[1]], places = places[0], places[1:]
        flat = places.ravel().astype(np.min_scalar_type(cells))  # small ones sort faster
        order = (flat.argsort(kind="stable") % max(places.shape[1], 1)).astype(np.uint32)
        starts = np.r_[0, np.bincount(flat, minlength=cells).cumsum()]
        parts = np.flatnonzero(within >= 0)
        return cls(order, starts, parts, within[parts])

    @property
    def cells(self) -> int:
        return len(self.starts) - 1

    def sums(self, values: Array, factors: Array) -> Array:
        """(cells, series), of (series, rows) values that are each times their row's factor."""
        sums = np.zeros((self.cells, len(values)))
        add_products(np.ascontiguousarray(values, float), factors, self.order, self.starts, sums)
        np.add.at(sums, self.wholes, sums[self.parts])
        return sums
