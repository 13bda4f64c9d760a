"""Moments and histograms that need no edges in advance, and merge exactly.

A histogram's bins are the narrowest that are a power of two wide, start at a multiple of that
width, and cover its values. So its grid follows from its extremes alone, and every bin of a part
lies inside one bin of the whole.
"""

import math
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined

BINS = 128
COUNT, MEAN, SQUARES, SIZE, LOW, HIGH = range(6)  # SQUARES about the mean; SIZE is Σ|x|
WASSERSTEIN, VARIATION, PSI, OUTSIDE = range(4)


def no_moments(*shape: int) -> Array:
    moments = np.zeros((*shape, 6))
    moments[..., LOW], moments[..., HIGH] = np.inf, -np.inf
    return moments


@inlined
def _grid(low: float, high: float) -> tuple[float, float]:
    """Where the first bin starts, in widths, and the width."""
    if not low <= high:
        return 0.0, 1.0
    least = max((high - low) / BINS, max(abs(low), abs(high)) * 2.0**-40, 1e-200)
    width = math.ldexp(0.5, math.frexp(least)[1])
    while np.floor(high / width) - np.floor(low / width) >= BINS:
        width *= 2
    return np.floor(low / width), width


@inlined
def _bin(x: float, first: float, per_width: float) -> int:
    return min(max(int(np.floor(x * per_width) - first), 0), BINS - 1)


@inlined
def _pour(moments: Array, counts: Array, low: float, high: float, into: Array) -> None:
    """Add counts to the histogram of a range that includes theirs."""
    first, width = _grid(moments[LOW], moments[HIGH])
    new_first, new_width = _grid(low, high)
    for at in range(BINS):
        into[_bin((first + at) * width, new_first, 1 / new_width)] += counts[at]


@compiled
def grids(low: Array, high: Array) -> tuple[Array, Array]:
    first, width = np.empty(len(low)), np.empty(len(low))
    for at in range(len(low)):
        first[at], width[at] = _grid(low[at], high[at])
    return first, width


@compiled
def measure(values: Array, weights: Any, order: Array, starts: Array, moments: Array) -> None:
    """Fill (cells, series) moments from (series, rows) values, leaving out NaN.

    A cell's rows are those of `order` from its start to the next. `weights` may be None.
    """
    for series in range(len(values)):
        column = values[series]
        for cell in range(len(moments)):
            rows = order[starts[cell] : starts[cell + 1]]
            count, total, size, squares, low, high = 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf
            for row in rows:
                x, weight = column[row], 1.0 if weights is None else weights[row]
                if x == x:
                    count, total, size = count + weight, total + weight * x, size + weight * abs(x)
                    low, high = min(low, x), max(high, x)
            mean = total / count if count else 0.0
            for row in rows:
                x, weight = column[row], 1.0 if weights is None else weights[row]
                if x == x:
                    squares += weight * (x - mean) ** 2
            own = moments[cell, series]
            own[COUNT], own[MEAN], own[SQUARES] = count, mean, squares
            own[SIZE], own[LOW], own[HIGH] = size, low, high


@compiled
def tally(
    values: Array, weights: Any, order: Array, starts: Array, moments: Array, counts: Array
) -> None:
    """Fill the histograms of the same, once they are measured."""
    for series in range(len(values)):
        column = values[series]
        for cell in range(len(moments)):
            if starts[cell] < starts[cell + 1]:
                first, width = _grid(moments[cell, series, LOW], moments[cell, series, HIGH])
                own, per_width = counts[cell, series], 1 / width
                for row in order[starts[cell] : starts[cell + 1]]:
                    if column[row] == column[row]:
                        at = np.uint64(_bin(column[row], first, per_width))
                        own[at] += 1 if weights is None else weights[row]


@compiled
def add_products(values: Array, factors: Array, order: Array, starts: Array, sums: Array) -> None:
    """Add each row's values, times its factor, to (cells, series) sums."""
    for series in range(len(values)):
        column = values[series]
        for cell in range(len(sums)):
            total = 0.0
            for row in order[starts[cell] : starts[cell + 1]]:
                total += column[row] * factors[row]
            sums[cell, series] += total


