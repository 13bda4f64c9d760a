"""Exact moments and a histogram, for each cell and series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import histograms
from daskshap.kernels.histograms import BINS, COUNT, HIGH, LOW, MEAN, SIZE, SQUARES
from daskshap.reducers.cells import Members


@dataclass(frozen=True)
class Distributions:
    moments: Array  # (cells, series, 6)
    counts: Array  # (cells, series, bins)

    @classmethod
    def of(cls, values: Array, weights: Array | None, members: Members) -> Distributions:
        """Of (series, rows) values. With weights, the counts are fractions."""
        moments = moments_of(values, weights, members)
        counts = np.zeros((*moments.shape[:2], BINS), np.uint32 if weights is None else float)
        histograms.tally(values, weights, members.order, members.starts, moments, counts)
        histograms.pool_counts(moments, counts, members.parts, members.wholes, moments, counts)
        return cls(moments, counts)

    @classmethod
    def pooled(
        cls, parts: Sequence[tuple[Distributions, Array, Array]], cells: int
    ) -> Distributions:
        """Each part comes with a list of its cells, and the new cell that each one goes into."""
        moments = histograms.no_moments(cells, parts[0][0].moments.shape[1])
        for part, source, target in parts:
            histograms.pool_moments(part.moments, source, target, moments)
        kind = np.uint32 if moments[..., COUNT].max(initial=0) < 2**32 else np.uint64
        kinds = (part.counts.dtype for part, _, _ in parts)
        counts = np.zeros((*moments.shape[:2], BINS), np.result_type(kind, *kinds))
        for part, source, target in parts:
            histograms.pool_counts(part.moments, part.counts, source, target, moments, counts)
        return cls(moments, counts)

    def __getitem__(self, chosen: Any) -> Distributions:
        return Distributions(self.moments[chosen], self.counts[chosen])

    @property
    def count(self) -> Array:
        return self.moments[..., COUNT]

    @property
    def low(self) -> Array:
        return self.moments[..., LOW]

    @property
    def high(self) -> Array:
        return self.moments[..., HIGH]

    @property
    def mean(self) -> Array:
        return np.where(self.count > 0, self.moments[..., MEAN], np.nan)

    @property
    def mean_abs(self) -> Array:
        return np.asarray(self.moments[..., SIZE] / np.where(self.count > 0, self.count, np.nan))

    @property
    def std(self) -> Array:
        """With n − 1, as pandas has it."""
        freedom = np.where(self.count > 1, self.count - 1, np.nan)
        return np.asarray(np.sqrt(self.moments[..., SQUARES] / freedom))

    def edges(self) -> Array:
        return edges(self.low, self.high)

    def quantile(self, share: float) -> Array:
        """Within one bin of the truth."""
        below = self.counts.cumsum(axis=-1) < share * self.count[..., None]
        at = np.minimum(below.sum(axis=-1, keepdims=True), BINS - 1)
        middle = np.take_along_axis(self.edges(), np.concatenate([at, at + 1], -1), -1).mean(-1)
        # Values often pile up at an end, such as zero.
        middle = np.where(at[..., 0] == 0, self.low, middle)
        last = np.take_along_axis(self.counts.cumsum(axis=-1), at, -1)[..., 0] >= self.count * (
            1 - 1e-12
        )
        return np.where(self.count > 0, np.where(last, self.high, middle), np.nan)

    def against(self, past: Distributions) -> Array:
        return histograms.compare(self.moments, self.counts, past.moments, past.counts)


def moments_of(values: Array, weights: Array | None, members: Members) -> Array:
    moments = histograms.no_moments(members.cells, len(values))
    histograms.measure(values, weights, members.order, members.starts, moments)
    histograms.pool_moments(moments, members.parts, members.wholes, moments)
    return moments


def edges(low: Array, high: Array) -> Array:
    first, width = histograms.grids(np.ravel(low).copy(), np.ravel(high).copy())
    every = (first[:, None] + np.arange(BINS + 1)) * width[:, None]
    return np.asarray(every.reshape(*np.shape(low), BINS + 1))
