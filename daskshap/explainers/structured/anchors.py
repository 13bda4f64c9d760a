"""Values on the response or loss scale, by rescaling each background row's raw values.

Against background row z, a row's raw values are multiplied by the slope of the scale's chord from
f(z) to f(x). That slope is a smooth function of f(z), so its values at a few *anchors* give it
for every z. Each anchor is one reweighted background, and the cost stays rows + background.
"""

from collections.abc import Callable, Iterator

import numpy as np

from daskshap.arrays import Array

Curve = Callable[[Array], Array]

_TRIED = 1000
_FLAT = 25  # this far from zero, a sigmoid no longer bends
_ERROR = 1e-9  # of the slopes that the anchors stand for, relative to the largest


def chord(curve: Curve, a: Array, b: Array | float, least: float = 1e-5) -> Array:
    """The slope from a to b. Ends that nearly meet are moved apart, or rounding would swamp it."""
    middle = (a + b) / 2
    apart = least * np.maximum(1, np.abs(middle))
    near = np.abs(a - b) < apart
    high, low = np.where(near, middle + apart / 2, a), np.where(near, middle - apart / 2, b)
    return np.asarray((curve(high) - curve(low)) / (high - low))


def anchors(
    curves: list[Curve], margins: Array, weights: Array, shifted: bool
) -> Iterator[tuple[float, Array]]:
    """Each anchor, with the weights of the background rows in it.

    If rows are `shifted`, each adds an offset of its own to both ends of its chords.
    """
    from scipy.linalg import qr, solve_triangular

    distinct = np.unique(margins)
    tried = distinct[np.unique(np.linspace(0, len(distinct) - 1, _TRIED).astype(int))]
    probes = _probes(distinct[0], distinct[-1])[:, None]
    shifts: Array | float = 0.0
    if shifted:
        probes = np.tile(probes, (4, 1))
        reach = (-distinct[-1] - _FLAT, -distinct[0] + _FLAT)
        shifts = np.random.default_rng(0).uniform(*reach, probes.shape)

    def slopes(at: Array) -> Array:
        with np.errstate(all="ignore"):  # a far probe may overflow an exponential
            found = np.concatenate([chord(curve, probes + shifts, at + shifts) for curve in curves])
        return np.nan_to_num(found, posinf=0, neginf=0)

    sizes = np.abs(slopes(tried)).max(axis=1, keepdims=True)
    sizes = np.maximum(sizes, 1e-3 * np.median(sizes) or 1)
    # Pivoting takes, each time, the margin whose slopes the earlier ones explain worst.
    basis, triangle, order = qr(slopes(tried) / sizes, mode="economic", pivoting=True)
    count = max(1, int((np.abs(triangle.diagonal()) > _ERROR).sum()))
    if count == len(distinct) or not triangle[0, 0]:
        yield from (
            (margin, weights * (margins == margin)) for margin in np.unique(margins[weights > 0])
        )
        return
    parts = np.array_split(margins, len(margins) // _TRIED + 1)
    projected = np.hstack([basis[:, :count].T @ (slopes(part) / sizes) for part in parts])
    shares = solve_triangular(triangle[:count, :count], projected)
    yield from zip(tried[order[:count]], weights * shares, strict=True)


def _probes(low: float, high: float) -> Array:
    """Margins that a row might have: densely near the background's and zero, sparsely beyond."""
    away = np.geomspace(1e-3, 50, 60)
    return np.concatenate([np.linspace(low, high, 200), low - away, high + away, away, -away])
