"""Sums that describe a column at any scale, whatever outliers or labels it holds."""

import math
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined

BUCKETS = 32
# A profile has these sums, then two tables that count the values by two hashes of them. Two labels
# may share a bucket in one table, but seldom in both.
KNOWN, INFINITE, ZEROS, NEGATIVES, LOGS, SQUARED_LOGS, _FIRST = range(7)
TABLES = slice(_FIRST, _FIRST + 2 * BUCKETS)
WIDTH = TABLES.stop
HUGE = 1e30  # from here on, a number is a stand-in for infinity, such as the largest float
NO_VALUE = np.iinfo(np.uint32).max


def _mixed(bits: Any) -> Any:
    word = (bits + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (word ^ word >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)


_mixed_one = inlined(_mixed)


def buckets(keys: Array) -> Array:
    """(2, keys): the places of float32 values among the buckets of both tables."""
    words = _mixed(np.ascontiguousarray(keys).view(np.uint32).astype(np.uint64))
    first, second = words >> np.uint64(59), words >> np.uint64(54) & np.uint64(31)
    return np.array([first, second + BUCKETS], np.int64)


@compiled
def tally(keys: Array, weights: Any, order: Array, starts: Array, profiles: Array) -> None:
    """Fill profiles from (features, rows) of float32. The rest is as for `histograms.measure`."""
    for feature in range(len(keys)):
        column, bits = keys[feature], keys[feature].view(np.uint32)
        for cell in range(len(profiles)):
            own = profiles[cell, feature]
            known = infinite = zeros = negatives = logs = squared_logs = 0.0
            for row in order[starts[cell] : starts[cell + 1]]:
                x, weight = column[row], 1.0 if weights is None else weights[row]
                if x != x:
                    continue
                word = _mixed_one(np.uint64(bits[row]))
                own[np.uint64(_FIRST) + (word >> np.uint64(59))] += weight
                own[np.uint64(_FIRST + BUCKETS) + (word >> np.uint64(54) & np.uint64(31))] += weight
                is_finite = abs(x) < HUGE
                size = np.float64(math.log(abs(x) if is_finite and x != 0 else np.float32(1)))
                known, infinite = known + weight, infinite + weight * (not is_finite)
                zeros, negatives = zeros + weight * (x == 0), negatives + weight * (x < 0)
                logs, squared_logs = logs + weight * size, squared_logs + weight * size * size
            own[KNOWN] = known
            own[INFINITE] = infinite
            own[ZEROS] = zeros
            own[NEGATIVES] = negatives
            own[LOGS], own[SQUARED_LOGS] = logs, squared_logs


@compiled
def least_hashes(keys: Array, windows: Array, least: Array) -> None:
    """Fill (windows, features, buckets). Two sets of values agree in as many as they overlap."""
    for feature in range(len(keys)):
        column, bits = keys[feature], keys[feature].view(np.uint32)
        for row in range(len(column)):
            if column[row] == column[row]:
                word = _mixed_one(np.uint64(bits[row]))
                at = windows[row], feature, np.int64(word >> np.uint64(59))
                least[at] = min(least[at], np.uint32(word >> np.uint64(22)))


@compiled
def pool(profiles: Array, source: Array, target: Array, pooled: Array) -> None:
    for at in range(len(source)):
        for feature in range(profiles.shape[1]):
            for place in range(WIDTH):
                pooled[target[at], feature, place] += profiles[source[at], feature, place]
