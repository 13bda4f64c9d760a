"""A sample of labelled rows with their losses, in which the worst slices are looked for.

It has the rows with the lowest hashes of the whole table and of each window, so it is the same
however the table is split.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels import hashing
from daskshap.reducers.cells import Cells
from daskshap.reducers.errors import losses
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer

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
    keys: Array  # (features, rows), as `Batch.keys`
    numbers: Array  # (any, rows): the weight, the loss, and what the score alone says of the loss

    @classmethod
    def update(cls, batch: Batch) -> Cases | None:
        layout, (scores, labels) = batch.layout, batch.outcomes
        known = np.flatnonzero(~np.isnan(labels) & ~np.isnan(scores).any(axis=0))
        if layout.goal is None or not len(known):
            return None
        hashes = case_hashes(batch.row_hashes + batch.times.view(np.uint64))
        chosen = known[drawn(batch.windows[known], hashes[known], len(layout.features))]
        numbers = [batch.masses, losses(batch.outcomes, layout), *_foreseen(scores, layout)]
        return cls(batch.windows, hashes, batch.keys, np.array(numbers))[chosen]

    @classmethod
    def merge(cls, parts: Sequence[Cases], *_: Cells | Sequence[Array]) -> Cases:  # type: ignore[override]
        fields = ([getattr(part, name) for part in parts] for name in cls.schema)
        whole = cls(*(np.concatenate(each, axis=-1) for each in fields))
        return whole[drawn(whole.windows, whole.hashes, len(whole.keys))]

    def cut(self, cut: Cut) -> Cases:
        return self[np.flatnonzero(np.isin(self.windows, cut.windows))]

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        row = 4 * min(len(layout.features), _MOST_FEATURES) + 56
        return row * (_ROWS + windows * _WINDOW_ROWS) if layout.label else 0

    def __getitem__(self, chosen: Array) -> Cases:
        return Cases(*(getattr(self, name).take(chosen, axis=-1) for name in self.schema))


def drawn(windows: Array, hashes: Array, features: int) -> Array:
    """The places of the rows that stay, in order of hash."""
    share = min(1, _MOST_FEATURES / features)
    order = hashes.argsort()
    codes, starts = pd.factorize(windows)
    codes = codes.astype(np.min_scalar_type(len(starts)))[order]  # small ones sort faster
    counts = np.bincount(codes)
    ranks = np.arange(len(order))
    stays = ranks < share * _ROWS
    ranks_in_window = ranks - np.repeat(counts.cumsum() - counts, counts)
    stays[codes.argsort(kind="stable")[ranks_in_window < share * _WINDOW_ROWS]] = True
    return np.asarray(order[stays])


def case_hashes(of_rows: Array) -> Array:
    """Equal rows are drawn apart, or a table of few distinct rows would keep only some of them."""
    order = of_rows.argsort()
    ordered, repeats = of_rows[order], np.empty(len(of_rows), np.uint64)
    places = np.arange(len(order))
    firsts = np.maximum.accumulate(places * np.r_[True, ordered[1:] != ordered[:-1]])
    repeats[order] = places - firsts
    salt = of_rows.sum(keepdims=True)  # so that each batch draws its repeats anew
    return hashing.scrambled(of_rows + hashing.scrambled(repeats * (salt | np.uint64(1))))


def _foreseen(scores: Array, layout: Layout) -> list[Array]:
    """The loss if the probabilities are right, if all classes are as likely, and for the first."""
    if layout.goal == "number":
        return []
    chances = scores if layout.goal == "classes" else np.r_[1 - scores, scores]
    surprises = -np.log(chances.clip(1e-16))
    return [(chances * surprises).sum(axis=0), surprises.mean(axis=0), surprises[0]]
