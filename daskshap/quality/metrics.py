"""Each cell's metrics, with their standard errors."""

from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import SQUARES
from daskshap.reducers import errors as terms
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.scores import LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary

_CALIBRATION_BINS = 10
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
    for name, term in {
        "brier": terms.SQUARED_ERROR,
        "bias": terms.ERROR,
        "label_rate": terms.TRUTH,
    }.items():
        found[name] = [_mean(errors.of_outputs(term), rows)]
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
        return dict.fromkeys(
            ("auc", "average_precision", "calibration_error"), Measured(unknown, unknown)
        )
    scores, rows = summary[Scores], summary.errors.effective_rows()
    labelled, positives = scores.masses[:, LABELLED], scores.masses[:, OUTCOME]
    negatives = (labelled - positives).clip(0)
    ones, zeros = scores.totals(positives), scores.totals(negatives)
    # The effective rows of each class. One more of each keeps a perfect AUC from seeming certain.
    of_ones, of_zeros = (1 + rows * each / (ones + zeros) for each in (ones, zeros))

    auc = auc_of(scores, positives, negatives)
    beaten, beating = scores.shares_below(negatives), 1 - scores.shares_below(positives)
    spreads = [
        scores.totals(own * (places - scores.of_bins(auc)) ** 2) / total + 1 / (12 * count)
        for own, places, total, count in (
            (positives, beaten, ones, of_ones),
            (negatives, beating, zeros, of_zeros),
        )
    ]
    found_so_far = beating * scores.of_bins(ones) + positives / 2
    taken_so_far = found_so_far + (1 - beaten) * scores.of_bins(zeros) + negatives / 2
    precision = (
        scores.totals(np.where(positives > 0, positives * found_so_far / taken_so_far, 0)) / ones
    )
    return {
        "auc": Measured(auc, np.sqrt(spreads[0] / of_ones + spreads[1] / of_zeros)),  # DeLong's
        "average_precision": Measured(
            precision, np.sqrt((precision * (1 - precision) + 1 / (2 * of_ones)) / of_ones)
        ),
        "calibration_error": _calibration_error(scores, rows),
    }


def _calibration_error(scores: Scores, rows: Array) -> Measured:
    """The mean gap between score and outcome, within tenths of the probability."""
    labelled, chances = scores.masses[:, LABELLED], scores.chances
    tenths = scores.numbers * _CALIBRATION_BINS + (chances * _CALIBRATION_BINS).astype(int).clip(
        max=_CALIBRATION_BINS - 1
    )
    gaps = np.bincount(
        tenths,
        labelled * chances - scores.masses[:, OUTCOME],
        scores.shifts.size * _CALIBRATION_BINS,
    )
    total = scores.totals(labelled)
    variance = scores.totals(labelled * chances * (1 - chances)) / total
    return Measured(
        np.abs(gaps).reshape(*total.shape, -1).sum(axis=-1) / total, np.sqrt(variance / rows)
    )
