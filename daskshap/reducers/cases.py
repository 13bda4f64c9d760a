"""A sample of labelled rows with their losses, in which the worst slices are looked for.

It has the rows with the lowest hashes of the whole table and of each window, so it is the same
however the table is split.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import hashing
from daskshap.reducers.cells import Cells
from daskshap.reducers.errors import losses
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Outcomes, Reducer

_ROWS = 30_000  # a slice of 2% has 300 in each half
_WINDOW_ROWS = 500
_MOST_FEATURES = 50  # beyond which there are fewer rows


@dataclass(frozen=True)
class Cases(Reducer):
    """In order of hash."""

    name = "cases"
    schema: ClassVar = {
        "windows": np.int64,
        "hashes": np.uint64,
        "keys": np.float32,
        "numbers": np.float64,
    }

    windows: Array
    hashes: Array
    keys: Array  # (rows, features), as `Batch.keys`
    numbers: Array  # (rows, any): the weight, the loss, and what the score alone says of the loss

    @classmethod
    def update(cls, batch: Batch) -> Cases | None:
        layout, (scores, labels) = batch.layout, batch.outcomes
        known = np.flatnonzero(~np.isnan(labels) & ~np.isnan(scores).any(axis=0))
        if layout.goal is None or not len(known):
            return None
        own = Outcomes(scores[:, known], labels[known])
        numbers = np.c_[batch.masses[known], losses(own, layout), _foreseen(own.scores, layout)]
        hashes = case_hashes(batch.row_hashes + batch.times.view(np.uint64))
        return cls.of(batch.windows[known], hashes[known], batch.keys.T[known], numbers)

    @classmethod
    def of(cls, windows: Array, hashes: Array, keys: Array, numbers: Array) -> Cases:
        chosen = hashes.argsort()
        share = min(1, _MOST_FEATURES / keys.shape[1])
        by_window = windows[chosen].argsort(kind="stable")
        ordered, ranks = windows[chosen][by_window], np.arange(len(chosen))
        stays = ranks < share * _ROWS
        stays[by_window] |= ranks - ordered.searchsorted(ordered) < share * _WINDOW_ROWS
        return cls(windows, hashes, keys, numbers)[chosen[stays]]

    @classmethod
    def merge(cls, parts: Sequence[Cases], *_: Cells | Sequence[Array]) -> Cases:  # type: ignore[override]
        return cls.of(*(np.concatenate([getattr(x, name) for x in parts]) for name in cls.schema))

    def cut(self, cut: Cut) -> Cases:
        return self[np.flatnonzero(np.isin(self.windows, cut.windows))]

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        row = 4 * min(len(layout.features), _MOST_FEATURES) + 56
        return row * (_ROWS + windows * _WINDOW_ROWS) if layout.label else 0

    def __getitem__(self, chosen: Array) -> Cases:
        return Cases(*(getattr(self, name).take(chosen, axis=0) for name in self.schema))


def case_hashes(of_rows: Array) -> Array:
    """Equal rows are drawn apart, or a table of few distinct rows would keep only some of them."""
    order = of_rows.argsort()
    ordered, repeats = of_rows[order], np.empty(len(of_rows), np.uint64)
    repeats[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
    salt = of_rows.sum(keepdims=True)  # so that each batch draws its repeats anew
    return hashing.scrambled(of_rows + hashing.scrambled(repeats * (salt | np.uint64(1))))


def _foreseen(scores: Array, layout: Layout) -> Array:
    """The loss if the probabilities are right, if all classes are as likely, and for the first."""
    if layout.goal == "number":
        return np.empty((scores.shape[1], 0))
    chances = scores if layout.goal == "classes" else np.r_[1 - scores, scores]
    surprises = -np.log(chances.clip(1e-16))
    return np.c_[(chances * surprises).sum(axis=0), surprises.mean(axis=0), surprises[0]]
