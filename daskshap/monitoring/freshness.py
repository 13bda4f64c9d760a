"""Whether new rows have stopped coming. This alone depends on when the job runs."""

import numpy as np
import pandas as pd

from daskshap.logs import duration
from daskshap.monitoring.calendar import Calendar, a_year_before, days_of, ends_of
from daskshap.monitoring.findings import Alert
from daskshap.monitoring.memory import Memory
from daskshap.times import stamps

_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
_UNITS = {"h": _HOUR, "d": _DAY, "w": 7 * _DAY}
_OVERDUE = 1.5  # times the usual wait
_ENOUGH = 10  # waits; two weeks of them show a weekend twice
_MOST_ARRIVALS = 30


class Freshness:
    """Its `arrivals` and `stalls` are those of the next memory. Waits are in seconds."""

    def __init__(self, calendar: Calendar, before: Memory, now: int, max_age: str | None) -> None:
        self._calendar, self._max_age = calendar, max_age
        self.arrivals: list[tuple[int, int]] = []
        self.stalls: dict[int, tuple[float, float]] = {}
        if not calendar.layout.window or not calendar.rows.any():
            return
        newest, self.arrivals = calendar.newest, before.arrivals
        if not (self.arrivals and self.arrivals[-1][1] == newest):
            older = [each for each in self.arrivals if each[1] < newest]
            self.arrivals = [*older, (now, newest)][-_MOST_ARRIVALS:]
        self.stalls = {
            x: own for x, own in before.stalls.items() if calendar.starts[0] <= x < newest
        }
        waited, limit = self._wait(now)
        if waited > limit:
            self.stalls[newest] = waited / 1e6, limit / 1e6

    def alerts(self) -> pd.DataFrame:
        calendar, lines = self._calendar, []
        for newest, (waited, limit) in self.stalls.items():
            start = calendar.starts[calendar.starts <= newest][-1]
            when = f"{stamps(np.array([newest]), calendar.layout.timezone)[0]:%Y-%m-%d %H:%M}"
            allowed = "drift.max_age allows" if self._max_age else "would be usual"
            reason = (
                f"No row is newer than {when}. The wait has lasted {_span(waited)}, which is "
                f"longer than {allowed} ({_span(limit)})."
            )
            alert = Alert(start, newest, "", "", "age", waited, limit, waited / limit, reason, True)
            lines.append(alert._asdict() | {"is_open": newest == calendar.newest})
        return pd.DataFrame(lines).assign(kind="table")

    def _wait(self, now: int) -> tuple[float, float]:
        """Since the newest row, and its limit."""
        calendar, arrivals, max_age = self._calendar, self.arrivals, self._max_age
        if max_age:
            return now - calendar.newest, int(max_age[:-1]) * _UNITS[max_age[-1]]
        ends = [*(seen for seen, _ in arrivals[1:]), now]
        *waits, waited = (
            _open_time(calendar, newest, newest + end - seen)
            for (seen, newest), end in zip(arrivals, ends, strict=True)
        )
        return waited, _OVERDUE * _usual(calendar, arrivals, waits)


def _span(seconds: float) -> str:
    return f"{seconds / 86_400:,.1f} days" if seconds >= 86_400 else duration(seconds)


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
