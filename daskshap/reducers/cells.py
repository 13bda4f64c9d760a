"""Which window and segments each row counts in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.reducers.layout import Layout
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
    for name in layout.by:
        encoded = as_text(table[name], name).fill_null("(null)").dictionary_encode()
        count = len(encoded.dictionary)
        place, found = pd.factorize(window * count + np.asarray(encoded.indices), sort=True)
        places.append(place + len(cells))
        labels = encoded.dictionary.take(found % count).to_pylist()
        cells += zip(starts[found // count].tolist(), (f"{name}={x}" for x in labels), strict=True)
    return cells, np.array(places)


def as_text(column: Any, name: str) -> pa.Array:
    """Spelt alike whichever type a file stores: 7 and 7.0 are one segment, and NaN is null."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {column.type} values, which cannot name segments. "
            "Use a column of text or numbers."
        ) from None
