"""Bind a user's table to a model's columns: by name, and by label rather than by code."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from daskshap.arrays import Array
from daskshap.errors import InputError, first_line, listing
from daskshap.models.rows import Rows
from daskshap.models.schema import MISSING_TEXTS, Feature, Labels, Schema, find_columns

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
_NARROW = {pa.from_numpy_dtype(np.dtype(kind)): np.dtype(kind) for kind in "?bBhHef"}


def as_table(data: Any) -> Any:
    """A pandas or Arrow table, or a matrix. A series, a vector or a dict of values is one row."""
    if isinstance(data, pd.DataFrame | pa.Table) or sparse.issparse(data):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, dict) and any(np.ndim(each) == 0 for each in data.values()):
        return pd.DataFrame([data])
    if isinstance(data, dict) or hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)
    if hasattr(type(data), "columns") and not isinstance(data, np.ndarray):
        raise InputError(
            f"a {type(data).__module__.split('.')[0]} DataFrame is not in memory. "
            "Use daskshap.explain(frame, explainer) for its rows, or collect it first."
        )
    if type(data).__name__ in ("Pool", "DMatrix", "QuantileDMatrix", "Dataset"):
        raise InputError(
            f"a {type(data).__name__} hides its rows. Give the table that it was made of."
        )
    matrix = np.atleast_2d(data if isinstance(data, np.ndarray) else np.array(data, object))
    if matrix.ndim != 2 or np.ndim(data) == 0:
        raise InputError(f"expected a table of rows and columns, got shape {np.shape(data)}.")
    return np.asarray(matrix)


def column_names(table: Any) -> list[str] | None:
    if isinstance(table, pa.Table):
        return list(table.column_names)
    return [str(name) for name in table.columns] if isinstance(table, pd.DataFrame) else None


def arrow_column(table: Any, index: int) -> pa.Array:
    if isinstance(table, pa.Table):
        return table.column(index).combine_chunks()
    column = table.iloc[:, index] if isinstance(table, pd.DataFrame) else table[:, index]
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException as error:
        raise InputError(
            f"column {getattr(column, 'name', index)!r} mixes types ({first_line(error)}). "
            "Convert it to numbers or to text."
        ) from None
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def arrow_columns(table: Any, names: list[str]) -> pa.Table:
    places = find_columns(names, column_names(table) or [], "the column") if names else []
    return pa.table([arrow_column(table, place) for place in places], names)


def is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


def column_types(table: Any) -> tuple[Any, ...]:
    """Equal for tables that bind alike."""
    if isinstance(table, pa.Table):
        return (*table.column_names, *table.schema.types)
    if isinstance(table, pd.DataFrame):
        return (*table.columns, *(kind.name for kind in table.dtypes))
    return type(table), table.dtype


def feature_places(table: Any, schema: Schema) -> list[int]:
    """Where a table has each of the model's features."""
    names, count = column_names(table), len(schema.features)
    if names is not None and schema.named:
        return find_columns(schema.names, names, "the model's feature")
    if table.shape[1] == count:
        return list(range(count))
    advice = "" if names is None else " It has no feature names, so list them in `features`."
    raise InputError(
        f"the model takes {count} features, but the data has {table.shape[1]} columns.{advice}"
    )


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
    return _complete(replace(rows, sparse=True) if stays_sparse else rows)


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
            rows.columns[index], extras = _codes(column, feature)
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


def densify(matrix: Any, absent: float) -> Array:
    cells = sparse.coo_array(matrix, copy=True)
    cells.sum_duplicates()
    dense = np.full(cells.shape, absent, np.result_type(cells.dtype, np.float32), order="F")
    dense[cells.row, cells.col] = cells.data + 0  # so that no stored zero is negative
    return dense


def _bind_numbers(matrix: Array, schema: Schema) -> Rows:
    narrow = range(matrix.shape[1]) if matrix.dtype in _NARROW.values() else ()
    types = dict.fromkeys(narrow, matrix.dtype)
    if matrix.dtype.kind in "iu":
        matrix = matrix.astype(schema.integer_arrays)
    columns = np.array(matrix.T, np.float64, order="C")
    for index, feature in enumerate(schema.features):
        if feature.categorical:
            # A code without a label is not a missing value: the libraries send it a fixed way.
            stray = (columns[index] < 0) | (columns[index] >= len(feature.labels))
            if stray.any():
                schema = schema.updated({index: Feature(feature.name, "code")})
    return Rows(schema, columns, {}, types)


