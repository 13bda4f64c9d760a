"""Times as microseconds since 1970 in UTC, and the windows that hold them."""

from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError, first_line

Period = tuple[int, int]  # the end is excluded

NO_TIME = int(np.iinfo(np.int64).min)  # NumPy's NaT
ALWAYS = (NO_TIME, -NO_TIME - 1)  # the one period that also holds rows without a time
OFFSET = r"[T ]\d.*(?:Z|[+-]\d\d(?::?\d\d)?)$"
EPOCHS = {"epoch_s": "s", "epoch_ms": "ms", "epoch_us": "us", "epoch_ns": "ns"}
# What databases write for no time at all, and Python may not parse.
_PLACEHOLDER = (
    r"(?i)^(?:[-+]?infinity|.* BC|(?:0\d{3}|1[0-6]\d\d|2[2-9]\d\d|[3-9]\d{3}|[-+]?\d{5,}|-\d{4})"
    r"-\d\d-\d\d.*)$"
)
# Real times lie in these spans. The gaps are the zero days of SQL Server and of spreadsheets.
_REAL = np.array(
    ["1700", "1752-12-31", "1753-01-03", "1899-12-29", "1900-01-03", "2200"], "M8[us]"
).view(np.int64)
_MICROSECONDS = {"D": 86_400e6, "s": 1e6, "ms": 1e3, "us": 1, "ns": 1e-3}
_HOUR = 3_600_000_000
_WHOLE_MINUTES = np.datetime64("1973", "us").view(np.int64)
_LONGEST = {"hour": 1, "day": 26, "week": 170, "month": 746}  # hours, clock changes included


