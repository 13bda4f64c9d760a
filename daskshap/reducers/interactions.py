"""Sums of interaction values per window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskshap.arrays import Array
from daskshap.explainers.attributor import Attributor
from daskshap.models.rows import Rows
from daskshap.reducers.layout import Layout


@dataclass(frozen=True)
class Interactions:
    windows: Array
    rows: Array
    sums: Array  # (windows, 2, outputs, pairs then own effects): of |φij| and of φij

    @classmethod
    def none(cls, layout: Layout) -> Interactions:
        nothing = np.empty(0, np.int64)
        return cls(nothing, nothing, np.empty((0, 2, len(layout.outputs), layout.pair_count)))

    @classmethod
    def of(cls, attributor: Attributor, rows: Rows, values: Array, windows: Array) -> Interactions:
        pairs, (outputs, players, _) = attributor.method.pair_index(), values.shape
        count = pairs.shape[1]
        ends = (pairs.ravel(), np.tile(np.arange(count), 2))
        touching = sparse.csr_array((np.ones(2 * count), ends), shape=(players, count))
        starts, which, sizes = np.unique(windows, return_inverse=True, return_counts=True)
        sums, order = np.zeros((len(starts), 2, outputs, count + players)), which.argsort()
        for batch in attributor.pair_batches(len(rows)):
            chosen = order[batch]
            present, firsts = np.unique(which[chosen], return_index=True)
            shared = attributor.method.pairs(rows[chosen])
            own = values[..., chosen] - [touching @ each for each in shared]
            for terms, place in ((shared, slice(count)), (own, slice(count, None))):
                sums[present, 1, :, place] += np.add.reduceat(terms, firsts, -1).transpose(2, 0, 1)
                np.abs(terms, out=terms)
                sums[present, 0, :, place] += np.add.reduceat(terms, firsts, -1).transpose(2, 0, 1)
        return cls(starts, sizes, sums)

    @classmethod
    def merged(cls, parts: Sequence[Interactions]) -> Interactions:
        windows = np.unique(np.concatenate([part.windows for part in parts]))
        rows, sums = np.zeros_like(windows), np.zeros((len(windows), *parts[0].sums.shape[1:]))
        for part in parts:
            places = windows.searchsorted(part.windows)
            rows[places] += part.rows
            sums[places] += part.sums
        return cls(windows, rows, sums)

    def over(self, windows: Array) -> tuple[int, Array]:
        """The rows of some windows, and their (2, outputs, pairs) means."""
        chosen = np.isin(self.windows, windows)
        rows = int(self.rows[chosen].sum())
        return rows, self.sums[chosen].sum(axis=0) / (rows or np.nan)
