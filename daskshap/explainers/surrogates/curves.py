"""The additive part of a surrogate: a broken line for each number, and a height for each label.

A cell's *position* says between which two of its feature's knots it lies. Knot 0 stands for
missing values and unknown labels. The surrogate's trees split on positions too, so they never
meet a NaN, an infinity or a number that float32 would round away.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import ndtr

from daskshap.arrays import Array
from daskshap.models.rows import Rows

_SWEEPS = 6
_RIDGE = 1.0  # in rows, so that a knot with few of them stays near zero


@dataclass(frozen=True)
class Knots:
    features: Array  # those that the surrogate uses
    values: list[Array]  # for each, its sorted numbers; or for each label's code, its position

    @classmethod
    def of(cls, rows: Rows, features: Array, count: int) -> Knots:
        # Close together in the tails, where a few rows have the largest attributions.
        shares = np.r_[0, ndtr(np.linspace(-3, 3, count)[1:-1]), 1]
        values = []
        for at in features:
            feature, column = rows.schema.features[at], rows.columns[at]
            finite = column[np.isfinite(column)]
            if feature.categorical:
                values.append(np.arange(1.0, len(feature.labels) + 1))
            elif len(distinct := np.unique(finite)) > count:
                values.append(np.unique(np.quantile(finite, shares, method="nearest")))
            else:
                values.append(distinct if len(distinct) else np.zeros(1))
        return cls(features, values)

    @property
    def sizes(self) -> list[int]:
        """With knot 0, and a spare one to follow the last."""
        return [len(each) + 2 for each in self.values]

    def positions(self, rows: Rows) -> Array:
        """(features, rows)"""
        positions = np.empty((len(self.features), len(rows)))
        for line, at, values in zip(positions, self.features, self.values, strict=True):
            column = rows.columns[at]
            if rows.schema.features[at].categorical:
                codes = np.where(column < len(values), column, len(values)).astype(np.intp)
                line[:] = np.append(values, 0)[codes]
            else:
                between = np.interp(column, values, np.arange(1.0, len(values) + 1))
                line[:] = np.where(np.isnan(column), 0, between)
        return positions


@dataclass(frozen=True)
class Curves:
    knots: Knots
    heights: Array  # (terms, all features' knots)

    @classmethod
    def fit(cls, knots: Knots, positions: Array, targets: Array) -> Curves:
        """Least squares for (terms, rows), one feature at a time."""
        hats = [_hats(line, size) for line, size in zip(positions, knots.sizes, strict=True)]
        ridges = (_RIDGE * sparse.eye_array(size) for size in knots.sizes)
        solvers = [splu((x.T @ x + ridge).tocsc()) for x, ridge in zip(hats, ridges, strict=True)]
        heights = [np.zeros((size, len(targets))) for size in knots.sizes]
        rest = (targets - targets.mean(axis=1, keepdims=True)).T.copy()
        for _ in range(_SWEEPS):
            for hat, solver, own in zip(hats, solvers, heights, strict=True):
                change = solver.solve(hat.T @ rest - _RIDGE * own)
                own += change
                rest -= hat @ change
        return cls(knots, np.concatenate([np.empty((0, len(targets))), *heights]).T)

    def effects(self, positions: Array) -> Array:
        """(terms, features, rows)"""
        below = positions.astype(np.intp)
        knot = below + self._starts[:, None]
        low = self.heights[:, knot]
        return np.asarray(low + (positions - below) * (self.heights[:, knot + 1] - low))

    def with_labels_in_order(self, rows: Rows) -> Curves:
        """By their first term's height, so that one split can part the high from the low."""
        values, heights = list(self.knots.values), self.heights.copy()
        for index, (at, start) in enumerate(zip(self.knots.features, self._starts, strict=True)):
            if rows.schema.features[at].categorical:
                own = heights[:, start + 1 : start + 1 + len(values[index])]
                order = np.argsort(own[0], kind="stable")
                own[:] = own[:, order]
                values[index] = np.argsort(order) + 1.0
        return Curves(replace(self.knots, values=values), heights)

    @property
    def _starts(self) -> Array:
        return np.cumsum([0, *self.knots.sizes])[:-1]


def _hats(positions: Array, size: int) -> sparse.csr_array:
    """(rows, knots): each row's shares in the two knots around it."""
    below = positions.astype(np.int32)
    above = positions - below
    cells = np.c_[1 - above, above].ravel(), np.c_[below, below + 1].ravel()
    starts = np.arange(0, 2 * len(positions) + 1, 2, dtype=np.int32)
    return sparse.csr_array((*cells, starts), (len(positions), size))
