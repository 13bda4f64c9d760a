"""Read a window's statistics from its summaries."""

from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import profiles
from daskshap.kernels.profiles import BUCKETS, NO_VALUE
from daskshap.monitoring.series import STATISTICS, Series
from daskshap.monitoring.windows import Window
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.layout import Layout
from daskshap.reducers.tallies import Tallies

FEW_ROWS = 3  # added to a count before its logarithm, so that 1 and 0 rows are alike
_LEAST_VALUES = 5  # fewer have no spread to speak of
_REPLAYED = 7  # windows back, in which stale values are looked for


class Reading(NamedTuple):
    """Each series is a mean over some rows. Its value is NaN where it has none."""

    value: Array
    rows: Array
    spread: Array  # the rows' standard deviation


def read(series: Series, window: Window) -> Reading:
    """The relations are left unknown."""
    reading = np.full((3, *series.shape), np.nan)
    features = {"numbers": series.is_number, "labels": ~series.is_number}
    with np.errstate(divide="ignore", invalid="ignore"):
        found = _of_table(window.rows) | _of_inputs(series.layout, window.tallies)
        found |= _of_glimpse(window.glimpses, window.start)
    for name in found.keys() & series.columns.keys():
        parts = np.empty((3, *found[name].value.shape))
        parts[0], parts[1], parts[2] = found[name]
        parts = parts[:, :, features.get(STATISTICS[name].of, slice(None))]
        reading[:, : parts.shape[1], series.columns[name]] = parts.reshape(*parts.shape[:2], -1)
    return Reading(*reading.reshape(3, -1))


def _of_table(rows: Array) -> dict[str, Reading]:
    rows, once, exact = rows[:, None], np.array(1), np.array(0)
    is_counted = (rows > 0) | (np.arange(len(rows)) == 0)[:, None]
    sizes = np.where(is_counted, np.log(rows + FEW_ROWS), np.nan)
    return {
        "rows": Reading(sizes, once, np.sqrt(rows) / (rows + FEW_ROWS)),
        "missing": Reading(angle(1.0 * (rows[:1] == 0)), once, exact),
        "segment": Reading(angle(1 - rows.clip(max=1) / min(rows[0, 0], 1)), once, exact),
    }


def _of_inputs(layout: Layout, tallies: Tallies) -> dict[str, Reading]:
    sums, binned = np.moveaxis(tallies.profiles, -1, 0), tallies.distributions[:, layout.inputs]
    known, counts = sums[profiles.KNOWN], tallies.profiles[..., profiles.TABLES]
    sized = known - sums[profiles.INFINITE] - sums[profiles.ZEROS]
    scale = sums[profiles.LOGS] / sized
    scale_spread = np.sqrt((sums[profiles.SQUARED_LOGS] / sized - scale**2).clip(0))
    # The root of the chance that two rows agree is about the commonest value's share, and unlike
    # that share it does not grow as the rows get fewer.
    agreeing = (counts * (counts - 1)).sum(axis=-1) / (2 * known * (known - 1))
    peak = np.sqrt(((agreeing - 1 / BUCKETS) / (1 - 1 / BUCKETS)).clip(0))
    return {
        "nulls": _share(tallies.nulls(layout), tallies.seen),
        "infinite": _share(sums[profiles.INFINITE], known),
        "unseen": _share(tallies.unseen, tallies.seen),
        "peak": _share(peak * known, known),
        "scale": mean_of(scale, sized, scale_spread),
        "zeros": _share(sums[profiles.ZEROS], known),
        "negatives": _share(sums[profiles.NEGATIVES], known),
        "mean": mean_of(binned.mean, binned.count, binned.std),
        "labels": _share(counts, known[..., None]),
    }


def _of_glimpse(glimpses: Glimpses, start: int) -> dict[str, Reading]:
    copies, at = glimpses.copies[glimpses.rows_of(start)], int(glimpses.windows.searchsorted(start))
    if not len(copies):
        return {}
    found = {"duplicates": _share(np.array([[(copies > 1).sum()]]), np.array(len(copies)))}
    if at > 2:  # with fewer to compare with, it would rise by itself
        own, earlier = glimpses.sketches[at], glimpses.sketches[max(0, at - _REPLAYED) : at]
        is_used = own != NO_VALUE
        repeated = ((earlier == own) & is_used).sum(axis=-1).max(axis=0)
        found["stale"] = _share(repeated[None], is_used.sum(axis=-1))
    return found


def mean_of(value: Array, rows: Array, spread: Array) -> Reading:
    return Reading(np.where(rows >= _LEAST_VALUES, value, np.nan), rows, spread)


def _share(count: Array, rows: Array) -> Reading:
    return Reading(angle(count / rows), rows, np.array(0.5))


def angle(share: Array) -> Array:
    return np.asarray(np.arcsin(np.sqrt(np.minimum(np.maximum(share, 0), 1))))
