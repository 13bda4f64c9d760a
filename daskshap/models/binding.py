"""Bind a user's table to a model's columns: by name, and by label rather than by code."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from daskshap.arrays import Array, slices
from daskshap.errors import InputError, listing
from daskshap.models.columns import codes_of_column, codes_of_labels, numbers
from daskshap.models.nested import as_labels, is_nested
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema, find_columns
from daskshap.models.tabular import (
    arrow_column,
    as_table,
    column_names,
    densify,
    feature_places,
    is_numeric,
)

_CACHED_CELLS = 2**15  # a larger block would miss the cache at every step of its transposing
_NARROW = {pa.from_numpy_dtype(np.dtype(kind)): np.dtype(kind) for kind in "?bBhHef"}


def bind(data: Any, schema: Schema) -> Rows:
    table = as_table(data)
    if schema.sklearn_rules and np.signbit(schema.absent) and _is_sparse_frame(table):
        table = table.iloc[:, feature_places(table, schema)].sparse.to_coo()  # as pipelines do
    stays_sparse = sparse.issparse(table) and bool(np.signbit(schema.absent))
    if sparse.issparse(table):
        table = densify(table, schema.absent)
    places = feature_places(table, schema)
    numeric_array = isinstance(table, np.ndarray) and table.dtype.kind in "biuf"
    labelled = any(feature.categorical for feature in schema.features)
    if numeric_array and (schema.arrays_hold_codes or not labelled):
        rows = _bind_numbers(table, schema)
    elif isinstance(table, pd.DataFrame) and not labelled and _is_small_and_plain(table):
        # In one step, where a step per column would take longer than explaining a row.
        rows = Rows(schema, table.to_numpy().T[places])
    else:
        rows = _bind_columns(table, places, schema)
    return completed(replace(rows, sparse=True) if stays_sparse else rows)


def _is_small_and_plain(frame: pd.DataFrame) -> bool:
    return len(frame) < 10_000 and set(frame.dtypes) == {np.dtype("f8")}


def _is_sparse_frame(table: Any) -> bool:
    kinds = table.dtypes if isinstance(table, pd.DataFrame) else [None]
    return all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds)


def _bind_columns(table: Any, places: list[int], schema: Schema) -> Rows:
    rows = Rows(schema, np.empty((len(places), len(table))))
    kinds = table.dtypes.tolist() if isinstance(table, pd.DataFrame) else None
    for index, (feature, place) in enumerate(zip(schema.features, places, strict=True)):
        if kinds and kinds[place] == np.float64 and not feature.categorical:
            rows.columns[index] = table.iloc[:, place].to_numpy()
            continue
        column = arrow_column(table, place)
        if feature.categorical:
            rows.columns[index], extras = codes_of_column(column, feature)
            rows.extras.update({index: extras} if extras else {})
        else:
            rows.columns[index] = numbers(
                _parsed(column) if schema.sklearn_rules else column, feature
            )
            # scikit-learn computes in float64 with pandas's own types, however narrow.
            extension = kinds is not None and not isinstance(kinds[place], np.dtype)
            if column.type in _NARROW and not extension:
                rows.narrow[index] = _NARROW[column.type]
            if pa.types.is_integer(column.type):
                rows.whole.add(index)
    return rows


def _parsed(column: pa.Array) -> pa.Array:
    """As numbers, if it is text that spells nothing else."""
    if "string" in str(column.type):
        with suppress(pa.ArrowException):
            return column.cast(pa.string()).cast(pa.float64())
    return column


def _bind_numbers(matrix: Array, schema: Schema) -> Rows:
    narrow = range(matrix.shape[1]) if matrix.dtype in _NARROW.values() else ()
    types = dict.fromkeys(narrow, matrix.dtype)
    if matrix.dtype.kind in "iu":
        matrix = matrix.astype(schema.integer_arrays)
    columns = np.empty(matrix.shape[::-1])
    for some in slices(len(matrix), max(64, _CACHED_CELLS // max(len(columns), 1))):
        columns[:, some] = matrix[some].T
    for index, feature in enumerate(schema.features):
        if feature.categorical:
            # A code without a label is not a missing value: the libraries send it a fixed way.
            stray = (columns[index] < 0) | (columns[index] >= len(feature.labels))
            if stray.any():
                schema = schema.updated({index: Feature(feature.name, "code")})
    return Rows(schema, columns, {}, types)


def completed(rows: Rows) -> Rows:
    """With NaN for the number that stands for a missing value, if the model can take one."""
    missing = rows.schema.missing
    for feature, column in zip(rows.schema.features, rows.columns, strict=True):
        if missing is not None and not feature.categorical:
            column[(column == missing) | (column == np.float32(missing))] = np.nan
        if not feature.nullable and np.isnan(column).any():
            raise InputError(
                f"column {feature.name!r} has missing values, which this model cannot predict "
                "with. Fill them as in training."
            )
    return rows


def refuse_unseen(rows: Rows) -> None:
    for index, unseen in rows.unseen().items():
        if labels := [rows.labels(index)[int(x)] for x in np.unique(rows.columns[index, unseen])]:
            raise InputError(
                f"column {rows.schema.names[index]!r} holds {listing(labels)}, which the model "
                "never saw. Set unseen = 'missing' to explain such rows all the same."
            )


def rebound(rows: Rows, places: Array, schema: Schema) -> Rows:
    """Some columns of a wrapper's rows, for a part that may have other labels."""
    stays_sparse = rows.sparse and bool(np.signbit(schema.absent))
    own = Rows(schema, rows.columns[places], sparse=stays_sparse)
    if rows.sparse:
        own.columns[(own.columns == 0) & np.signbit(own.columns)] = schema.absent
    for at, (feature, place) in enumerate(zip(schema.features, places.tolist(), strict=True)):
        labels = rows.labels(place)
        if place in rows.narrow:
            own.narrow[at] = rows.narrow[place]
        elif feature.categorical and rows.schema.features[place].categorical:
            codes, extras = codes_of_labels(labels, feature)
            own.columns[at] = rows.by_label(place, codes, np.nan)
            own.extras.update({at: extras} if extras else {})
        elif rows.schema.features[place].categorical:
            own.columns[at] = rows.by_label(place, numbers(pa.array(labels), feature), np.nan)
    return own


