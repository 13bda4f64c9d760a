"""A table's windows in order of time, the empty ones included."""

from functools import cached_property

import numpy as np
import pandas as pd

from daskshap import times
from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.quality.coverage import Coverage
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions

_PERIODS = {("hour", "day"): 24, ("hour", "week"): 168, ("day", "week"): 7}  # in windows
_STRAY = 0.01  # of the usual rows: such a window before all others, or in the future, is a typo
_LONGEST_GAP = 1000  # windows; the rest of a longer one says nothing new
_SHORT = 0.1  # of a window: if its rows stop this much earlier than usual, it is incomplete
_JUST_BEGUN = 0.001
_WELL_LABELLED = 0.8  # of the usual share


class Calendar:
    """Windows are named by their starts. Those after `now` are not missing."""

    def __init__(self, versions: Versions, now: int) -> None:
        self.summary, self.layout = versions.whole, versions.whole.layout
        unlabelled = pd.Series(versions.unlabelled or {}, dtype=np.int64)
        rows = versions.rows.sum(axis=1).add(unlabelled, fill_value=0)
        if self.layout.window:
            rows = rows.drop(index=times.NO_TIME, errors="ignore")
            rows = rows.reindex(_without_gaps(rows, self.layout, now), fill_value=0)
        self.rows = rows
        self.starts = rows.index.to_numpy(np.int64)
        self.coverage, self.thin = Coverage(versions), thin_windows(versions)
        self.complete = complete_windows(self.summary)

    @cached_property
    def newest(self) -> int:
        """The time of the newest row, or the end of its window if that row has no label yet."""
        latest = int(self.rows.index[self.rows > 0][-1])
        cells = self.summary.windowed()
        own = self.summary.tallies.distributions[cells[self.summary.windows[cells] == latest], -1]
        if len(own.high) and latest not in self.thin:
            return int(own.high[0])
        return int(ends_of(np.array([latest]), self.layout)[0]) - 1

    def progress(self, period: int) -> float:
        """The share of its rows that the last window should have by now, by an earlier one."""
        last, cells = self.starts[-1], self.summary.windowed()
        models = [x for x in self.starts[-1 - period :] if x != last and x in self.complete]
        if last in self.thin:  # the times of its unlabelled rows are not known
            return _JUST_BEGUN
        if last in self.complete or not models:
            return 1.0
        cell = cells[self.summary.windows[cells] == models[0]][0]
        own = self.summary.tallies.distributions[cell, -1]
        so_far = own.counts[own.edges()[1:] - models[0] <= self.newest - last].sum()
        return float(max(so_far, 1) / own.count.clip(1))


def periods_of(season: str, layout: Layout) -> list[int]:
    """The lengths of the seasons that are tried, in windows. The first stands for none."""
    if season in ("day", "week") and (layout.window, season) not in _PERIODS:
        shorter = "'hour'" if season == "day" else "'day' or 'hour'"
        raise InputError(f"drift.season = {season!r} needs reduce.window = {shorter}.")
    possible = {name: length for (at, name), length in _PERIODS.items() if at == layout.window}
    return [1, *(length for name, length in possible.items() if season in ("auto", name))]


def phases_of(starts: Array, layout: Layout, periods: list[int]) -> Array:
    """(windows, periods)"""
    if periods == [1]:
        return np.zeros((len(starts), 1), int)
    clocks = times.stamps(starts, layout.timezone)
    in_week = (
        24 * clocks.day_of_week + clocks.hour if layout.window == "hour" else clocks.day_of_week
    )
    return np.asarray(in_week)[:, None] % np.array(periods)


def days_of(instants: Array, layout: Layout) -> Array:
    clocks = times.stamps(instants.clip(0) if not layout.window else instants, layout.timezone)
    return np.asarray(clocks.tz_localize(None), "M8[D]")


def a_year_before(days: Array) -> Array:
    """(days, 2): the same date, and the same day of the week."""
    dates = pd.DatetimeIndex(days) - pd.DateOffset(years=1)
    return np.stack([np.asarray(dates, "M8[D]"), days - np.timedelta64(364, "D")], axis=1)


def ends_of(starts: Array, layout: Layout) -> Array:
    return times.window_ends(starts, layout.window, layout.timezone) if layout.window else starts


def complete_windows(summary: Summary) -> Array:
    """Those whose rows reach about as near to both ends as is usual in this table."""
    layout, cells = summary.layout, summary.windowed()
    starts = summary.windows[cells]
    if layout.window is None or not len(cells):
        return starts
    ends, own = ends_of(starts, layout), summary.tallies.distributions[cells, -1]
    gaps = np.array([own.low - starts, ends - own.high]).T / (ends - starts)[:, None]
    # By the windows so far, so that later ones do not change the verdict on earlier ones.
    usual = pd.DataFrame(gaps).rolling(60, 1).median().to_numpy(copy=True)
    usual[0] = gaps[:3].min(axis=0)
    return np.asarray(starts[(gaps <= usual + _SHORT).all(axis=1)])


def thin_windows(versions: Versions) -> Array:
    """Those with clearly fewer labels than earlier ones got. Early labels are no fair sample."""
    if not versions.unlabelled:
        return np.empty(0, np.int64)
    share = versions.labelled_share().drop(index=times.NO_TIME, errors="ignore")
    usual = share.where(share > 0).expanding().quantile(0.75)
    return np.asarray(share.index[~(share >= _WELL_LABELLED * usual)], np.int64)


def _without_gaps(rows: pd.Series, layout: Layout, now: int) -> Array:
    starts = rows.index.to_numpy(np.int64)
    if not len(starts):
        return starts
    usual = np.quantile(rows, 0.5, weights=rows, method="inverted_cdf")
    is_stray = rows.to_numpy() < max(_STRAY * usual, min(3, usual / 10))  # or a row or two
    starts = starts[(np.arange(len(starts)) >= is_stray.argmin()) & ~(is_stray & (starts > now))]
    found, following = [starts], starts
    for _ in range(_LONGEST_GAP):
        following = np.setdiff1d(ends_of(following, layout), starts)
        following = following[following < starts[-1]]
        if not len(following):
            break
        found.append(following)
    every = np.unique(np.concatenate(found))
    to_come = every[(ends_of(every, layout) > now) & ~np.isin(every, starts)]
    return np.asarray(every[every < to_come[0]] if len(to_come) else every)
