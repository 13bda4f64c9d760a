"""A glimpse of each window's inputs: a few whole rows, and a sketch of each feature's values.

The rows are those with the lowest hashes, so they are the same however the table is split.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import hashing, profiles
from daskshap.kernels.profiles import BUCKETS, NO_VALUE
from daskshap.reducers.cells import Cells
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer

ROWS = 400  # of each window; they tell a correlation to within 0.05


@dataclass(frozen=True)
class Glimpses(Reducer):
    name = "glimpses"
    schema: ClassVar = {
        "windows": np.int64,
        "sketches": np.uint32,
        "row_windows": np.int64,
        "hashes": np.uint64,
        "copies": np.int64,
        "keys": np.float32,
    }

    windows: Array
    sketches: Array  # (windows, features, buckets)
    row_windows: Array  # the rest have a line for each row, in order of window and hash
    hashes: Array
    copies: Array  # how often the table has a row with these features and this time
    keys: Array  # (rows, features), as `Batch.keys`

    @classmethod
    def none(cls, features: int) -> Glimpses:
        numbers = np.empty(0, np.int64)
        sketches = np.empty((0, features, BUCKETS), np.uint32)
        keys = np.empty((0, features), np.float32)
        return cls(numbers, sketches, numbers, np.empty(0, np.uint64), numbers, keys)

    @classmethod
    def update(cls, batch: Batch) -> Glimpses:
        places = batch.places[0]
        windows = np.array([start for start, _ in batch.cells[: places.max() + 1]], np.int64)
        sketches = np.full((len(windows), len(batch.keys), BUCKETS), NO_VALUE, np.uint32)
        profiles.least_hashes(batch.keys, places, sketches)
        hashes = hashing.scrambled(batch.row_hashes + batch.times.view(np.uint64))
        chosen, copies = _lowest(places, hashes, np.ones(len(hashes), np.int64))
        keys = np.ascontiguousarray(batch.keys[:, chosen].T)
        return cls(windows, sketches, batch.windows[chosen], hashes[chosen], copies, keys)

    @classmethod
    def merge(cls, parts: Sequence[Glimpses], *_: Cells | Sequence[Array]) -> Glimpses:  # type: ignore[override]
        joined = cls(*(np.concatenate([getattr(x, name) for x in parts]) for name in cls.schema))
        order = joined.windows.argsort(kind="stable")
        windows, firsts = np.unique(joined.windows[order], return_index=True)
        sketches = np.minimum.reduceat(joined.sketches[order], firsts)
        places = windows.searchsorted(joined.row_windows)
        chosen, copies = _lowest(places, joined.hashes, joined.copies)
        return replace(joined._rows(chosen), windows=windows, sketches=sketches, copies=copies)

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return windows * (4 * len(layout.features) * (ROWS + BUCKETS) + 24 * ROWS)

    def cut(self, cut: Cut) -> Glimpses:
        staying = np.isin(self.windows, cut.windows)
        rows = self._rows(np.isin(self.row_windows, cut.windows))
        return replace(rows, windows=self.windows[staying], sketches=self.sketches[staying])

    def rows_of(self, window: int) -> slice:
        return slice(*self.row_windows.searchsorted([window, window + 1]))

    def with_features(self, places: Array) -> Glimpses:
        """`places` says where each wanted feature is among its own, or has -1."""
        sketches = np.where(places[:, None] < 0, np.uint32(NO_VALUE), self.sketches[:, places])
        keys = np.where(places < 0, np.float32(np.nan), self.keys[:, places])
        return replace(self, sketches=sketches, keys=keys)

    def _rows(self, chosen: Array) -> Glimpses:
        names = ("row_windows", "hashes", "copies", "keys")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})


def _lowest(places: Array, hashes: Array, copies: Array) -> tuple[Array, Array]:
    """The distinct rows that stay of each window, and their copies."""
    order = hashes.argsort()
    small_places = places.astype(np.min_scalar_type(places.max(initial=0)))  # which sort faster
    order = order[small_places[order].argsort(kind="stable")]
    is_first = np.ones(len(order), bool)
    is_first[1:] = np.diff(hashes[order]) != 0
    totals = np.add.reduceat(copies[order], np.flatnonzero(is_first))
    distinct = order[is_first]
    windows = places[distinct]
    ranks = np.arange(len(distinct)) - np.searchsorted(windows, windows)
    return distinct[ranks < ROWS], totals[ranks < ROWS]
