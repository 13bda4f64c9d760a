"""Each cell's metrics, with their standard errors."""

from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import SQUARES
from daskshap.reducers import errors as terms
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.scores import LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary

_TENTHS = 10
_OF_HISTOGRAMS = ("auc", "average_precision", "calibration_error")
_WITHOUT_CHANCES = ("auc", "average_precision", "accuracy", "label_rate")


class Measured(NamedTuple):
    """As (cells, outputs), or as (cells, 1) of all classes together."""

    value: Array
    stderr: Array


def metrics_of(summary: Summary) -> dict[str, list[Measured]]:
    """With several classes, a metric may be given both for each and for all."""
    layout, errors = summary.layout, summary.errors
    if layout.goal is None:
        return {}
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = errors.effective_rows(terms.WEIGHT)
        found = {"mean_prediction": [_mean(errors.of_outputs(terms.SCORE), rows)]}
        if layout.label:
            found |= _of_regressor(summary) if layout.goal == "number" else _of_classifier(summary)
    if layout.goal == "margin":
        return {name: found[name] for name in _WITHOUT_CHANCES if name in found}
    return found


def mean_loss(summary: Summary) -> Measured:
    with np.errstate(divide="ignore", invalid="ignore"):
        return _mean(summary.errors.of_rows(terms.LOSS), summary.errors.effective_rows())


def auc_of(scores: Scores, positives: Array, negatives: Array) -> Array:
    """Of bins that have these weights. Rows that share a bin count as ties."""
    both = np.where(scores.totals(negatives) > 0, scores.totals(positives), 0)
    return np.asarray(
        scores.totals(positives * scores.shares_below(negatives)) / np.where(both > 0, both, np.nan)
    )


def mean_of_classes(values: Array) -> Array:
    """(cells, 1), over the classes that occur."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=1) / known.sum(axis=1))[:, None]


def _mean(term: Distributions, rows: Array) -> Measured:
    variance = term.moments[..., SQUARES] / term.count
    return Measured(term.mean, np.sqrt(variance / np.where(rows > 1 + 1e-9, rows - 1, np.nan)))


def _of_regressor(summary: Summary) -> dict[str, list[Measured]]:
    errors, rows, squared = summary.errors, summary.errors.effective_rows(), mean_loss(summary)
    misses, truths = errors.of_outputs(terms.ERROR), errors.of_outputs(terms.TRUTH)
    rmse, mae = np.sqrt(squared.value), misses.mean_abs
    variance = truths.moments[..., SQUARES] / truths.count
    unexplained = squared.value / np.where(variance > 0, variance, np.nan)
    # The labels' variance is uncertain too, by about as much as the errors'.
    r2_stderr = squared.stderr / variance * np.sqrt(2 * np.abs(1 - unexplained))
    return {
        "rmse": [Measured(rmse, squared.stderr / np.where(rmse > 0, 2 * rmse, 1))],
        "mae": [Measured(mae, np.sqrt((squared.value - mae**2).clip(0) / (rows - 1)))],
        "bias": [_mean(misses, rows)],
        "r2": [Measured(1 - unexplained, r2_stderr)],
        "label_mean": [_mean(truths, rows)],
    }


def _of_classifier(summary: Summary) -> dict[str, list[Measured]]:
    errors, rows = summary.errors, summary.errors.effective_rows()
    found = {name: [each] for name, each in _of_histograms(summary).items()}
    found["log_loss"] = [mean_loss(summary)]
    found["accuracy"] = [_mean(errors.of_rows(terms.HIT), rows)]
    found["brier"] = [_mean(errors.of_outputs(terms.SQUARED_ERROR), rows)]
    found["bias"] = [_mean(errors.of_outputs(terms.ERROR), rows)]
    found["label_rate"] = [_mean(errors.of_outputs(terms.TRUTH), rows)]
    if summary.layout.goal == "classes":
        auc = found["auc"][0]
        # The classes' errors go together, though not wholly.
        shrinkage = np.sqrt(2 / (~np.isnan(auc.value)).sum(axis=1, keepdims=True))
        found["auc"].append(
            Measured(mean_of_classes(auc.value), mean_of_classes(auc.stderr) * shrinkage)
        )
        found["brier"].append(_mean(errors.of_rows(terms.BRIER), rows))
    return found


def _of_histograms(summary: Summary) -> dict[str, Measured]:
    if Scores not in summary.states:
        unknown = np.full((len(summary.cells), len(summary.layout.scored)), np.nan)
        return dict.fromkeys(_OF_HISTOGRAMS, Measured(unknown, unknown))
    scores, rows = summary[Scores], summary.errors.effective_rows()
    positives = scores.masses[:, OUTCOME]
    negatives = (scores.masses[:, LABELLED] - positives).clip(0)
    ones, zeros = _Side.of(scores, positives, rows), _Side.of(scores, negatives, rows)
    return {
        "auc": _auc(scores, ones, zeros),
        "average_precision": _average_precision(scores, ones, zeros),
        "calibration_error": _calibration_error(scores, rows),
    }


class _Side(NamedTuple):
    """The labelled rows of a class, or all others."""

    weights: Array  # of each bin
    below: Array  # the share of them below each bin's middle
    total: Array  # (cells, outputs)
    rows: Array  # the effective ones. One more keeps a perfect AUC from seeming certain.

    @classmethod
    def of(cls, scores: Scores, weights: Array, rows: Array) -> "_Side":
        total = scores.totals(weights)
        share = total / scores.totals(scores.masses[:, LABELLED])
        return cls(weights, scores.shares_below(weights), total, 1 + rows * share)


def _auc(scores: Scores, ones: _Side, zeros: _Side) -> Measured:
    """With DeLong's standard error."""
    auc = auc_of(scores, ones.weights, zeros.weights)

    def variance(side: _Side, wins: Array) -> Array:
        spread = scores.totals(side.weights * (wins - scores.of_bins(auc)) ** 2) / side.total
        return np.asarray((spread + 1 / (12 * side.rows)) / side.rows)

    return Measured(auc, np.sqrt(variance(ones, zeros.below) + variance(zeros, 1 - ones.below)))


def _average_precision(scores: Scores, ones: _Side, zeros: _Side) -> Measured:
    def down_to_each_bin(side: _Side) -> Array:
        return np.asarray((1 - side.below) * scores.of_bins(side.total) + side.weights / 2)

    found = down_to_each_bin(ones)
    precisions = np.where(ones.weights > 0, found / (found + down_to_each_bin(zeros)), 0)
    mean = scores.totals(ones.weights * precisions) / ones.total
    return Measured(mean, np.sqrt((mean * (1 - mean) + 1 / (2 * ones.rows)) / ones.rows))


def _calibration_error(scores: Scores, rows: Array) -> Measured:
    """The mean gap between score and outcome, within tenths of the probability."""
    labelled, chances = scores.masses[:, LABELLED], scores.chances
    tenth = np.minimum(chances * _TENTHS, _TENTHS - 1).astype(int)
    misses = labelled * chances - scores.masses[:, OUTCOME]
    gaps = np.bincount(scores.numbers * _TENTHS + tenth, misses, scores.shifts.size * _TENTHS)
    total = scores.totals(labelled)
    error = np.abs(gaps).reshape(*total.shape, _TENTHS).sum(axis=-1) / total
    variance = scores.totals(labelled * chances * (1 - chances)) / total
    return Measured(error, np.sqrt(variance / rows))
