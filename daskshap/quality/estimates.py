"""Estimate a window's metrics from its scores alone, before its labels come.

The windows before it teach what a score is worth. A metric's expectation under that calibration
follows the mix of rows. It is then moved by what such expectations have lately missed.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from daskshap.arrays import Array
from daskshap.quality.lessons import Lessons, trailing
from daskshap.quality.metrics import Measured, auc_of, mean_of_classes
from daskshap.reducers.errors import WEIGHT
from daskshap.reducers.scores import ALL, Scores
from daskshap.reducers.summary import Summary

_LEAST_GAPS = 3  # windows, to tell how far an estimate may be off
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
        for name, forms in expectations(summary, teaching).items():
            highest = 1 if name in _SHARES else np.inf
            found[name] = [
                Estimated(*_corrected(summary, measured, expected, teaching).clip(0, highest))
                for measured, expected in zip(metrics.get(name, []), forms, strict=False)
            ]
    return found


def expectations(summary: Summary, teaching: Array) -> dict[str, list[Array]]:
    """NaN in the windows that no earlier one teaches."""
    cells = summary.windowed()
    has_labels = summary.errors.rows[cells, 1] > 0
    teachers = cells[np.isin(summary.windows[cells], teaching) & has_labels]
    if Scores not in summary.states or not len(teachers):
        return {}
    scores, lessons = summary[Scores], Lessons(summary, teachers)
    with np.errstate(divide="ignore", invalid="ignore"):
        if summary.layout.goal == "number":
            found = _of_regressor(scores, lessons.squared_errors())
        elif summary.layout.goal == "classes":
            found = _of_classes(scores, lessons.chances())
        else:
            found = _of_two_classes(scores, lessons.chances(), summary.layout.threshold)
    return {
        name: [np.where(lessons.is_taught, each, np.nan) for each in forms]
        for name, forms in found.items()
    }


def _of_regressor(scores: Scores, squares: Array) -> dict[str, list[Array]]:
    return {
        "rmse": [np.sqrt(_mean(scores, squares))],
        "mae": [_NORMAL_MAE * _mean(scores, np.sqrt(squares))],
    }


def _of_two_classes(scores: Scores, chances: Array, threshold: float) -> dict[str, list[Array]]:
    surprises = -chances * log_expit(scores.middles) - (1 - chances) * log_expit(-scores.middles)
    hits = np.where(scores.chances > threshold, chances, 1 - chances)
    return _of_each_class(scores, chances) | {
        "log_loss": [_mean(scores, surprises)],
        "accuracy": [_mean(scores, hits)],
    }


def _of_classes(scores: Scores, chances: Array) -> dict[str, list[Array]]:
    found = _of_each_class(scores, chances)
    found["auc"].append(mean_of_classes(found["auc"][0]))
    found["brier"].append(found["brier"][0].sum(axis=1, keepdims=True))
    surprises = _mean(scores, -chances * log_expit(scores.middles))
    return found | {"log_loss": [surprises.sum(axis=1, keepdims=True)]}


def _of_each_class(scores: Scores, chances: Array) -> dict[str, list[Array]]:
    """`chances` are what each bin's score is truly worth."""
    weights, said = scores.masses[:, ALL], scores.chances
    return {
        "auc": [auc_of(scores, weights * chances, weights * (1 - chances))],
        "brier": [_mean(scores, chances * (1 - said) ** 2 + (1 - chances) * said**2)],
        "label_rate": [_mean(scores, chances)],
    }


def _mean(scores: Scores, of_bins: Array) -> Array:
    weights = scores.masses[:, ALL]
    return np.asarray(scores.totals(weights * of_bins) / scores.totals(weights))


def _corrected(summary: Summary, measured: Measured, expected: Array, teaching: Array) -> Array:
    """The estimate, and the ends of its interval."""
    found = np.full((3, *expected.shape), np.nan)
    all_rows = summary.errors.effective_rows(WEIGHT)
    for cells in map(summary.windowed, summary.segments):
        past = cells[np.isin(summary.windows[cells], teaching)]
        sums = _sums_of_gaps(summary, measured, expected, past)
        before = summary.windows[past].searchsorted(summary.windows[cells])
        windows, rows, *totals = sums[before].swapaxes(0, 1)
        gap, squared_gap, sampling = totals / rows
        # A mean gap counts as far as it stands out from its own error.
        doubt = np.maximum(squared_gap - gap**2, sampling) / windows
        value = expected[cells] + np.nan_to_num(gap * (1 - doubt / gap**2).clip(0))
        of_windows = (squared_gap - sampling).clip(0)
        of_rows = sampling * rows / windows / all_rows[cells]
        reach = (2 + 2.5 / windows) * np.sqrt(of_windows + of_rows + doubt)  # as Student's t grows
        reach[windows.round() < _LEAST_GAPS] = np.nan
        found[:, cells] = value, value - reach, value + reach
    return found


def _sums_of_gaps(summary: Summary, measured: Measured, expected: Array, past: Array) -> Array:
    """Over the latest of the first 0, 1, 2... of these cells.

    They are the windows and the rows; and, weighted by rows, the gaps between value and
    expectation, their squares, and the values' variances.
    """
    rows = summary.errors.effective_rows()[past]
    gaps = (measured.value - expected)[past]
    variances = measured.stderr[past] ** 2
    terms = np.broadcast_arrays(1, rows, rows * gaps, rows * gaps**2, rows * variances)
    is_known = np.isfinite(gaps + variances)
    sums = trailing(np.where(is_known, terms, 0).swapaxes(0, 1), rows[:, 0])
    return np.concatenate([np.zeros((1, *sums.shape[1:])), sums])
