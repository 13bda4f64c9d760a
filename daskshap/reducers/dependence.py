"""Mean attribution by binned feature value, over all rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import BINS, grids
from daskshap.reducers.distributions import edges


@dataclass(frozen=True)
class Dependence:
    low: Array  # (features,)
    high: Array
    sums: Array  # (2 + outputs, features, bins + 1): of 1, input and attributions; missing is last

    @classmethod
    def of(cls, inputs: Array, attributions: Array) -> Dependence:
        """From (features, rows) and (outputs, features, rows)."""
        low = np.fmin.reduce(inputs, axis=1, initial=np.inf)
        high = np.fmax.reduce(inputs, axis=1, initial=-np.inf)
        known = np.where(np.isnan(inputs), 0, inputs)
        return cls(low, high, _binned(inputs, [None, known, *attributions], low, high))

    @classmethod
    def merged(cls, parts: Sequence[Dependence]) -> Dependence:
        low = np.min([part.low for part in parts], axis=0)
        high = np.max([part.high for part in parts], axis=0)
        sums = np.zeros_like(parts[0].sums)
        for part in parts:
            places = edges(part.low, part.high)
            places[:, BINS] = np.nan
            sums += _binned(places, list(part.sums), low, high)
        return cls(low, high, sums)

    def curve(self, feature: int, output: int) -> tuple[Array, Array, Array]:
        """Rows, mean input (NaN for the missing) and mean attribution of each bin that has rows."""
        rows, inputs, attributions = self.sums[[0, 1, 2 + output], feature]
        inputs[BINS] = np.nan
        used = rows > 0
        return rows[used], inputs[used] / rows[used], attributions[used] / rows[used]


def _binned(places: Array, terms: list[Array | None], low: Array, high: Array) -> Array:
    first, width = grids(low, high)
    bins = np.floor(places / width[:, None]) - first[:, None]
    bins = np.fmin(np.clip(bins, 0, BINS - 1, out=bins), BINS, out=bins).astype(np.intp)
    flat = (bins + (BINS + 1) * np.arange(len(low))[:, None]).ravel()
    size = len(low) * (BINS + 1)
    sums = [np.bincount(flat, None if each is None else each.ravel(), size) for each in terms]
    return np.array(sums, np.float64).reshape(len(terms), len(low), BINS + 1)
