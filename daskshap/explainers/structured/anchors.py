"""Values on the response or loss scale, by rescaling each background row's raw values.

Against background row z, a row's raw values are multiplied by the slope of the scale's chord from
f(z) to f(x). That slope is a smooth function of f(z), so its values at a few *anchors* give it
for every z. Each anchor is one reweighted background, and the cost stays rows + background.
A curve with corners, such as an isotonic one, allows no such saving: every margin is an anchor.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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


class Anchors(NamedTuple):
    margins: Array  # (anchors, levels)
    weights: Any  # sparse (anchors, background rows): one reweighted background each
    # The first anchors stand in for many rows. Their backgrounds are mixed so that each counts for
    # far less than the one before, and this turns the anchors' slopes into the shares of those.
    mixing: Array

    def shares(self, slopes: Array) -> Array:
        """Of each background, from the (rows, anchors) slopes."""
        mixed = len(self.mixing)
        return np.hstack([slopes[:, :mixed] @ self.mixing, slopes[:, mixed:]])


def chord(
    curve: Curve, a: Array, b: Array | float, least: float = 1e-5, span: float | None = None
) -> Array:
    """The slope from a to b. Ends that nearly meet are moved apart, or rounding would swamp it."""
    middle = (a + b) / 2
    size = np.maximum(1, np.abs(middle))
    near, reach = np.abs(a - b) < least * size, (span or least) * size / 2
    high, low = np.where(near, middle + reach, a), np.where(near, middle - reach, b)
    return np.asarray((curve(high) - curve(low)) / (high - low))


def anchors(levels: list[Level], weights: Array) -> Anchors:
    margins = np.array([level.margins for level in levels])
    distinct, which = np.unique(margins, axis=1, return_inverse=True)
    chosen, shares, mixing, alone = _no_stand_ins(distinct.shape[1])
    if all(level.smooth for level in levels):
        chosen, shares, mixing, alone = _stand_ins(levels, distinct)
    apart = np.flatnonzero(alone[which] & (weights != 0))
    singles, number = np.unique(which[apart], return_inverse=True)
    together = sparse.csr_array(weights * shares[:, which] * ~alone[which])
    each = sparse.csr_array((weights[apart], (number, apart)), (len(singles), len(weights)))
    return Anchors(
        distinct[:, [*chosen, *singles]].T, sparse.vstack([together, each]).tocsr(), mixing
    )


def _no_stand_ins(count: int) -> tuple[Array, Array, Array, Array]:
    return np.empty(0, int), np.empty((0, count)), np.empty((0, 0)), np.ones(count, bool)


def _stand_ins(levels: list[Level], margins: Array) -> tuple[Array, Array, Array, Array]:
    """A few margins, their mixes' shares in all slopes, the mixing, and where they serve badly."""
    from scipy.linalg import qr, solve_triangular

    count, slopes = margins.shape[1], _slopes_of_trial_rows(levels)
    tried = np.unique(np.linspace(0, count - 1, _TRIED).astype(int))
    sizes = np.abs(slopes(margins[:, tried])).max(axis=1, keepdims=True)
    sizes = np.maximum(sizes, 1e-3 * np.median(sizes) or 1)
    # Pivoting takes, each time, the margin whose slopes the earlier ones explain worst.
    basis, triangle, order = qr(slopes(margins[:, tried]) / sizes, mode="economic", pivoting=True)
    rank = max(1, int((np.abs(triangle.diagonal()) > _ERROR).sum()))
    if rank == count or not triangle[0, 0]:
        return _no_stand_ins(count)
    shares, badly = np.empty((rank, count)), np.empty(count, bool)
    for some in slices(count, _TRIED):
        wanted = slopes(margins[:, some]) / sizes
        shares[:, some] = basis[:, :rank].T @ wanted
        badly[some] = np.abs(basis[:, :rank] @ shares[:, some] - wanted).max(axis=0) > 10 * _ERROR
    if badly.all():
        return _no_stand_ins(count)
    mixing = solve_triangular(triangle[:rank, :rank], np.eye(rank))
    return tried[order[:rank]], shares, mixing, badly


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
