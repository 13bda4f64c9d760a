"""Sums by segment of how two models' values differ, in one pass over the rows."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled

SUMS = OLD, NEW, CHANGE, ABS_OLD, ABS_NEW, ABS_CHANGE, FLIPS = range(7)
ABSENT = -1  # the place of a series that a model lacks, whose values count as zero


@compiled
def sum_changes(
    old: Array, new: Array, weights: Array, places: Array, segments: Array, count: int
) -> Array:
    """(series, count, sums) of each model's (own series, rows) values.

    `places` is (2, series): where the old and the new model have each series.
    `segments` is (ways to divide the rows, rows): each row's segment, below `count`.
    """
    sums = np.zeros((places.shape[1], count, 7))
    zeros = np.zeros(old.shape[1])
    for series in range(places.shape[1]):
        olds = zeros if places[0, series] == ABSENT else old[places[0, series]]
        news = zeros if places[1, series] == ABSENT else new[places[1, series]]
        for segment_of in segments:
            for row, segment in enumerate(segment_of):
                before = olds[row]
                after = news[row]
                weight, own = weights[row], sums[series, segment]
                own[OLD] += weight * before
                own[NEW] += weight * after
                own[CHANGE] += weight * (after - before)
                own[ABS_OLD] += weight * abs(before)
                own[ABS_NEW] += weight * abs(after)
                own[ABS_CHANGE] += weight * abs(after - before)
                own[FLIPS] += weight * (before * after < 0)
    return sums
