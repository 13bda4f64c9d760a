"""Give types to columns that arrive as text: those of CSV files, and partition keys.

A *reading* is a way to read a column, and a *role* is what the job needs the column to be.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.config.sections import Dialect
from daskshap.errors import InputError
from daskshap.models.schema import MISSING_TEXTS
from daskshap.times import EPOCHS, OFFSET, is_placeholder, parse

Role = Literal["number", "label", "open", "time", "any", "kept", "segment"]
Readings = dict[str, str]  # by column

_MISSING = pa.array(MISSING_TEXTS)
_NUMBERS = {  # the first pattern is for any role; the second also lets a number lose its spelling
    "integer": (r"0|-?[1-9]\d{0,17}", r"-?\d{1,18}"),
    ".": (
        r"-?(0|[1-9]\d{0,14})(\.\d+(e[-+]?\d+)?|e[-+]\d+)?",
        r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)",
    ),
    ",": (
        r"-?(0|[1-9]\d{0,14})(,\d+(e[-+]?\d+)?|e[-+]\d+)?",
        r"[-+]?((\d+,?\d*|,\d+)(e[-+]?\d+)?|inf|infinity|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)",
    ),
    "boolean": ("true|false", "true|false"),
}
_ORDERS = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y", "%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_NAMED = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_DAYS = [*_ORDERS, "%m-%d-%y", "%d.%m.%Y", "%d.%m.%y", *_NAMED]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_GLANCE = 20  # values, which rule out most spellings of a time before all are parsed


class Evidence:
    """The readings that fit every value of a column so far."""

    def __init__(self, name: str, role: Role, dialect: Dialect) -> None:
        self.name = name
        self.role = role = "any" if role == "time" and dialect.time_format in EPOCHS else role
        numbers = ["integer", *(dialect.decimal or ".,"), "boolean"]
        times = [dialect.time_format] if dialect.time_format else ["ISO8601", "zoned", *_DAYS]
        # A model with a list of labels can match text to it; one without needs booleans as such.
        self.fits = {"time": times, "label": [], "open": ["boolean"]}.get(role, numbers)
        self.example = ""  # a value that is not missing
        self.stray = ""  # one that no reading fits
        self.clock = False  # whether any time is more than a date
        self.padded = False  # whether any decimal ends in a zero that a number would lose
        self.places: set[int] = set()  # the lengths of the decimals

    def see(self, column: pa.Array) -> None:
        if not self.fits:
            return
        values = _cleaned(column.unique()).drop_null()
        if self.role == "time" and len(values):
            values = values.filter(pa.array(~is_placeholder(values.to_pandas())))
        if not len(values):
            return
        self.example = values[0].as_py()
        if self.role == "time":
            clocks = pc.match_substring_regex(values, r"\d[T ]\d\d?(:|\d\d\d|$)")
            self.clock |= pc.any(clocks).as_py()
            self._narrow(values[:_GLANCE])
        self._narrow(values)
        if self.fits and self.role in ("kept", "segment") and self.fits[0] in ".,":
            self._see_decimals(values)

    def _narrow(self, values: pa.Array) -> None:
        misfits = {reading: self._misfits(values, reading) for reading in self.fits}
        self.fits = [reading for reading, failed in misfits.items() if not len(failed)]
        if misfits and not self.fits:
            self.stray = min(misfits.values(), key=len)[0].as_py()

    def _see_decimals(self, values: pa.Array) -> None:
        """1.10 is a version: as a number it would be 1.1. In a kept column of 9.95s, a price."""
        decimals = pc.replace_substring_regex(values, r"^[^.,]*[.,]?", "")
        self.padded |= pc.any(pc.match_substring_regex(decimals, r"^\d+0$")).as_py()
        self.places.update(pc.utf8_length(decimals).unique().to_pylist())
        if self.padded and (self.role == "segment" or len(self.places) > 1):
            self.fits = []

    def _misfits(self, values: pa.Array, reading: str) -> pa.Array:
        if self.role == "time":
            return values.filter(pa.array(_times(values, reading).isna()))
        pattern = _NUMBERS[reading][self.role == "number"]
        fitting = pc.match_substring_regex(values, f"^({pattern})$", ignore_case=True)
        return values.filter(pc.invert(fitting))


def readings(columns: Iterable[Evidence], separator: str = ",") -> Readings:
    """One reading per column. A column that could have either decimal mark follows the others."""
    columns = list(columns)
    sure = {each.fits[0] for each in columns if each.example and each.fits in (["."], [","])}
    return {each.name: _reading(each, sure, separator) for each in columns}


def _reading(column: Evidence, sure: set[str], separator: str) -> str:
    name, fits = column.name, column.fits
    if not fits and column.role == "number":
        raise InputError(
            f"column {name!r} holds text such as {column.stray!r}, but the model expects numbers "
            "there. Convert it as in training."
        )
    if not fits and column.role == "time":
        raise InputError(
            f"the time column {name!r} holds {column.stray!r}, which is not a time spelt like the "
            "others. Write times as 2013-01-31 08:00, or set data.time_format to their form, such "
            "as '%d/%m/%Y' or 'epoch_s'."
        )
    if not fits or not column.example:
        return "null" if fits and column.role != "open" else "text"
    if column.role == "time":
        if len(fits) > 1 and not any("%b" in each.lower() for each in fits):
            raise InputError(
                f"the time column {name!r} is ambiguous: in {column.example!r} the day or the "
                f"month could come first. Set data.time_format to {fits[0]!r} or {fits[1]!r}."
            )
        return f"{'time' if column.clock or '%H' in fits[0] else 'date'} {fits[0]}"
    if fits[0] == "integer" or len(fits) == 1:
        return fits[0]
    if len(sure) == 1:
        return next(iter(sure))
    if separator == "," and not sure:
        return "."
    raise InputError(
        f"column {name!r} is ambiguous: in numbers like {column.example!r}, the mark could set off "
        "decimals or thousands. Set data.decimal to '.' or ','."
    )


def converted(column: pa.Array, reading: str) -> pa.Array:
    if reading in ("text", "null"):
        return column if reading == "text" else pa.nulls(len(column))
    values = _cleaned(column)
    if reading in (".", ","):
        values = pc.replace_substring(values, "," if reading == "." else ".", "")
        return pc.replace_substring(values, ",", ".").cast(pa.float64())
    if reading in _NUMBERS:
        return values.cast(pa.int64() if reading == "integer" else pa.bool_())
    kind, _, spelling = reading.partition(" ")
    encoded = values.dictionary_encode()
    times = pa.array(_times(encoded.dictionary, spelling).as_unit("us")).take(encoded.indices)
    if spelling == "zoned" or "%z" in spelling:
        return times
    return times.cast(pa.date32() if kind == "date" else pa.timestamp("us"))


@lru_cache(4096)
def reading_of(name: str, values: tuple[Any, ...], role: Role, time_format: str | None) -> str:
    """Of a short column, such as a partition key's values."""
    evidence = Evidence(name, role, Dialect(decimal=".", time_format=time_format))
    evidence.see(pa.array(values, pa.string()))
    return readings([evidence])[name]


@lru_cache(4096)
def constant(value: str | None, reading: str) -> pa.Scalar:
    return converted(pa.array([value], pa.string()), reading)[0]


def _cleaned(column: pa.Array) -> pa.Array:
    values = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(pc.utf8_lower(values), _MISSING), None, values)


def _times(values: pa.Array, spelling: str) -> pd.DatetimeIndex:
    """In UTC, or NaT where a value is not spelt this way. A day may be followed by a clock time."""
    texts = values.to_pandas().str.replace(r" UTC$", "Z", regex=True)
    if spelling in ("ISO8601", "zoned"):
        texts = texts.where(texts.str.contains(OFFSET) == (spelling == "zoned"))
        spellings = ["ISO8601"]
    else:
        spellings = [spelling + clock for clock in _CLOCKS if not clock or "%M" not in spelling]
    times = pd.Series(pd.NaT, texts.index, "datetime64[us, UTC]")
    for each in spellings:
        unread = times.isna()
        times[unread] = parse(texts[unread], each)
    return pd.DatetimeIndex(times)
