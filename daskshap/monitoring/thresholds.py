"""How large a signal may be in an ordinary window.

Rows of one day move together, so the noise that matters is that between the reference's windows,
not between its rows.
"""

import numpy as np
from scipy.special import stdtrit

from daskshap.arrays import Array
from daskshap.job import DriftSection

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


def thresholds(ordinary: Signals, segments: int, settings: DriftSection) -> Signals:
    """From the signals of ordinary windows, a prediction bound for each in a new window."""
    floors = {name: max(factor * settings.min_effect, 1e-9) for name, factor in _FLOORS.items()}
    largest = {name: past.max(axis=0, initial=0) for name, past in ordinary.items()}
    count = len(ordinary["attribution"])
    if count < LEAST_WINDOWS:
        return {
            name: np.maximum(max(FIXED[name], floors[name]), 2.5 * largest[name]) for name in FIXED
        }
    # A signal that stays far below its floor cannot alert by chance, and so takes no share.
    tests = segments * max(1, sum(int((largest[name] > floors[name] / 8).sum()) for name in floors))
    quantile = stdtrit(count - 1 + _BORROWED, 1 - settings.false_alarm_rate / tests)
    reach = quantile * np.sqrt(1 + 1 / count)
    limits = {
        name: np.maximum(_bound(past, reach), floors[name]) for name, past in ordinary.items()
    }
    for name in COUNTED:  # shares of rows: a bound near 1 would miss even a column that is all bad
        limits[name] = np.minimum(limits[name], np.maximum(0.9, 1.1 * largest[name]))
    # Where rows move in lumps, such as a day's weather, one odd lump is still ordinary.
    for name in ("nulls", "outside"):
        limits[name] = np.maximum(limits[name], ordinary["distance"].mean(axis=0).clip(0, 0.5))
    return limits


def _bound(past: Array, reach: float) -> Array:
    """Student's bound on a root of the signal: nearly its logarithm, but one that allows zeros."""
    roots = past**_POWER
    mean, variance, freedom = roots.mean(axis=0), roots.var(axis=0, ddof=1), len(past) - 1
    # A dozen windows tell a variance poorly, so each feature leans on what is usual among them.
    usual = np.median(variance[mean > 0] / mean[mean > 0] ** 2) if mean.any() else 0
    variance = (freedom * variance + _BORROWED * usual * mean**2) / (freedom + _BORROWED)
    return np.asarray((mean + reach * np.sqrt(variance)) ** (1 / _POWER))
