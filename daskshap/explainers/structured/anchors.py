"""Values on the response or loss scale, by rescaling each background row's raw values.

Against background row z, a row's raw values are multiplied by the slope of the scale's chord from
f(z) to f(x). That slope is a smooth function of f(z), so its values at a few *anchors* give it
for every z. Each anchor is one reweighted background, and the cost stays rows + background.
A curve with corners, such as an isotonic one, allows no such saving: every margin is an anchor.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array, slices

Curve = Callable[[Array], Array]

_TRIED = 1000
_FLAT = 25  # this far from zero, a sigmoid no longer bends
_ERROR = 1e-9  # of the slopes that the anchors stand for, relative to the largest


class Level(NamedTuple):
    """One curve on the way from a margin to the output. The slopes of all levels multiply."""

    curves: list[Curve]  # one for each label, if it is a loss
    margins: Array  # that the background's rows bring to it
    smooth: bool = True
    shifted: bool = False  # whether each row adds an offset of its own to both ends of its chords


class Anchor(NamedTuple):
    margins: Array  # one for each level
    rows: Array  # of the background
    weights: Array


def chord(
    curve: Curve, a: Array, b: Array | float, least: float = 1e-5, span: float | None = None
) -> Array:
    """The slope from a to b. Ends that nearly meet are moved apart, or rounding would swamp it."""
    middle = (a + b) / 2
    size = np.maximum(1, np.abs(middle))
    near, reach = np.abs(a - b) < least * size, (span or least) * size / 2
    high, low = np.where(near, middle + reach, a), np.where(near, middle - reach, b)
    return np.asarray((curve(high) - curve(low)) / (high - low))


def anchors(levels: list[Level], weights: Array) -> Iterator[Anchor]:
    margins = np.array([level.margins for level in levels])
    distinct, which = np.unique(margins, axis=1, return_inverse=True)
    alone = np.ones(distinct.shape[1], bool)
    if all(level.smooth for level in levels):
        chosen, shares, alone = _stand_ins(levels, distinct)
        for at, share in zip(chosen, shares, strict=True):
            mixed = weights * share[which] * ~alone[which]
            rows = np.flatnonzero(mixed)
            yield from [Anchor(distinct[:, at], rows, mixed[rows])] if len(rows) else ()
    for at in np.unique(which[alone[which] & (weights != 0)]):
        rows = np.flatnonzero((which == at) & (weights != 0))
        yield Anchor(distinct[:, at], rows, weights[rows])


def _stand_ins(levels: list[Level], margins: Array) -> tuple[Array, Array, Array]:
    """A few margins, their shares in the slopes to all, and which they stand in for badly."""
    from scipy.linalg import qr, solve_triangular

    count, slopes = margins.shape[1], _slopes_of_trial_rows(levels)
    tried = np.unique(np.linspace(0, count - 1, _TRIED).astype(int))
    sizes = np.abs(slopes(margins[:, tried])).max(axis=1, keepdims=True)
    sizes = np.maximum(sizes, 1e-3 * np.median(sizes) or 1)
    # Pivoting takes, each time, the margin whose slopes the earlier ones explain worst.
    basis, triangle, order = qr(slopes(margins[:, tried]) / sizes, mode="economic", pivoting=True)
    rank = max(1, int((np.abs(triangle.diagonal()) > _ERROR).sum()))
    if rank == count or not triangle[0, 0]:
        return tried[:0], np.empty((0, count)), np.ones(count, bool)
    shares, badly = np.empty((rank, count)), np.empty(count, bool)
    for some in slices(count, _TRIED):
        wanted = slopes(margins[:, some]) / sizes
        projected = basis[:, :rank].T @ wanted
        shares[:, some] = solve_triangular(triangle[:rank, :rank], projected)
        badly[some] = np.abs(basis[:, :rank] @ projected - wanted).max(axis=0) > 10 * _ERROR
    return tried[order[:rank]], shares, badly


def _slopes_of_trial_rows(levels: list[Level]) -> Callable[[Array], Array]:
    """A function from (levels, n) margins to (trial rows, n) products of slopes."""
    random = np.random.default_rng(0)
    trials: list[tuple[Array, Array]] = []
    repeats = 4 if len(levels) > 1 or levels[0].shifted else 1
    for level in levels:
        low, high = level.margins.min(), level.margins.max()
        probes = np.tile(_probes(low, high)[:, None], (repeats, 1))
        shifts = random.uniform(-high - _FLAT, -low + _FLAT, probes.shape) * level.shifted
        trials.append((random.permutation(probes) if trials else probes, shifts))

    def slopes(margins: Array) -> Array:
        product = np.ones(1)
        with np.errstate(all="ignore"):  # a far probe may overflow an exponential
            for level, (probes, shifts), at in zip(levels, trials, margins, strict=True):
                own = [chord(curve, probes + shifts, at + shifts) for curve in level.curves]
                product = product * own
        return np.nan_to_num(np.concatenate(product), posinf=0, neginf=0)

    return slopes


def _probes(low: float, high: float) -> Array:
    """Margins that a row might have: densely near the background's and zero, sparsely beyond."""
    away = np.geomspace(1e-3, 50, 60)
    return np.concatenate([np.linspace(low, high, 200), low - away, high + away, away, -away])
