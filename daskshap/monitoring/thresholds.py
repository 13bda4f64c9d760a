"""How large a signal may be in an ordinary window.

Rows of one day move together, so the noise that matters is that between the reference's windows,
not between its rows.
"""

from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from daskshap.arrays import Array
from daskshap.config.sections import DriftSection

LEAST_WINDOWS = 6
LEAST_ROWS = 30
FIXED_ROWS = 1000  # the window size that the fixed thresholds are meant for
FIXED = {
    "attribution": 0.15,
    "distance": 0.5,
    "peak": 0.3,
    "nulls": 0.1,
    "unseen": 0.05,
    "outside": 0.05,
}
# Signals that a part of a window cannot show more of than the whole.
COUNTED = ("nulls", "unseen", "outside")
_FLOORS = {"attribution": 2.5, "distance": 4, "peak": 4, "nulls": 1, "unseen": 0.5, "outside": 1}
_LUMPY = 0.25  # an ordinary window's distance
_REPEATED_SHARE = 0.1  # of the false alarms, for small shifts that last
_POWER = 0.1
_BORROWED = 8  # degrees of freedom

Signals = dict[str, Array]


def discounted(signals: Signals, share: Array, complete: Array) -> Signals:
    """Signals as if each window had the usual size, of which it has `share`.

    Noise grows as the root of the shortfall. An incomplete window is no fair sample, since it may
    hold only mornings, so it shows just the bad rows that it has already.
    """
    share, complete = share.clip(0, 1)[:, None], complete[:, None]
    return {
        name: signal * np.where(complete, np.sqrt(share), share * (name in COUNTED))
        for name, signal in signals.items()
    }


def usual_size(sizes: Array) -> float:
    """Of the ordinary windows."""
    usual = float(np.median(sizes)) if len(sizes) else 0.0
    return usual if len(sizes) >= LEAST_WINDOWS else max(usual, FIXED_ROWS)


def at_usual_size(signals: Signals, rows: Array, sizes: Array) -> Signals:
    """For whole windows with these rows, among ordinary ones of these sizes."""
    usual = np.median(sizes) if len(sizes) else 1
    return discounted(signals, rows / usual, np.ones(len(rows), bool))


def thresholds(
    ordinary: Signals, segments: int, settings: DriftSection, repeated: bool = False
) -> Signals:
    """From the signals of ordinary windows, a prediction bound for each in a new window.

    A signal is NaN in the windows that are not ordinary for its feature. A `repeated` one, which
    must pass in two windows running, has a lower bound.
    """
    floors = {name: max(factor * settings.min_effect, 1e-9) for name, factor in _FLOORS.items()}
    largest = {name: np.fmax.reduce(past, axis=0, initial=0) for name, past in ordinary.items()}
    # A signal that stays far below its floor cannot alert by chance, and so takes no share.
    tests = segments * max(1, sum(int((largest[name] > floors[name] / 8).sum()) for name in floors))
    lumps = _mean(ordinary["distance"]).clip(0, 0.5)
    chance = settings.false_alarm_rate / tests
    chance = float(np.sqrt(_REPEATED_SHARE * chance)) if repeated else chance
    limits = {}
    for name, past in ordinary.items():
        limit = _bound(past, chance)
        if name in COUNTED:  # shares of rows: a bound near 1 would miss a column that is all bad
            limit = np.minimum(limit, np.maximum(0.9, 1.1 * largest[name]))
        if name in ("nulls", "outside"):  # where rows move in lumps, one odd lump is still ordinary
            limit = np.maximum(limit, lumps)
        fixed = np.maximum(FIXED[name], 2.5 * largest[name])
        limits[name] = np.where(_count(past) < LEAST_WINDOWS, fixed, limit).clip(floors[name])
    return limits


def is_lumpy(ordinary: Signals) -> Array:
    """For each feature, whether a window's rows move together, as under one day's weather."""
    return np.asarray(_mean(ordinary["distance"]) > _LUMPY)


def _bound(past: Array, chance: float) -> Array:
    """Student's bound on a root of the signal: nearly its logarithm, but one that allows zeros."""
    roots, count = past**_POWER, _count(past).clip(2)
    mean, freedom = _mean(roots), count - 1
    variance = np.nansum((roots - mean) ** 2, axis=0) / freedom
    # A dozen windows tell a variance poorly, so each feature leans on what is usual among them.
    usual = np.median(variance[mean > 0] / mean[mean > 0] ** 2) if mean.any() else 0
    variance = (freedom * variance + _BORROWED * usual * mean**2) / (freedom + _BORROWED)
    reach = _quantiles(int(count.max(initial=2)), chance)[count] * np.sqrt(1 + 1 / count)
    return np.asarray((mean + reach * np.sqrt(variance)) ** (1 / _POWER))


@lru_cache(256)
def _quantiles(most: int, chance: float) -> Array:
    """By the number of windows."""
    return np.asarray(stdtrit(np.arange(most + 1) - 1 + _BORROWED, 1 - chance))


def _count(past: Array) -> Array:
    return np.asarray((past == past).sum(axis=0))


def _mean(past: Array) -> Array:
    return np.asarray(np.nansum(past, axis=0) / _count(past).clip(1))