def learn_types(schema: Schema, background: Any) -> Schema:
    """Settle, from the background, what the model leaves open about its columns."""
    table = as_table(background)
    names = column_names(table)
    undecided = [at for at, each in enumerate(schema.features) if each.kind in ("any", "open")]
    by_name = names is not None and schema.named
    binds = by_name or table.shape[1] == len(schema.features)
    if not undecided or sparse.issparse(table) or not binds:
        return schema
    places = find_columns(schema.names, names or [], "the model's feature") if by_name else None
    changes = {}
    for index in undecided:
        feature = schema.features[index]
        column = arrow_column(table, places[index] if places else index)
        changes[index] = _like(column, feature)
    return schema.updated(changes)


def _like(column: pa.Array, feature: Feature) -> Feature:
    dtype: Any = column.type if is_nested(column.type) else column.slice(0, 0).to_pandas().dtype
    if feature.kind == "any" and _fits_floats(column):
        return replace(feature, kind="number", dtype=dtype if dtype.kind in "biuf" else None)
    column = as_labels(column, feature.name)
    encoded = pa.types.is_dictionary(column.type)
    listed = (column.dictionary if encoded else column.unique().sort()).to_pylist()
    labels = tuple(label for label in listed if label is not None and label == label)
    return replace(feature, kind="open", labels=labels, dtype=dtype)


def _fits_floats(column: pa.Array) -> bool:
    """Long ids and hashes do not, and so reach the model as labels."""
    if pa.types.is_integer(column.type):
        return all(abs(end or 0) <= 2**53 for end in pc.min_max(column).as_py().values())
    return is_numeric(column.type) or pa.types.is_null(column.type)
