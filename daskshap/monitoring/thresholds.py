"""How large a signal may be in an ordinary window.

Rows of one day move together, so the noise that matters is that between the reference's windows,
not between its rows.
"""

from __future__ import annotations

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
_FLOORS = {"attribution": 1, "distance": 4, "peak": 4, "nulls": 1, "unseen": 0.5, "outside": 1}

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
    count = len(ordinary["attribution"])
    if count < LEAST_WINDOWS:
        return {
            name: np.full(past.shape[1], max(FIXED[name], floors[name]))
            for name, past in ordinary.items()
        }
    # Distances are much like χ² variables, whose cube roots are close to normal.
    roots = {name: np.cbrt(past) for name, past in ordinary.items()}
    tests = segments * max(1, sum(int(past.any(axis=0).sum()) for past in ordinary.values()))
    reach = stdtrit(count - 1, 1 - settings.false_alarm_rate / tests) * np.sqrt(1 + 1 / count)
    return {
        name: np.maximum((root.mean(axis=0) + reach * root.std(axis=0, ddof=1)) ** 3, floors[name])
        for name, root in roots.items()
    }
