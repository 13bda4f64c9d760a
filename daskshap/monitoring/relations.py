"""How well the other features predict each one, by a Gaussian model of the recent rows.

Features that move together keep their relations. One that a wrong join has shuffled does not.
"""

import warnings

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring.readings import Reading, mean_of
from daskshap.reducers.layout import Layout

_LABEL_COLUMNS = 24  # a feature's labels are hashed to this many columns of 0 and 1
_MEMORY = 20  # windows
_RIDGE = 0.02  # of each column's variance; it bounds how exact a relation is taken to be
_TRIMMED = 0.01  # at each end of a window's numbers, so that no outlier sets the model


class Relations:
    def __init__(self, layout: Layout) -> None:
        widths = [1 if labels is None else _LABEL_COLUMNS for labels in layout.labels]
        self._feature = np.arange(len(widths)).repeat(widths)  # of each column
        self._place = np.concatenate([np.arange(width) for width in widths])
        self._is_label = np.array(widths).repeat(widths) > 1
        pairs = zip(self._feature, self._place, self._is_label, strict=True)
        self.names = [f"{layout.features[x]}\n{at}{is_label}" for x, at, is_label in pairs]
        size = len(self.names)
        self.state = {
            "mean": np.zeros(size),
            "covariance": np.zeros((size, size)),
            "windows": np.zeros(size),
        }

    def columns(self, keys: Array) -> Array:
        """(rows, columns) of a glimpse. A feature that does not vary in it is all NaN."""
        ordered = np.sort(np.where(np.abs(keys) < 1e30, keys, np.nan), axis=0)
        last = (np.isfinite(ordered).sum(axis=0, keepdims=True) - 1).clip(0)
        cut = np.ceil(_TRIMMED * last).astype(int)
        low, high = (np.take_along_axis(ordered, at, 0) for at in (cut, last - cut))
        columns = np.where(low < high, keys, np.nan).astype(np.float64)[:, self._feature]
        numbers = np.arcsinh(columns.clip(low[:, self._feature], high[:, self._feature]))
        flags = np.where(np.isnan(columns), np.nan, columns % _LABEL_COLUMNS == self._place)
        return np.where(self._is_label, flags, numbers)

    def errors(self, columns: Array, broken: Array) -> Reading:
        """By feature, the mean of log(1 + squared standard error) of predicting it.

        Broken features predict nothing, so that they do not make the others look broken too.
        """
        variance = self.state["covariance"].diagonal()
        used = np.flatnonzero((variance > 0) & ~np.isnan(columns).all(axis=0))
        deviations, features = np.sqrt(variance[used]), self._feature[used]
        correlation = self.state["covariance"][np.ix_(used, used)] / np.outer(deviations, deviations)
        correlation[np.diag_indices(len(used))] += _RIDGE
        standard = (columns[:, used] - self.state["mean"][used]) / deviations
        is_missing, standard = np.isnan(standard), np.nan_to_num(standard)

        good, bad = np.flatnonzero(~broken[features]), np.flatnonzero(broken[features])
        precision = np.linalg.inv(correlation[np.ix_(good, good)])
        weights = precision @ correlation[np.ix_(good, bad)]
        residuals = standard[:, bad] - standard[:, good] @ weights
        covariance = correlation[np.ix_(bad, bad)] - correlation[np.ix_(bad, good)] @ weights
        squares = np.full((len(columns), len(broken)), np.nan)
        _fill(squares, standard[:, good] @ precision, precision, features[good])
        _fill(squares, residuals, covariance, features[bad])
        squares[:, features] = np.where(is_missing, np.nan, squares[:, features])
        logs = np.log1p(squares)
        with warnings.catch_warnings(action="ignore"):  # of features that have no rows
            return mean_of(np.nanmean(logs, 0), np.isfinite(logs).sum(0), np.nanstd(logs, 0))

    def learn(self, columns: Array, broken: Array) -> None:
        """The features that are broken or absent keep their relation to the others."""
        mean, covariance, windows = self.state.values()
        is_good = ~broken[self._feature] & ~np.isnan(columns).all(axis=0)
        good, rest = np.flatnonzero(is_good), np.flatnonzero(~is_good & (windows > 0))
        if not len(good):
            return
        own, inner = columns[:, good], np.ix_(good, good)
        centre = np.nanmean(own, axis=0)
        centred = np.nan_to_num(own - centre)
        step = np.where(windows[good] > 0, centre - mean[good], 0)
        windows[good] += 1
        gain = 1 / np.minimum(windows[good], _MEMORY)
        fresh, kept = np.sqrt(gain), np.sqrt(1 - gain)
        scatter = centred.T @ centred / len(own) + np.outer(kept * step, kept * step)
        change = np.outer(fresh, fresh) * scatter + (np.outer(kept, kept) - 1) * covariance[inner]
        if len(rest):
            ridged = covariance[inner] + np.diag(_RIDGE * covariance.diagonal()[good] + 1e-300)
            slopes = np.linalg.solve(ridged, covariance[np.ix_(good, rest)]).T
            mean[rest] += slopes @ (gain * step)
            covariance[np.ix_(rest, rest)] += slopes @ change @ slopes.T
            covariance[np.ix_(rest, good)] += slopes @ change
            covariance[np.ix_(good, rest)] += (slopes @ change).T
        mean[good] += gain * (centre - mean[good])
        covariance[inner] += change

    def forget(self, features: Array) -> None:
        chosen = features[self._feature]
        for array in self.state.values():
            array[chosen] = array[..., chosen] = 0


def _fill(squares: Array, residuals: Array, covariance: Array, features: Array) -> None:
    """Each feature's Mahalanobis distance, over its own columns."""
    is_alone = np.bincount(features, minlength=1)[features] == 1
    squares[:, features[is_alone]] = (residuals**2 / covariance.diagonal())[:, is_alone]
    for feature in np.unique(features[~is_alone]):
        own = np.flatnonzero(features == feature)
        solved = residuals[:, own] @ np.linalg.inv(covariance[np.ix_(own, own)])
        squares[:, feature] = (residuals[:, own] * solved).sum(axis=1).clip(0)