def instants(column: Any, name: str, zone: str, form: str | None = None) -> Array:
    """A time without a zone is on the clocks of `zone`. `form` says how numbers spell times."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = column.type
    if column.null_count == len(column):
        return np.full(len(column), NO_TIME)
    if pa.types.is_dictionary(kind):
        return instants(column.dictionary_decode(), name, zone, form)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        unit = getattr(kind, "unit", "D" if kind == pa.date32() else "ms")
        clocks = _ticks(column.view(pa.int32() if unit == "D" else pa.int64()), unit)
        return clocks if getattr(kind, "tz", None) else _from_clocks(clocks, zone)
    if form in EPOCHS:
        return _since_epoch(column, name, str(form))
    is_text = "string" in str(kind)
    if is_text or (form and (pa.types.is_integer(kind) or pa.types.is_floating(kind))):
        encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
        return np.asarray(
            _parsed(encoded.dictionary.to_pandas(), name, zone, form)[encoded.indices]
        )
    raise InputError(
        f"the time column {name!r} holds {kind} values such as {column.drop_null()[0]}. "
        "Set data.time_format to their form: 'epoch_s', 'epoch_ms', 'epoch_us', 'epoch_ns' or one "
        "like '%Y%m%d'. Or convert them to timestamps."
    )


def _ticks(counts: pa.Array, unit: str) -> Array:
    """From counts of a unit, of which the far ones would overflow as microseconds."""
    size, numbers = _MICROSECONDS[unit], np.asarray(counts.fill_null(0))
    near = np.asarray(counts.is_valid()) & (np.abs(numbers.astype(float)) * size < 2.0**62)
    numbers = np.where(near, numbers, 0)
    if numbers.dtype.kind == "f":
        ticks = np.rint(numbers.astype(float) * size).astype(np.int64)
    else:
        whole = numbers.astype(np.int64)
        ticks = whole // 1000 if unit == "ns" else whole * int(size)
    return _real(np.where(near, ticks, NO_TIME))


def _since_epoch(column: pa.Array, name: str, form: str) -> Array:
    try:
        counts = column if pa.types.is_integer(column.type) else column.cast(pa.float64())
    except pa.ArrowException as error:
        raise InputError(
            f"the time column {name!r} does not hold numbers ({first_line(error)}), as "
            f"data.time_format = {form!r} says. Correct one of them."
        ) from None
    return _ticks(counts, EPOCHS[form])


def _parsed(texts: pd.Series, name: str, zone: str, form: str | None) -> Array:
    """In the given form, or as ISO times."""
    texts = texts.str.strip().str.replace(r" UTC$", "Z", regex=True)
    ticks, unread = np.full(len(texts), NO_TIME), np.asarray(texts != "")
    for spelling in filter(None, [form, "ISO8601"]):
        read = parse(texts.where(unread), spelling)
        zoned = texts.str.contains(OFFSET) if spelling == "ISO8601" else "%z" in spelling
        found = _real(read.asi8)
        ticks = np.where(read.isna(), ticks, np.where(zoned, found, _from_clocks(found, zone)))
        unread = unread & read.isna()
    if (unread := unread & ~is_placeholder(texts)).any():
        raise InputError(
            f"the time column {name!r} holds {texts[unread].iloc[0]!r}, which is not an ISO time. "
            "Write times as 2013-01-31 or 2013-01-31T08:00, or give their form in data.time_format."
        )
    return ticks


def parse(texts: pd.Series, spelling: str) -> pd.DatetimeIndex:
    """In UTC, or NaT where a text is not spelt this way."""
    try:
        read = pd.to_datetime(texts, format=spelling, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"data.time_format is not a format: {error}.") from None
    return pd.DatetimeIndex(read).as_unit("us")


def is_placeholder(texts: pd.Series) -> Array:
    return np.asarray(texts.str.contains(_PLACEHOLDER) | texts.isin(["0", "00000000", "99999999"]))


def instant(moment: datetime | None, zone: str, otherwise: int) -> int:
    """One that lies before or after all real times is as good as their edge."""
    if moment is None:
        return otherwise
    ticks = np.clip([pa.scalar(moment).value], _REAL[0] - 48 * _HOUR, _REAL[-1] + 48 * _HOUR)
    return int((ticks if moment.tzinfo else _from_clocks(ticks, zone))[0])


def resolved(edge: datetime | str | None, zone: str, now: datetime) -> datetime | None:
    """A time such as -30d counts back from the start of today, or -12h from that of this hour."""
    if not isinstance(edge, str):
        return edge
    count, unit, local = int(edge[1:-1]), edge[-1], now.astimezone(ZoneInfo(zone))
    if unit == "h":
        hour = local.replace(minute=0, second=0, microsecond=0)
        return hour.astimezone(UTC) - timedelta(hours=count)
    days = timedelta(days=7 * count if unit == "w" else count)
    return datetime.combine(local.date() - days, time())


def period(start: datetime | None, end: datetime | None, zone: str) -> Period:
    """Open ends become the ends of time. Rows without a time lie in no period."""
    first, last = instant(start, zone, NO_TIME + 1), instant(end, zone, -NO_TIME - 1)
    if first >= last:
        raise InputError(f"the period ends ({end}) no later than it starts ({start}).")
    return first, last


def period_of(edges: tuple[Any, Any], zone: str) -> Period | None:
    """Relative times are resolved once, so that all of a run has one period."""
    now = datetime.now(UTC)
    start, end = (resolved(edge, zone, now) for edge in edges)
    return period(start, end, zone) if start or end else None


def edges(period: Period, zone: str) -> list[str | None]:
    """As text, or None for an open end."""
    return [None if is_open(at) else stamps(np.array([at]), zone)[0].isoformat() for at in period]


def is_open(edge: int) -> bool:
    return edge in (NO_TIME + 1, -NO_TIME - 1)


def within(times: Array, period: Period | None) -> Array:
    if period is None:
        return np.ones(len(times), bool)
    return (times >= period[0]) & (times < period[1])


def stamps(times: Array, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.asarray(times, np.int64).view("M8[us]"), tz="UTC").tz_convert(zone)


def microseconds(stamp: pd.Timestamp) -> int:
    """The way back from `stamps`."""
    return NO_TIME if pd.isna(stamp) else int(stamp.value // 1000)


def window_starts(times: Array, window: str, zone: str) -> Array:
    # Since 1973 every zone is whole minutes from UTC, so a minute's times share their window.
    step = 1_000_000 if ((times < _WHOLE_MINUTES) & (times != NO_TIME)).any() else 60_000_000
    which, distinct = pd.factorize(times // step)
    timed = distinct > NO_TIME // step
    moments = distinct[timed] * step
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
    """Placeholders become no time."""
    return np.where(_REAL.searchsorted(ticks, "right") % 2, ticks, NO_TIME)


def _from_clocks(clocks: Array, zone: str) -> Array:
    """A clock time that occurs twice is the first; one that is skipped is the next that exists."""
    index = pd.DatetimeIndex(clocks.view("M8[us]"))
    return np.asarray(index.tz_localize(zone, np.ones(len(index), bool), "shift_forward").asi8)
