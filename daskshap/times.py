"""Times as microseconds since 1970 in UTC, and the windows that hold them."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError

Period = tuple[int, int]  # the end is excluded

NO_TIME = int(np.iinfo(np.int64).min)  # NumPy's NaT
OFFSET = r"[T ]\d.*(?:Z|[+-]\d\d(?::?\d\d)?)$"
_YEARS = np.array(["1000", "9000"], "M8[us]").view(np.int64)
_HOUR = 3_600_000_000
_LONGEST = {"hour": 1, "day": 26, "week": 170, "month": 746}  # hours, clock changes included


def instants(column: Any, name: str, zone: str) -> Array:
    """A time without a zone is on the clocks of `zone`."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = column.type
    if column.null_count == len(column):
        return np.full(len(column), NO_TIME)
    if pa.types.is_dictionary(kind):
        return instants(column.dictionary_decode(), name, zone)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        own_zone = getattr(kind, "tz", None)
        ticks = column.cast(pa.timestamp("us", own_zone), safe=False).cast(pa.int64())
        clocks = _real(np.asarray(ticks.fill_null(NO_TIME)))
        return clocks if own_zone else _from_clocks(clocks, zone)
    if "string" in str(kind):
        encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
        return np.asarray(_parsed(encoded.dictionary.to_pandas(), name, zone)[encoded.indices])
    raise InputError(
        f"the time column {name!r} holds {kind} values such as {column.drop_null()[0]}. "
        "Convert it to timestamps, dates or ISO text such as 2013-01-31T08:00."
    )


def _parsed(texts: pd.Series, name: str, zone: str) -> Array:
    texts = texts.str.strip().str.replace(r" UTC$", "Z", regex=True)
    read = pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    if (unread := read.isna() & (texts != "")).any():
        raise InputError(
            f"the time column {name!r} holds {texts[unread].iloc[0]!r}, which is not an ISO time. "
            "Write times as 2013-01-31 or 2013-01-31T08:00."
        )
    ticks = _real(read.as_unit("us").asi8)
    return np.where(texts.str.contains(OFFSET), ticks, _from_clocks(ticks, zone))


def instant(moment: datetime | None, zone: str, otherwise: int) -> int:
    found = int(instants(pa.array([moment]), "", zone)[0])
    return otherwise if found == NO_TIME else found


def period(start: datetime | None, end: datetime | None, zone: str) -> Period:
    """Open ends become the ends of time. Rows without a time lie in no period."""
    first, last = instant(start, zone, NO_TIME + 1), instant(end, zone, -NO_TIME - 1)
    if first >= last:
        raise InputError(f"the period ends ({end}) no later than it starts ({start}).")
    return first, last


def within(times: Array, period: Period | None) -> Array:
    if period is None:
        return np.ones(len(times), bool)
    return (times >= period[0]) & (times < period[1])


def stamps(times: Array, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.asarray(times, np.int64).view("M8[us]"), tz="UTC").tz_convert(zone)


def window_starts(times: Array, window: str, zone: str) -> Array:
    which, distinct = pd.factorize(times // 60_000_000)  # offsets are in minutes
    timed = distinct > NO_TIME // 60_000_000
    moments = distinct[timed] * 60_000_000
    clocks = stamps(moments, zone).tz_localize(None).asi8
    starts = np.full(len(distinct), NO_TIME)
    if window == "hour":  # by subtraction, so the hour that autumn repeats is two windows
        starts[timed] = moments - clocks % _HOUR
    else:
        days = clocks.view("M8[us]").astype("M8[M]" if window == "month" else "M8[D]")
        if window == "week":
            days = days - (days.view(np.int64) + 3) % 7  # 1970 began on a Thursday
        starts[timed] = _from_clocks(days.astype("M8[us]").view(np.int64), zone)
    return np.asarray(starts[which])


def window_ends(starts: Array, window: str, zone: str) -> Array:
    return window_starts(starts + _LONGEST[window] * _HOUR, window, zone)


def window_name(start: pd.Timestamp, window: str | None) -> str:
    if pd.isna(start):
        return "all rows"
    pattern = {"hour": "%Y-%m-%d %H:%M %Z", "week": "week of %Y-%m-%d", "month": "%Y-%m"}
    return str(start.strftime(pattern.get(window or "", "%Y-%m-%d")))


def _real(ticks: Array) -> Array:
    """Databases write years such as 1 and 9999 for no time at all."""
    return np.where((ticks >= _YEARS[0]) & (ticks < _YEARS[1]), ticks, NO_TIME)


def _from_clocks(clocks: Array, zone: str) -> Array:
    """A clock time that occurs twice is the first; one that is skipped is the next that exists."""
    index = pd.DatetimeIndex(clocks.view("M8[us]"))
    return np.asarray(index.tz_localize(zone, np.ones(len(index), bool), "shift_forward").asi8)
