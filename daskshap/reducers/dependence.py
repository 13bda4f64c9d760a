"""Mean attribution by binned feature value, over all rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import BINS, add_by_bin, bin_numbers
from daskshap.reducers.distributions import edges
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer


@dataclass(frozen=True)
class Dependence(Reducer):
    name = "dependence"
    schema: ClassVar = {"low": np.float64, "high": np.float64, "sums": np.float64}

    low: Array  # (features,)
    high: Array
    sums: Array  # (2 + outputs, features, bins + 1): of 1, input and attributions; missing is last

    @classmethod
    def update(cls, batch: Batch) -> Dependence:
        inputs, attributions = batch.inputs, batch.explained.values
        if batch.layout.player_of != list(range(len(inputs))):
            attributions = attributions[:, batch.layout.player_of]
        low = np.fmin.reduce(inputs, axis=1, initial=np.inf)
        high = np.fmax.reduce(inputs, axis=1, initial=-np.inf)
        sums = np.zeros((2 + len(attributions), len(inputs), BINS + 1))
        bins = bin_numbers(inputs, low, high)
        add_by_bin(bins, batch.masses[None], sums[0])
        for at, terms in enumerate([inputs, *attributions], 1):
            terms = terms if batch.weights is None else terms * batch.weights
            add_by_bin(bins, np.ascontiguousarray(terms, np.float64), sums[at])
        sums[1, :, BINS] = 0
        return cls(low, high, sums)

    @classmethod
    def merge(cls, parts: Sequence[Dependence], *_: object) -> Dependence:
        low = np.min([part.low for part in parts], axis=0)
        high = np.max([part.high for part in parts], axis=0)
        sums = np.zeros_like(parts[0].sums)
        for part in parts:
            places = edges(part.low, part.high)
            places[:, BINS] = np.nan
            bins = bin_numbers(places, low, high)
            for terms, into in zip(part.sums, sums, strict=True):
                add_by_bin(bins, terms, into)
        return cls(low, high, sums)

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return len(layout.features) * (len(layout.outputs) + 2) * BINS * 8

    def cut(self, cut: Cut) -> Dependence:
        """Its sums are not kept by window, so the curve stays, with less weight."""
        return Dependence(self.low, self.high, self.sums * cut.share)

    def curve(self, feature: int, output: int) -> tuple[Array, Array, Array]:
        """Rows, mean input (NaN for the missing) and mean attribution of each bin that has rows."""
        rows, inputs, attributions = self.sums[[0, 1, 2 + output], feature]
        inputs[BINS] = np.nan
        used = rows > 0
        return rows[used], inputs[used] / rows[used], attributions[used] / rows[used]
