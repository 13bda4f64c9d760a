"""What a score has lately been worth, as the windows that have their labels teach it."""

import numpy as np
from scipy.special import expit

from daskshap.arrays import Array
from daskshap.reducers.scores import ALL, LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary

_WINDOWS = 28  # that teach, or more if they have few rows
_LEAST_ROWS = 5000
_GRID = np.linspace(-16, 16, 129)  # log-odds
_RIDGE = 5  # rows' worth of belief that the scores are calibrated as they are
_NEWTON_STEPS = 8
_LEVELS = 16  # of a regressor's squared error, over its predictions


class Lessons:
    """There is one after each teaching window. A cell takes the last one before its window."""

    def __init__(self, summary: Summary, teachers: Array) -> None:
        """`teachers` are the cells of all rows in those windows."""
        self._scores = summary[Scores]
        self._rows = summary.errors.effective_rows()[teachers, 0]
        lesson = summary.windows[teachers].searchsorted(summary.windows) - 1
        self.is_taught = (lesson >= 0)[:, None]
        teacher = np.full(len(summary.cells), -1)
        teacher[teachers] = np.arange(len(teachers))
        # These are of each bin.
        cell, self._output = np.divmod(self._scores.numbers, self._scores.shifts.shape[1])
        self._lesson = lesson[cell]
        self._teacher = teacher[cell]

    def chances(self) -> Array:
        """Of each bin, by a logistic regression on the log-odds."""
        middles = self._scores.middles
        places = np.interp(middles, _GRID, np.arange(len(_GRID))).round().astype(int)
        corrections = _recalibration(*self._sums(places, len(_GRID)))
        shift, stretch = corrections[self._lesson, self._output].T
        return np.asarray(expit(middles + shift + stretch * middles.clip(_GRID[0], _GRID[-1])))

    def squared_errors(self) -> Array:
        """Of each bin, as those of like predictions were."""
        middles = self._scores.middles
        is_early = (self._teacher >= 0) & (self._teacher < _WINDOWS)
        weights = self._scores.masses[is_early, ALL] + 1e-300
        shares = np.arange(1, _LEVELS) / _LEVELS
        edges = np.quantile(middles[is_early], shares, weights=weights, method="inverted_cdf")
        places = edges.searchsorted(middles)
        rows, squares = self._sums(places, _LEVELS)
        overall = squares.sum(axis=-1, keepdims=True) / rows.sum(axis=-1, keepdims=True)
        means = (squares + _RIDGE * overall) / (rows + _RIDGE)
        return np.asarray(means[self._lesson, 0, places])

    def _sums(self, places: Array, count: int) -> tuple[Array, Array]:
        """The labelled rows and their outcomes, as (lessons, outputs, places)."""
        shape = (len(self._rows), self._scores.shifts.shape[1], count)
        teaches = self._teacher >= 0
        indices = (self._teacher[teaches], self._output[teaches], places[teaches])
        flat = np.ravel_multi_index(indices, shape)
        masses = self._scores.masses[teaches]
        labelled = np.bincount(flat, masses[:, LABELLED], np.prod(shape)).reshape(shape)
        outcomes = np.bincount(flat, masses[:, OUTCOME], np.prod(shape)).reshape(shape)
        rows_per_weight = self._rows.sum() / labelled[:, 0].sum()
        return (
            rows_per_weight * trailing(labelled, self._rows),
            rows_per_weight * trailing(outcomes, self._rows),
        )


def trailing(values: Array, rows: Array) -> Array:
    """For each window, their sum over it and those shortly before it."""
    rows_before = np.r_[0, rows.cumsum()]
    sums_before = np.r_[np.zeros_like(values[:1]), values.cumsum(axis=0)]
    ends = np.arange(1, len(rows) + 1)
    with_enough_rows = rows_before.searchsorted(rows_before[ends] - _LEAST_ROWS)
    firsts = np.minimum(ends - _WINDOWS, with_enough_rows).clip(0)
    return np.asarray(sums_before[ends] - sums_before[firsts])


def _recalibration(rows: Array, ones: Array) -> Array:
    """The shift and the stretch of the log-odds that fit best, as (lessons, outputs, 2)."""
    basis = np.array([np.ones(len(_GRID)), _GRID])
    products = (basis[:, None] * basis).reshape(4, -1)
    found = np.zeros((*rows.shape[:2], 2))
    for _ in range(_NEWTON_STEPS):
        fitted = expit(_GRID + found @ basis)
        slope = (ones - rows * fitted) @ basis.T - _RIDGE * found
        curvature = ((rows * fitted * (1 - fitted)) @ products.T).reshape(*found.shape, 2)
        step = np.linalg.solve(curvature + _RIDGE * np.eye(2), slope[..., None])[..., 0]
        length = np.abs(step) @ [0.5, 2]
        found += step / np.maximum(length, 1)[..., None]  # a long one could overshoot
    return found
