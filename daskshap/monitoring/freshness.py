"""Whether new rows have stopped coming. This alone depends on when the job runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from daskshap.monitoring.calendar import Calendar, a_year_before, days_of, ends_of

_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
_UNITS = {"h": _HOUR, "d": _DAY, "w": 7 * _DAY}
_OVERDUE = 1.5  # times the usual wait
_ENOUGH = 10  # waits; two weeks of them show a weekend twice
MOST_ARRIVALS = 30


class Wait(NamedTuple):
    """In seconds."""

    value: float
    limit: float


def overdue(
    calendar: Calendar, arrivals: list[tuple[int, int]], now: int, max_age: str | None
) -> Wait | None:
    """Each arrival is the time of a run that found a newer row, and the time of that row."""
    if max_age:
        waited, limit = float(now - calendar.newest), float(int(max_age[:-1]) * _UNITS[max_age[-1]])
    else:
        ends = [*(seen for seen, _ in arrivals[1:]), now]
        *waits, waited = (
            _open_time(calendar, newest, newest + end - seen)
            for (seen, newest), end in zip(arrivals, ends, strict=True)
        )
        limit = _OVERDUE * _usual(calendar, arrivals, waits)
    return Wait(waited / 1e6, limit / 1e6) if waited > limit else None


def _usual(calendar: Calendar, arrivals: list[tuple[int, int]], waits: list[float]) -> float:
    """The second longest wait, so that one outage does not become usual."""
    last = calendar.starts[-1:]
    window = float((ends_of(last, calendar.layout) - last)[0])
    usual = sorted(waits)[-2:][0] if waits else arrivals[0][0] - arrivals[0][1]
    return max(usual, min(window, _DAY) if len(waits) >= _ENOUGH else max(window, _DAY))


def _open_time(calendar: Calendar, start: int, end: int) -> float:
    """Less the days that are empty each week, and those that were empty a year before."""
    if calendar.layout.window not in ("hour", "day") or end <= start:
        return end - start
    rows = calendar.rows.groupby(days_of(calendar.starts, calendar.layout)).sum()
    recent = rows[-28:]
    by_weekday = recent.groupby(recent.index.day_of_week).median().reindex(range(7), fill_value=0)
    days = days_of(np.arange(start, end, max(_HOUR, (end - start) // 10_000)), calendar.layout)
    was_closed = np.isin(a_year_before(days), np.asarray(rows.index[rows == 0], "M8[D]"))
    is_closed = by_weekday.to_numpy()[pd.DatetimeIndex(days).day_of_week] == 0
    return float((end - start) * (1 - (is_closed | was_closed.any(axis=1)).mean()))
