"""Look into a user's table, whether it is pandas, Arrow or a matrix."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from daskshap.arrays import Array
from daskshap.errors import InputError, first_line
from daskshap.models.schema import Schema, find_columns

_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)


def as_table(data: Any) -> Any:
    """A pandas or Arrow table, or a matrix. A series, a vector or a dict of values is one row."""
    if isinstance(data, pd.DataFrame | pa.Table) or sparse.issparse(data):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if records := as_records(data):
        return pd.DataFrame(records)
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


def as_records(data: Any) -> list[dict[Any, Any]] | None:
    """If it is a dict of one row's values, or a list of such."""
    if isinstance(data, dict):
        return [data] if any(map(_is_one_value, data.values())) else None
    are_dicts = isinstance(data, list | tuple) and all(isinstance(each, dict) for each in data)
    return list(data) if are_dicts else None


def _is_one_value(cell: Any) -> bool:
    return isinstance(cell, str | int | float) or np.ndim(cell) == 0


def column_names(table: Any) -> list[str] | None:
    if isinstance(table, pa.Table):
        return list(table.column_names)
    return [str(name) for name in table.columns] if isinstance(table, pd.DataFrame) else None


def column_types(table: Any) -> tuple[Any, ...]:
    """Equal for tables that bind alike."""
    if isinstance(table, pa.Table):
        return (*table.column_names, *table.schema.types)
    if isinstance(table, pd.DataFrame):
        return (*table.columns, *(kind.name for kind in table.dtypes))
    return type(table), table.dtype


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


def rows_at(table: Any, chosen: Array) -> Any:
    if isinstance(table, pa.Table):  # `take` refuses Polars' views of text
        return pa.concat_tables([table[:0], *(table.slice(row, 1) for row in chosen)])
    if isinstance(table, pd.DataFrame):
        return table.take(chosen)
    return (table.tocsr() if sparse.issparse(table) else table)[chosen]


def arrow_columns(table: Any, names: list[str]) -> pa.Table:
    places = find_columns(names, column_names(table) or [], "the column") if names else []
    return pa.table([arrow_column(table, place) for place in places], names)


def is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in _NUMERIC)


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


def densify(matrix: Any, absent: float) -> Array:
    cells = sparse.coo_array(matrix, copy=True)
    cells.sum_duplicates()
    dense = np.full(cells.shape, absent, np.result_type(cells.dtype, np.float32), order="F")
    dense[cells.row, cells.col] = cells.data + 0  # so that no stored zero is negative
    return dense
