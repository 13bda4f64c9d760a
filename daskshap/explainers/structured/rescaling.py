"""Values on the response or loss scale, by rescaling each background row's raw values.

Against background row z, a row's raw values are multiplied by the slope of the scale's chord from
f(z) to f(x). That slope is a smooth function of f(z), so a polynomial through a few *anchors* gives
it for every z. Each anchor is one reweighted background, and the cost stays rows + background.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from daskshap.arrays import Array

Curve = Callable[[Array], Array]

_ANCHORS = (2, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128)
_ERROR = 2e-10  # of the interpolated slopes, relative to the largest


def chord(curve: Curve, a: Array, b: Array | float, least: float = 1e-5) -> Array:
    """The slope from a to b. Ends that nearly meet are moved apart, or rounding would swamp it."""
    middle = (a + b) / 2
    apart = least * np.maximum(1, np.abs(middle))
    near = np.abs(a - b) < apart
    high, low = np.where(near, middle + apart / 2, a), np.where(near, middle - apart / 2, b)
    return np.asarray((curve(high) - curve(low)) / (high - low))


def anchors(curves: list[Curve], margins: Array, weights: Array) -> Iterator[tuple[float, Array, Array]]:
    """Each anchor, with the background rows that count toward it and their weights."""
    from scipy.interpolate import BarycentricInterpolator

    distinct = np.unique(margins)
    low, high = distinct[0], distinct[-1]
    tried = distinct[np.unique(np.linspace(0, len(distinct) - 1, 2000).astype(int))]
    probes = np.linspace(low, high, 12)[:, None] + (high - low) / np.e**5

    def slopes(at: Array) -> Array:
        return np.concatenate([chord(curve, probes, at) for curve in curves]).T

    for count in (each for each in _ANCHORS if each < len(distinct)):
        points = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, count)) ** 2  # Chebyshev's
        basis = BarycentricInterpolator(points, np.eye(count), wi=_chebyshev_weights(count))
        if np.abs(basis(tried) @ slopes(points) - slopes(tried)).max() <= _ERROR * np.abs(slopes(tried)).max():
            for point, share in zip(points, basis(margins).T, strict=True):
                yield point, np.arange(len(margins)), weights * share
            return
    for margin in distinct:  # few rows, or a scale with a corner
        rows = np.flatnonzero(margins == margin)
        yield margin, rows, weights[rows]


def _chebyshev_weights(count: int) -> Array:
    weights = (-1.0) ** np.arange(count)
    weights[[0, -1]] /= 2
    return weights