@compiled
def bin_numbers(values: Array, low: Array, high: Array) -> Array:
    """Of (series, rows) values, in each series' range. NaN has the bin after the last."""
    bins = np.empty(values.shape, np.uint8)
    for series in range(len(values)):
        first, width = _grid(low[series], high[series])
        for row in range(values.shape[1]):
            x = values[series, row]
            bins[series, row] = _bin(x, first, 1 / width) if x == x else BINS
    return bins


@compiled
def add_by_bin(bins: Array, terms: Array, sums: Array) -> None:
    """`terms` is (series, rows), or one line for all series."""
    for series in range(len(bins)):
        own = terms[series % len(terms)]
        for row in range(bins.shape[1]):
            sums[series, bins[series, row]] += own[row]


@compiled
def pool_moments(moments: Array, source: Array, target: Array, pooled: Array) -> None:
    for at in range(len(source)):
        for series in range(moments.shape[1]):
            part, whole = moments[source[at], series], pooled[target[at], series]
            if part[COUNT]:
                gap, share = part[MEAN] - whole[MEAN], part[COUNT] / (whole[COUNT] + part[COUNT])
                whole[SQUARES] += part[SQUARES] + gap * gap * whole[COUNT] * share
                whole[MEAN] += gap * share
                whole[COUNT] += part[COUNT]
                whole[SIZE] += part[SIZE]
            whole[LOW], whole[HIGH] = min(whole[LOW], part[LOW]), max(whole[HIGH], part[HIGH])


@compiled
def pool_counts(
    moments: Array, counts: Array, source: Array, target: Array, pooled: Array, into: Array
) -> None:
    """`pooled` must already hold the moments of every part."""
    for at in range(len(source)):
        part, whole = source[at], target[at]
        for series in range(moments.shape[1]):
            low, high = pooled[whole, series, LOW], pooled[whole, series, HIGH]
            _pour(moments[part, series], counts[part, series], low, high, into[whole, series])


@compiled
def compare(moments: Array, counts: Array, past_moments: Array, past_counts: Array) -> Array:
    """(cells, series, measures) between each cell and its past, or one past for all."""
    measures = np.full((*moments.shape[:2], 4), np.nan)
    shares, deciles = np.empty((2, BINS)), np.empty((2, 10))
    for cell in range(len(moments)):
        other = cell % len(past_moments)
        for series in range(moments.shape[1]):
            now, past = moments[cell, series], past_moments[other, series]
            if now[COUNT] and past[COUNT]:
                low, high = min(now[LOW], past[LOW]), max(now[HIGH], past[HIGH])
                shares[:], deciles[:] = 0, 0
                _pour(now, counts[cell, series], low, high, shares[0])
                _pour(past, past_counts[other, series], low, high, shares[1])
                _measure(now, past, shares, deciles, measures[cell, series])
    return measures


@inlined
def _measure(now: Array, past: Array, counts: Array, deciles: Array, into: Array) -> None:
    first, width = _grid(min(now[LOW], past[LOW]), max(now[HIGH], past[HIGH]))
    lowest, highest = _bin(past[LOW], first, 1 / width), _bin(past[HIGH], first, 1 / width)
    ahead = below = moved = variation = outside = psi = 0.0
    decile = 0
    for at in range(BINS):
        share, past_share = counts[0, at] / now[COUNT], counts[1, at] / past[COUNT]
        if past_share or at > highest:  # a gap in the past stays with the decile before it
            decile = min(int(10 * (below + past_share / 2)), 9)
        deciles[0, decile] += share
        deciles[1, decile] += past_share
        below += past_share
        ahead += share - past_share
        moved += abs(ahead) * width
        variation += abs(share - past_share) / 2
        outside += share if at < lowest or at > highest else 0.0
    for decile in range(10):
        share, past_share = max(deciles[0, decile], 1e-4), max(deciles[1, decile], 1e-4)
        psi += (share - past_share) * math.log(share / past_share)
    # Bins hide a move within one of them, but the exact means and extremes bound it.
    into[WASSERSTEIN] = max(moved, abs(now[MEAN] - past[MEAN]))
    apart = now[LOW] > past[HIGH] or now[HIGH] < past[LOW]
    into[OUTSIDE] = 1.0 if apart else outside
    into[VARIATION], into[PSI] = variation, psi
