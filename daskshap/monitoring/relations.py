"""How well the other features predict each one, by linear regression within the recent windows.

Features that move together keep their relations. One that a wrong join has shuffled does not.
It also spoils the predictions of its partners, so each suspect is predicted again without the
other suspects, and is cleared if that still works.
"""

from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.profiles import HUGE, buckets
from daskshap.monitoring.readings import Reading, mean_of
from daskshap.reducers.layout import Layout

_HALF = 16  # a label is hashed to one of so many columns, twice, so that few look alike
_MEMORY = 20  # windows
_RIDGE = 0.02  # of each column's variance; it bounds how exact a relation is taken to be
_TRIMMED = 0.05  # at each end of a window's numbers, so that no outlier sets the model


class Fit(NamedTuple):
    """By feature."""

    lack: Reading  # its correlation with what the others predict, as −artanh, whose σ is 1
    guilt: Array  # twice the log of the odds that it has nothing to do with that prediction


class Relations:
    def __init__(self, layout: Layout) -> None:
        widths = [1 if labels is None else 2 * _HALF for labels in layout.labels]
        self._feature = np.arange(len(widths)).repeat(widths)  # of each column
        self._firsts = np.cumsum([0, *widths[:-1]])
        self._has_labels = np.array(widths) > 1
        pairs = zip(layout.features, widths, strict=True)
        self.names = [f"{name}\n{at} of {width}" for name, width in pairs for at in range(width)]
        size = len(self.names)
        self.state = {"covariance": np.zeros((size, size)), "windows": np.zeros(size)}

    def columns(self, keys: Array) -> Array:
        """(rows, columns) of a glimpse, centred. Nulls and constant features are 0."""
        keys = np.where(np.abs(keys) < HUGE, keys, np.nan)
        last = (np.isfinite(keys).sum(axis=0, keepdims=True) - 1).clip(0)
        cut, ordered = np.ceil(_TRIMMED * last).astype(int), np.sort(keys, axis=0)
        low, high = (np.take_along_axis(ordered, at, 0) for at in (cut, last - cut))
        # A rare flag would be trimmed away.
        least, most = ordered[:1], np.take_along_axis(ordered, last, 0)
        low, high = np.where(low < high, low, least), np.where(low < high, high, most)
        is_known = ~np.isnan(keys) & (least < most)
        columns = np.zeros((len(keys), len(self.names)))
        values = np.where(is_known, keys.clip(low, high), 0)
        columns[:, self._firsts[~self._has_labels]] = values[:, ~self._has_labels]
        for table, places in enumerate(buckets(keys[:, self._has_labels].astype(np.float32))):
            places = self._firsts[self._has_labels] + places % _HALF + table * _HALF
            np.put_along_axis(columns, places, is_known[:, self._has_labels], 1)
        means = columns.sum(axis=0) / is_known.sum(axis=0).clip(1)[self._feature]
        return np.asarray(columns - means * is_known[:, self._feature])

    def fit(self, columns: Array, left_out: Array) -> Fit:
        """Features that are `left_out` predict nothing, so that they cannot mislead."""
        used = np.flatnonzero((self.state["covariance"].diagonal() > 0) & columns.any(axis=0))
        features, actual = self._feature[used], columns[:, used]
        covariance = self.state["covariance"][np.ix_(used, used)]
        # A column that varies far more than usual, as rain does in a storm, would drown the rest.
        damping = np.sqrt(2 * covariance.diagonal() / (actual**2).mean(axis=0)).clip(max=1)
        predicted = (actual * damping) @ _weights(covariance, features, left_out[features])

        def by_feature(first: Array, second: Array) -> Array:
            return np.bincount(features, np.einsum("ij,ij->j", first, second), len(left_out))

        own, theirs = by_feature(actual, actual), by_feature(predicted, predicted)
        shared = by_feature(actual, predicted)
        rows = np.zeros(len(left_out))
        np.maximum.at(rows, features, np.count_nonzero(actual, axis=0))
        with np.errstate(divide="ignore", invalid="ignore"):
            # A number that is nearly always the same tells no more than its few other rows do.
            telling = 3 * own**2 / by_feature(actual**2, actual**2)
            rows = np.where(self._has_labels, rows, np.fmin(rows, telling))
            correlation = shared / np.sqrt(own * theirs)
            guilt = rows * np.log((own - 2 * shared + theirs) / own)
        lack = -np.arctanh(correlation.clip(-0.99, 0.99))
        return Fit(mean_of(lack, rows - 3, np.ones(len(rows))), np.nan_to_num(guilt))

    def learn(self, columns: Array, broken: Array) -> None:
        """The features that are broken or constant keep their relation to the others."""
        covariance, windows = self.state["covariance"], self.state["windows"]
        is_used = columns.any(axis=0)
        varies = np.bincount(self._feature, is_used) > 0
        is_good = (varies & ~broken)[self._feature] & (is_used | (windows > 0))
        good, rest = np.flatnonzero(is_good), np.flatnonzero(~is_good & (windows > 0))
        own, inner = columns[:, good], np.ix_(good, good)
        windows[good] += 1
        gain = 1 / np.minimum(windows[good], _MEMORY)
        fresh, kept = np.sqrt(gain) * own, np.sqrt(1 - gain)
        change = fresh.T @ fresh / len(own) + (np.outer(kept, kept) - 1) * covariance[inner]
        if len(rest):
            slopes = covariance[np.ix_(rest, good)] @ _inverse(covariance[inner])
            covariance[np.ix_(rest, rest)] += slopes @ change @ slopes.T
            covariance[np.ix_(rest, good)] += slopes @ change
            covariance[np.ix_(good, rest)] += (slopes @ change).T
        covariance[inner] += change

    def forget(self, features: Array) -> None:
        chosen = features[self._feature]
        for array in self.state.values():
            array[chosen] = array[..., chosen] = 0


def _inverse(covariance: Array) -> Array:
    deviations = np.sqrt(covariance.diagonal().clip(1e-100))
    scales = np.outer(deviations, deviations)
    return np.asarray(np.linalg.inv(covariance / scales + _RIDGE * np.eye(len(scales))) / scales)


def _weights(covariance: Array, features: Array, is_left_out: Array) -> Array:
    """Each column's regression on those of the other features, all from one inverse."""
    good, rest = np.flatnonzero(~is_left_out), np.flatnonzero(is_left_out)
    precision, features = _inverse(covariance[np.ix_(good, good)]), features[good]
    inner = -precision / precision.diagonal()
    for feature in np.flatnonzero(np.bincount(features) > 1):
        own = np.flatnonzero(features == feature)
        inner[:, own] = -precision[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])
    inner[features[:, None] == features] = 0
    weights = np.zeros_like(covariance)
    weights[np.ix_(good, good)] = inner
    weights[np.ix_(good, rest)] = precision @ covariance[np.ix_(good, rest)]
    return weights