def _complete(rows: Rows) -> Rows:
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


def numbers(column: pa.Array, feature: Feature) -> Array:
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(column.type) and feature.kind != "code":
        column = column.dictionary_decode()
    elif pa.types.is_dictionary(column.type) and feature.recognises:
        own = feature.recognises(tuple(column.dictionary.to_pylist()))
        column = column.indices if own else column
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # the direct cast can be an ulp off
    if is_numeric(column.type):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    if feature.kind == "ignored":
        return np.where(column.is_null(), np.nan, 0.0)
    if feature.kind == "code":
        raise InputError(
            f"column {feature.name!r} holds labels, but the model does not store which label has "
            f"which code. List them in training order: categories = {{{feature.name} = [...]}}."
        )
    held = pd.Series(column.drop_null().slice(0, 100_000).to_pylist(), dtype=object).astype(str)
    example = held[pd.to_numeric(held, errors="coerce").isna().argmax()]
    what = "text" if "string" in str(column.type) else f"{column.type} values"
    raise InputError(
        f"column {feature.name!r} holds {what} such as {example!r}, but the model expects numbers "
        "there. Convert it as in training."
    )


def _codes(column: pa.Array, feature: Feature) -> tuple[Array, Labels]:
    if column.null_count == len(column):
        return np.full(len(column), np.nan), ()
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    codes, extras = _codes_of_labels(encoded.dictionary.to_pylist(), feature)
    indices = encoded.indices.cast(pa.int64()).fill_null(len(codes)).to_numpy()
    return np.append(codes, np.nan)[indices], extras


def _codes_of_labels(found: Sequence[Any], feature: Feature) -> tuple[Array, Labels]:
    extras: dict[Any, int] = {}
    codes = np.full(len(found), np.nan)
    for at, label in enumerate(found):
        if label is not None and label == label:
            code = feature.codes.get(label)
            if code is None and _spells_missing(label, feature):
                continue
            if code is None:
                label = _comparable(label, feature)
                code = feature.codes.get(label)
            if code is None:
                code = extras.setdefault(label, len(feature.labels) + len(extras))
            codes[at] = code
    return codes, tuple(extras)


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
            codes, extras = _codes_of_labels(labels, feature)
            own.columns[at] = rows.by_label(place, codes, np.nan)
            own.extras.update({at: extras} if extras else {})
        elif rows.schema.features[place].categorical:
            own.columns[at] = rows.by_label(place, numbers(pa.array(labels), feature), np.nan)
    return own


def _spells_missing(label: Any, feature: Feature) -> bool:
    """Among labels that are text, NA may be one. Among others it cannot."""
    other_kind = isinstance(label, str) and bool(feature.labels) and not feature.textual
    return other_kind and label.strip().lower() in MISSING_TEXTS


def _comparable(label: Any, feature: Feature) -> Any:
    """The label as text or as a number, whichever the feature's own are."""
    if not feature.labels or isinstance(label, str) == feature.textual:
        return label
    if not feature.textual and not isinstance(feature.labels[0], int | float):
        return label
    if not feature.textual:
        number = pd.to_numeric({"true": 1, "false": 0}.get(label.lower(), label), errors="coerce")
        if number == number:
            return np.asarray(number).item()
    elif any(not isinstance(key, str) for key in feature.codes) or str(label) in feature.codes:
        return str(label)
    raise InputError(
        f"column {feature.name!r} holds {label!r}, but the model's categories are "
        f"{'text' if feature.textual else 'numbers'}: {listing(feature.labels, 4)}. "
        "Give the labels that it was trained on."
    )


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
        dtype: Any = column.slice(0, 0).to_pandas().dtype
        if feature.kind == "any" and (is_numeric(column.type) or pa.types.is_null(column.type)):
            dtype = dtype if dtype.kind in "biuf" else None
            changes[index] = replace(feature, kind="number", dtype=dtype)
            continue
        encoded = pa.types.is_dictionary(column.type)
        listed = (column.dictionary if encoded else column.unique().sort()).to_pylist()
        labels = tuple(label for label in listed if label is not None and label == label)
        changes[index] = replace(feature, kind="open", labels=labels, dtype=dtype)
    return schema.updated(changes)
