"""Sums of interaction values per window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from daskshap.arrays import Array, slices
from daskshap.explainers.method import Method
from daskshap.models.rows import Rows
from daskshap.reducers.cells import Cells, windows_of
from daskshap.reducers.columns import texts
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer
from daskshap.reducers.sample import Sample
from daskshap.times import NO_TIME, stamps

_NARROW = 64  # players; up to here, pairs that never interact are listed too


@dataclass(frozen=True)
class Interactions(Reducer):
    name = "interactions"
    schema: ClassVar = {
        "windows": np.int64,
        "rows": np.int64,
        "weights": np.float64,
        "sums": np.float64,
    }

    windows: Array
    rows: Array
    weights: Array
    sums: Array  # (windows, 2, outputs, pairs then own effects): of |φij| and of φij

    @classmethod
    def none(cls, layout: Layout) -> Interactions:
        nothing = np.empty(0, np.int64)
        return cls(
            nothing, nothing, np.empty(0), np.empty((0, 2, len(layout.outputs), layout.pair_count))
        )

    @classmethod
    def update(cls, batch: Batch) -> Interactions:
        layout = batch.layout
        # A sample is known only at the end.
        if layout.pairs is None or layout.interaction_rows or batch.method is None:
            return cls.none(layout)
        return cls._of_rows(
            batch.method, batch.rows, batch.explained.values, batch.windows, batch.masses
        )

    @classmethod
    def of_sample(cls, method: Method, layout: Layout, sample: Sample) -> Interactions:
        rows = sample.rows(layout, method.game.model.schema)
        values, windows = sample.values.transpose(1, 2, 0), windows_of(sample.times, layout)
        return cls._of_rows(method, rows, values, windows, sample.weights)

    @classmethod
    def _of_rows(
        cls, method: Method, rows: Rows, values: Array, windows: Array, weights: Array
    ) -> Interactions:
        pairs = method.pair_index()
        count = pairs.shape[1]
        ends = (pairs.ravel(), np.tile(np.arange(count), 2))
        touching = sparse.csr_array((np.ones(2 * count), ends), shape=(method.players, count))
        starts, which, sizes = np.unique(windows, return_inverse=True, return_counts=True)
        sums = np.zeros((len(starts), 2, len(values), count + method.players))
        order = which.argsort()
        for batch in slices(len(rows), method.pair_rows()):
            chosen = order[batch]
            present, firsts = np.unique(which[chosen], return_index=True)
            shared = method.pairs(rows[chosen])
            own = values[..., chosen] - [touching @ each for each in shared]
            for terms, place in ((shared, slice(count)), (own, slice(count, None))):
                terms *= weights[chosen]
                sums[present, 1, :, place] += np.add.reduceat(terms, firsts, -1).transpose(2, 0, 1)
                np.abs(terms, out=terms)
                sums[present, 0, :, place] += np.add.reduceat(terms, firsts, -1).transpose(2, 0, 1)
        return cls(starts, sizes, np.bincount(which, weights).astype(float), sums)

    @classmethod
    def merge(cls, parts: Sequence[Interactions], *_: object) -> Interactions:
        windows = np.unique(np.concatenate([part.windows for part in parts]))
        rows, sums = np.zeros_like(windows), np.zeros((len(windows), *parts[0].sums.shape[1:]))
        weights = np.zeros(len(windows))
        for part in parts:
            places = windows.searchsorted(part.windows)
            rows[places] += part.rows
            weights[places] += part.weights
            sums[places] += part.sums
        return cls(windows, rows, weights, sums)

    def cut(self, cut: Cut) -> Interactions:
        return self.of_windows(cut.windows)

    def of_windows(self, windows: Array) -> Interactions:
        return self[np.isin(self.windows, windows)]

    def __getitem__(self, chosen: Any) -> Interactions:
        return Interactions(*(getattr(self, name)[chosen] for name in self.schema))

    def results(self, cells: Cells) -> dict[str, pd.DataFrame | None]:
        """Whole symmetric matrices, with each feature's own effect on the diagonal."""
        layout = cells.layout
        if layout.pairs is None:
            return {"interactions": None}
        first, second, place = pair_cells(layout)
        timed = self.windows != NO_TIME
        rows = np.r_[self.rows.sum(), self.rows[timed]]
        weights = np.r_[self.weights.sum(), self.weights[timed]]
        sums = np.concatenate([self.sums.sum(axis=0, keepdims=True), self.sums[timed]])
        means = (
            np.where(place >= 0, sums[..., place], 0)
            / np.where(weights, weights, np.nan)[:, None, None, None]
        )
        window, output, pair = np.indices(means[:, 0].shape).reshape(3, -1)
        columns = {
            "feature_a": texts(layout.players, first[pair]),
            "feature_b": texts(layout.players, second[pair]),
            "output_name": texts(layout.outputs, output),
            "window": stamps(np.r_[NO_TIME, self.windows[timed]][window], layout.timezone),
            "rows": rows[window],
            "mean_abs": means[:, 0].ravel(),
            "mean": means[:, 1].ravel(),
        }
        return {"interactions": pd.DataFrame(columns)}

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return windows * len(layout.outputs) * layout.pair_count * 16

    def over(self, windows: Array) -> tuple[int, Array]:
        """The rows of some windows, and their (2, outputs, pairs) means."""
        chosen = np.isin(self.windows, windows)
        rows = int(self.rows[chosen].sum())
        return rows, self.sums[chosen].sum(axis=0) / (self.weights[chosen].sum() or np.nan)


def pair_cells(layout: Layout) -> tuple[Array, Array, Array]:
    """Row, column and place among the sums (−1 if always zero) of the matrix's listed cells."""
    count, (a, b) = len(layout.players), np.array(layout.pairs, np.int64)
    own, pairs = np.arange(count), np.arange(len(a))
    keys = np.r_[a, b, own] * count + np.r_[b, a, own]
    listed = np.arange(count**2) if count <= _NARROW else np.sort(keys)
    place = np.full(len(listed), -1)
    place[listed.searchsorted(keys)] = np.r_[pairs, pairs, len(a) + own]
    return listed // count, listed % count, place
