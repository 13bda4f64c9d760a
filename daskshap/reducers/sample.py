"""Whole rows for plots: a uniform sample, and those with the most extreme outputs.

The sample is the rows with the lowest hashes of their content, so it is the same however the table
is split or ordered.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.kernels import hashing
from daskshap.models.binding import bind
from daskshap.models.rows import Rows
from daskshap.models.schema import Schema
from daskshap.reducers.cells import Cells, windows_of
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer
from daskshap.reducers.segments import groupings

_LABEL_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_NUMBERS = ("inputs", "values", "base", "output", "target", "offset", "weights")
_ARRAYS = {"hashes": np.uint64, "times": np.int64, **dict.fromkeys(_NUMBERS, np.float64)}
EXTREMES = 3  # at each end of each output


@dataclass(frozen=True)
class Sample(Reducer):
    """In order of hash, with rows first."""

    name = "sample"
    schema: ClassVar = {**_ARRAYS, "texts": pa.Table}

    hashes: Array
    times: Array
    inputs: Array  # (rows, features); for a label, its place in _LABEL_TYPES
    values: Array  # (rows, outputs, players)
    base: Array
    output: Array
    target: Array
    offset: Array
    weights: Array
    texts: pa.Table  # the ids, the labels of each categorical feature, and the segments

    @classmethod
    def update(cls, batch: Batch) -> Sample:
        ids = batch.layout.ids
        hashes = _hashes(batch.row_hashes, batch.table[ids[0]] if ids else None, batch.times)
        chosen = _chosen(hashes, batch.explained.output.T, batch.layout.sampled_rows)
        rows, explained = batch.rows[chosen], batch.explained[chosen]
        texts = {f"id {name}": as_shown(batch.table[name].take(chosen)) for name in ids}
        for at, feature in enumerate(rows.schema.features):
            if feature.categorical:
                labels = pa.array(map(str, rows.labels(at)), pa.string())
                texts[f"feature {feature.name}"] = labels.take(_codes(rows.columns[at]))
        for grouping, places in zip(groupings(batch.layout.by), batch.places[1:], strict=True):
            segments = [batch.cells[at][1] for at in places[chosen].tolist()]
            texts[f"segment {grouping}"] = pa.array(segments, pa.string())
        return cls(
            hashes[chosen],
            batch.times[chosen],
            _numbers(rows),
            explained.values.transpose(2, 0, 1).astype(np.float64),
            explained.base.T,
            explained.output.T,
            np.zeros(len(rows)) if rows.target is None else rows.target,
            np.zeros(len(rows)) if rows.offset is None else rows.offset,
            batch.masses[chosen],
            pa.table(texts),
        )

    @classmethod
    def merge(cls, parts: Sequence[Sample], cells: Cells, places: Sequence[Array]) -> Sample:
        arrays = {name: np.concatenate([getattr(each, name) for each in parts]) for name in _ARRAYS}
        # Rows whose inputs have expired may not know their segments.
        texts = [part.texts if part.texts.num_columns else _blank(len(part)) for part in parts]
        joined = pa.concat_tables(texts, promote_options="default")
        whole = cls(**arrays, texts=joined.select([x for x in joined.column_names if x]))
        return whole[_chosen(whole.hashes, whole.output, cells.layout.sampled_rows)]

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return layout.sampled_rows * layout.series * 8

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, chosen: Array) -> Sample:
        texts = self.texts.take(chosen) if self.texts.num_columns else self.texts
        return Sample(**{name: getattr(self, name)[chosen] for name in _ARRAYS}, texts=texts)

    def cut(self, cut: Cut) -> Sample:
        return self[np.flatnonzero(np.isin(windows_of(self.times, cut.layout), cut.windows))]

    def of_segment(self, segment: str) -> Sample:
        is_inside = np.zeros(len(self), bool)
        for name in (x for x in self.texts.column_names if x.startswith("segment ")):
            is_inside |= self.texts[name].to_numpy() == segment
        return self[np.flatnonzero(is_inside)]

    def uniform(self, size: int) -> Sample:
        return self[np.arange(min(size, len(self)))]

    def rows(self, layout: Layout, schema: Schema) -> Rows:
        table = self.features(layout)
        for at, feature in enumerate(schema.features):
            if feature.kind == "open" and feature.labels and isinstance(feature.labels[0], date):
                times = table.column(at).cast(pa.array(feature.labels).type)
                table = table.set_column(at, table.column_names[at], times)
        rows = bind(table, replace(schema, named=True))
        return replace(rows, target=self.target, offset=self.offset)

    def features(self, layout: Layout) -> pa.Table:
        """The rows as the model takes them."""
        columns = dict(zip(layout.features, self.inputs.T, strict=True))
        for name in columns:
            if f"feature {name}" in self.texts.column_names:
                texts = self.texts[f"feature {name}"]
                kinds = columns[name][texts.is_valid().to_numpy()]
                widest = int(kinds.max()) if len(kinds) and kinds.min() else 0
                columns[name] = texts.cast(list(_LABEL_TYPES.values())[widest])
        return pa.table(columns)


def _hashes(of_features: Array, ids: pa.ChunkedArray | None, times: Array) -> Array:
    words = [of_features, times.view(np.uint64)]
    if ids is not None:
        whole = pa.types.is_integer(ids.type)
        keys = (
            ids.fill_null(0).cast(pa.int64(), safe=False) if whole else as_shown(ids).fill_null("")
        )
        words.append(pd.util.hash_array(keys.to_numpy(zero_copy_only=False), categorize=False))
    hashes = hashing.combined(np.array(words), 0)
    # Equal rows would all be drawn or all be missed, so repeats draw by their position instead.
    if (repeated := pd.Index(hashes).duplicated()).any():
        salt = (hashes * np.arange(1, len(hashes) + 1, dtype=np.uint64)).sum(keepdims=True)
        hashes[repeated] = hashing.stream(salt, len(hashes))[0, repeated]
    return hashes


def _chosen(hashes: Array, output: Array, size: int) -> Array:
    order = hashes.argsort()
    if len(order) <= size:
        return order
    wanted = np.arange(len(order)) < size
    for signed in np.hstack([output[order], -output[order]]).T:
        near = np.flatnonzero(signed <= np.partition(signed, EXTREMES)[EXTREMES])
        wanted[near[signed[near].argsort(kind="stable")[:EXTREMES]]] = True
    return np.asarray(order[wanted])


def _numbers(rows: Rows) -> Array:
    numbers, places = rows.columns.copy(), {kind: at for at, kind in enumerate(_LABEL_TYPES)}
    for at, feature in enumerate(rows.schema.features):
        if feature.kind == "open":  # its model may tell 1 from "1"
            kinds = np.array([places.get(type(label), 0) for label in rows.labels(at)], float)
            numbers[at] = rows.by_label(at, kinds, 0)
        elif feature.categorical:
            numbers[at] = 0
    return np.asarray(numbers.T)


def _blank(rows: int) -> pa.Table:
    """A table without columns would have no rows."""
    return pa.table({"": pa.nulls(rows)})


def _codes(column: Array) -> pa.Array:
    return pa.array(np.fmax(column, 0).astype(np.int64), mask=np.isnan(column))


def as_shown(column: pa.ChunkedArray) -> pa.Array:
    try:
        return column.cast(pa.string()).combine_chunks()
    except pa.ArrowException:  # bytes, lists and the like
        return pa.array(map(str, column.to_pylist()), pa.string())
