"""The segments that rows lie in: by a column's value, by its bin, or by several columns crossed."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.config.sections import By
from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.models.model import SETTLING_ROWS
from daskshap.models.schema import Schema

Bins = Mapping[str, list[float]]  # by column; without edges, each value is a segment

_NULL, _AND = "(null)", " & "
_MOST_VALUES = 32  # so that hours, and the days of a month, stay apart
_FIFTHS = [0.2, 0.4, 0.6, 0.8]
_IDENTIFIER = re.compile(r"(.*[\W_])?(?i:id|code|key|no|nr|number|zip)|.*[a-z](Id|ID|Code|Key)")


def groupings(by: By) -> dict[str, list[str]]:
    """Each way to divide the rows, by its name, with its columns."""
    columns = ([each] if isinstance(each, str) else each for each in by)
    return {_AND.join(each): each for each in columns}


def grouping_of(segment: str, by: By) -> str | None:
    for name, columns in sorted(groupings(by).items(), key=lambda each: -len(each[1])):
        if re.match("(?s)" + f".*{_AND}".join(f"{re.escape(x)}=" for x in columns), segment):
            return name
    return None


def segments_in(table: pa.Table, by: By, bins: Bins) -> Iterator[tuple[list[str], Array]]:
    """For each grouping, the names of the segments that occur, and each row's place among them."""
    for columns in groupings(by).values():
        names, places = [""], np.zeros(len(table), np.int64)
        for column in columns:
            encoded = values_of(table[column], column, bins)
            values = encoded.dictionary.to_pylist()
            if len(columns) > 1:  # so that no value reads as two
                values = [json.dumps(x, ensure_ascii=False) if "=" in x else x for x in values]
            places, pairs = pd.factorize(places * len(values) + np.asarray(encoded.indices))
            found = (divmod(pair, len(values)) for pair in pairs.tolist())
            names = [f"{names[a]}{_AND * bool(names[a])}{column}={values[b]}" for a, b in found]
        yield names, places


def values_of(column: pa.ChunkedArray, name: str, bins: Bins) -> pa.DictionaryArray:
    """As segments spell them. Only the distinct ones are spelt, since that is slow."""
    if bins.get(name):
        distinct, places = _binned(column, name, bins[name])
    elif pa.types.is_integer(column.type):
        encoded = column.combine_chunks().dictionary_encode("encode")
        distinct, places = as_text(encoded.dictionary, name), encoded.indices
    else:
        return as_text(column, name).fill_null(_NULL).dictionary_encode()
    return pa.DictionaryArray.from_arrays(places, distinct.fill_null(_NULL))


def _binned(column: pa.ChunkedArray, name: str, edges: list[float]) -> tuple[pa.Array, pa.Array]:
    if (numbers := _numbers(column)) is None:
        raise InputError(
            f"column {name!r} is cut into bins, but holds values that are no numbers. Correct "
            f"them, or set reduce.bins.{name} = []."
        )
    ends = [f"{edge:.15g}" for edge in (-np.inf, *edges, np.inf)]
    spans = [f"[{low}, {high})" for low, high in pairwise(ends)]
    places = np.where(np.isnan(numbers), len(spans), np.searchsorted(edges, numbers, "right"))
    return pa.array([*spans, None]), pa.array(places, pa.int32())


def may_be_cut(names: Iterable[str], schema: Schema) -> list[str]:
    """Not those that the model takes as categories."""
    categorical = {each.name for each in schema.features if each.kind in ("label", "code")}
    return [name for name in names if name not in categorical]


def bins_for(rows: pa.Table) -> dict[str, list[float]]:
    """For each column of a table's first rows."""
    found = {name: _edges(rows[name][:SETTLING_ROWS], name) for name in rows.column_names}
    for name in filter(found.get, found):
        edges = ", ".join(f"{edge:.15g}" for edge in found[name])
        log.info(f"The segments of {name} are cut at {edges}. reduce.bins changes that.")
    return found


def as_text(column: Any, name: str) -> pa.Array:
    """Spelt alike whichever type a file stores: 7 and 7.0 are one segment, and NaN is null."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {column.type} values, which cannot name segments. "
            "Use a column of text or numbers."
        ) from None


def _numbers(column: Any) -> Array | None:
    with suppress(pa.ArrowException):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return None


def _edges(column: pa.ChunkedArray, name: str) -> list[float]:
    """Round numbers near the fifths. Whole numbers that may be names have none."""
    numbers = None if pa.types.is_dictionary(column.type) else _numbers(column)
    if numbers is None or len(np.unique(numbers := numbers[np.isfinite(numbers)])) <= _MOST_VALUES:
        return []
    if not (numbers % 1).any() and ("string" in str(column.type) or _IDENTIFIER.fullmatch(name)):
        return []
    low, high = np.quantile(numbers, [0.05, 0.95])
    digits = 1 - int(np.floor(np.log10(high - low or np.ptp(numbers))))
    edges = np.quantile(numbers, _FIFTHS, method="higher").round(digits) + 0.0
    return np.unique(edges[edges > numbers.min()]).tolist() or [float(np.unique(numbers)[1])]
