"""Estimate a window's metrics from its scores alone, before its labels come.

The windows before it teach what a score is worth. A metric's expectation under that calibration
follows the mix of rows. It is then moved by what such expectations have lately missed.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from daskshap.arrays import Array
from daskshap.quality.metrics import Measured, auc_of, mean_of_classes
from daskshap.reducers.errors import WEIGHT
from daskshap.reducers.scores import ALL, LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary

_WINDOWS = 28  # that teach, or more if they have few rows
_LEAST_ROWS = 5000
_LEAST_GAPS = 3  # windows, to tell how far an estimate may be off
_GRID = np.linspace(-16, 16, 129)  # log-odds
_RIDGE = 5  # rows' worth of belief that the scores are calibrated as they are
_STEPS = 16  # in a regressor's squared error, over its predictions
_NORMAL_MAE = np.sqrt(2 / np.pi)
_SHARES = ("auc", "accuracy", "label_rate")


class Estimated(NamedTuple):
    """Shaped like its metric. The interval holds about 95% of the values."""

    value: Array
    low: Array
    high: Array


def estimates_of(
    summary: Summary, metrics: dict[str, list[Measured]], teaching: Array
) -> dict[str, list[Estimated]]:
    """`teaching` are the windows whose labels may be learnt from."""
    found = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, expected in expectations(summary, teaching).items():
            pairs = zip(metrics.get(name, []), expected, strict=False)
            ends = (0, 1) if name in _SHARES else (0, np.inf)
            found[name] = [Estimated(*_corrected(summary, *x, teaching).clip(*ends)) for x in pairs]
    return found


def expectations(summary: Summary, teaching: Array) -> dict[str, list[Array]]:
    """NaN in the windows that no earlier one teaches."""
    teachers = summary.windowed()
    teachers = teachers[
        np.isin(summary.windows[teachers], teaching) & (summary.errors.rows[teachers, 1] > 0)
    ]
    if Scores not in summary.states or not len(teachers):
        return {}
    scores, lessons = summary[Scores], _Lessons(summary, teachers)
    weights = scores.masses[:, ALL]

    def mean(of_bins: Array) -> Array:
        return np.where(
            lessons.is_taught, scores.totals(weights * of_bins) / scores.totals(weights), np.nan
        )

    with np.errstate(divide="ignore", invalid="ignore"):
        if summary.layout.goal == "number":
            squares = lessons.squared_errors()
            return {"rmse": [np.sqrt(mean(squares))], "mae": [_NORMAL_MAE * mean(np.sqrt(squares))]}
        truly, said = lessons.chances(), scores.chances
        auc = np.where(
            lessons.is_taught, auc_of(scores, weights * truly, weights * (1 - truly)), np.nan
        )
        brier = mean(truly * (1 - said) ** 2 + (1 - truly) * said**2)
        surprise = mean(truly * np.logaddexp(0, -scores.middles))
        found = {"auc": [auc], "brier": [brier], "label_rate": [mean(truly)]}
        if summary.layout.goal == "classes":
            found["auc"].append(mean_of_classes(auc))
            found["brier"].append(brier.sum(axis=1, keepdims=True))
            return found | {"log_loss": [surprise.sum(axis=1, keepdims=True)]}
        found["log_loss"] = [surprise + mean((1 - truly) * np.logaddexp(0, scores.middles))]
        return found | {"accuracy": [mean(np.where(said > 0.5, truly, 1 - truly))]}


class _Lessons:
    """There is one after each teaching window. A cell takes the last one before its window."""

    def __init__(self, summary: Summary, teachers: Array) -> None:
        self._scores, self._teachers, self._errors = summary[Scores], teachers, summary.errors
        cell, self._output = np.divmod(self._scores.numbers, self._scores.shifts.shape[1])
        lesson = summary.windows[teachers].searchsorted(summary.windows) - 1
        self.is_taught = (lesson >= 0)[:, None]
        self._lesson = lesson[cell]  # of each bin
        teacher = np.full(len(summary.cells), -1)
        teacher[teachers] = np.arange(len(teachers))
        self._teacher = teacher[cell]

    def chances(self) -> Array:
        """Of each bin, by a logistic regression on the log-odds."""
        middles = self._scores.middles
        places = np.interp(middles, _GRID, np.arange(len(_GRID))).round().astype(int)
        rows, ones = self._sums(places, len(_GRID))
        basis = np.array([np.ones(len(_GRID)), _GRID])
        products = (basis[:, None] * basis).reshape(4, -1)
        changes = np.zeros((*rows.shape[:2], 2))
        for _ in range(8):
            fitted = expit(_GRID + changes @ basis)
            slope = (ones - rows * fitted) @ basis.T - _RIDGE * changes
            curvature = ((rows * fitted * (1 - fitted)) @ products.T).reshape(*rows.shape[:2], 2, 2)
            step = np.linalg.solve(curvature + _RIDGE * np.eye(2), slope[..., None])[..., 0]
            changes += step / np.maximum(2 * np.abs(step[..., 1:]) + np.abs(step[..., :1]) / 2, 1)
        shift, stretch = changes[self._lesson, self._output].T
        return np.asarray(expit(middles + shift + stretch * middles.clip(_GRID[0], _GRID[-1])))

    def squared_errors(self) -> Array:
        """Of each bin, as those of like predictions were."""
        middles, is_first = self._scores.middles, (self._teacher >= 0) & (self._teacher < _WINDOWS)
        shares, weights = np.arange(1, _STEPS) / _STEPS, self._scores.masses[is_first, ALL] + 1e-300
        edges = np.quantile(middles[is_first], shares, weights=weights, method="inverted_cdf")
        places = edges.searchsorted(middles)
        rows, squares = self._sums(places, _STEPS)
        overall = squares.sum(axis=-1, keepdims=True) / rows.sum(axis=-1, keepdims=True)
        return np.asarray(((squares + _RIDGE * overall) / (rows + _RIDGE))[self._lesson, 0, places])

    def _sums(self, places: Array, count: int) -> list[Array]:
        """The labelled rows and their outcomes, as (lessons, outputs, places)."""
        shape, own = (len(self._teachers), self._scores.shifts.shape[1], count), self._teacher >= 0
        flat = np.ravel_multi_index((self._teacher[own], self._output[own], places[own]), shape)
        sums = [
            np.bincount(flat, self._scores.masses[own, x], np.prod(shape)).reshape(shape)
            for x in (LABELLED, OUTCOME)
        ]
        rows = self._errors.effective_rows()[self._teachers, 0]
        per_weight = rows.sum() / sums[0][:, 0].sum()
        return [per_weight * _trailing(each, rows) for each in sums]


def _trailing(values: Array, rows: Array) -> Array:
    """For each window, their sum over it and those shortly before it."""
    so_far, totals = np.r_[0, rows.cumsum()], np.r_[values[:1] * 0, values.cumsum(axis=0)]
    ends = np.arange(1, len(rows) + 1)
    firsts = np.minimum(ends - _WINDOWS, so_far.searchsorted(so_far[1:] - _LEAST_ROWS)).clip(0)
    return np.asarray(totals[ends] - totals[firsts])


def _corrected(summary: Summary, measured: Measured, expected: Array, teaching: Array) -> Array:
    """The estimate, and the ends of its interval."""
    found = np.full((3, *expected.shape), np.nan)
    labelled, every = summary.errors.effective_rows(), summary.errors.effective_rows(WEIGHT)
    for cells in map(summary.windowed, summary.segments):
        past = cells[np.isin(summary.windows[cells], teaching)]
        gaps, variances = (measured.value - expected)[past], measured.stderr[past] ** 2
        is_known = np.isfinite(gaps + variances)
        terms = np.stack([gaps**0 / labelled[past], gaps**0, gaps, gaps**2, variances], axis=1)
        sums = _trailing(
            np.where(is_known[:, None], terms * labelled[past, None], 0), labelled[past, 0]
        )
        last = summary.windows[past].searchsorted(summary.windows[cells])
        windows, rows, *totals = np.r_[np.zeros((1, *sums.shape[1:])), sums][last].swapaxes(0, 1)
        gap, squared_gap, sampling = totals / rows
        # A mean gap counts as far as it stands out from its own error.
        doubt = np.maximum(squared_gap - gap**2, sampling) / windows
        value = expected[cells] + np.nan_to_num(gap * (1 - doubt / gap**2).clip(0))
        of_windows = (squared_gap - sampling).clip(0)
        of_rows = sampling * rows / windows / every[cells]
        reach = (2 + 2.5 / windows) * np.sqrt(of_windows + of_rows + doubt)  # as Student's t grows
        reach[windows.round() < _LEAST_GAPS] = np.nan
        found[:, cells] = value, value - reach, value + reach
    return found
