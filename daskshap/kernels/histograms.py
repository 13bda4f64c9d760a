"""Moments and histograms that need no edges in advance, and merge exactly.

A histogram's bins are the narrowest that are a power of two wide, start at a multiple of that
width, and cover its values. So its grid follows from its extremes alone, and every bin of a part
lies inside one bin of the whole.
"""

import math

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
def tally(values: Array, cells: Array, moments: Array, counts: Array) -> None:
    """Fill (cells, series) summaries from (series, rows) values, leaving out NaN.

    `cells` is (groupings, rows): a row counts in one cell of each grouping.
    """
    first, per_width = np.empty(len(moments)), np.empty(len(moments))
    for series in range(len(values)):
        own, column = moments[:, series], values[series]
        for grouping in cells:
            for row in range(len(column)):
                x, cell = column[row], grouping[row]
                if x == x:
                    own[cell, COUNT] += 1
                    own[cell, MEAN] += x
                    own[cell, SIZE] += abs(x)
                    own[cell, LOW] = min(own[cell, LOW], x)
                    own[cell, HIGH] = max(own[cell, HIGH], x)
        for cell in range(len(own)):
            own[cell, MEAN] /= max(own[cell, COUNT], 1)
            first[cell], width = _grid(own[cell, LOW], own[cell, HIGH])
            per_width[cell] = 1 / width
        for grouping in cells:
            for row in range(len(column)):
                x, cell = column[row], grouping[row]
                if x == x:
                    own[cell, SQUARES] += (x - own[cell, MEAN]) ** 2
                    counts[cell, series, _bin(x, first[cell], per_width[cell])] += 1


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
