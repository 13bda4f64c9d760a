"""Columns that hold several features each: arrays, lists and Spark's vectors."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.schema import Schema, find_columns
from daskshap.models.tabular import arrow_column, column_names, is_numeric

_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SPARSE = 0  # Spark's `type`


class UnknownWidths(InputError):
    """The model does not say which of its inputs are vectors, so only a table can."""


def unpacked(table: Any, schema: Schema) -> Any:
    """The table, with a column for each element of the model's vector columns."""
    names = column_names(table)
    present = set(names or ())
    packed = [each for each in schema.features if each.element and each.name not in present]
    if not packed or names is None:
        return table
    widths = Counter(each.element[0] for each in schema.features if each.element)
    vectors = list(dict.fromkeys(each.element[0] for each in packed if each.element))
    places = find_columns(vectors, names, "the model's vector of features")
    matrices = {
        name: _matrix(name, _as_arrow(table, place), widths[name])
        for name, place in zip(vectors, places, strict=True)
    }
    added = {x.name: matrices[x.element[0]][x.element[1]] for x in packed if x.element}
    if isinstance(table, pa.Table):
        return pa.table([*table.columns, *added.values()], [*names, *added])
    return pd.concat([table, pd.DataFrame(added, table.index)], axis=1)


def widths_in(table: Any) -> dict[str, int]:
    """The length of each column of vectors, going by its first row that has one."""
    widths = {}
    for at, name in enumerate(column_names(table) or []):
        if isinstance(table, pa.Table):
            cells = table.column(at).drop_null()[:1].to_pylist()
        else:
            cells = table.iloc[:, at].dropna().iloc[:1].tolist()
        for cell in cells:
            if isinstance(cell, dict) and cell.keys() == _SPARK_FIELDS:
                widths[name] = int(cell["size"] if cell["type"] == _SPARSE else len(cell["values"]))
            elif isinstance(cell, list | tuple | np.ndarray) or hasattr(cell, "toArray"):
                widths[name] = len(cell)
    return widths


def _spark_vectors(column: pa.Array) -> tuple[Array, Array, Array, Array]:
    """Each row's length; and for each stored number its row, its place and itself."""
    values, sparse = (
        column.field("values"),
        pc.equal(column.field("type"), _SPARSE).fill_null(False),
    )
    lengths, rows, places, numbers = _lists(values)
    is_sparse = sparse.to_numpy(zero_copy_only=False)
    if is_sparse.any():
        places[is_sparse[rows]] = column.field("indices").filter(sparse).flatten().to_numpy()
        lengths[is_sparse] = column.field("size").filter(sparse).to_numpy()
    return lengths, rows, places, numbers


def _as_arrow(table: Any, place: int) -> pa.Array:
    if isinstance(table, pd.DataFrame) and table.dtypes.iloc[place] == np.dtype(object):
        cells = table.iloc[:, [place]]
        return arrow_column(cells.map(lambda x: x.toArray() if hasattr(x, "toArray") else x), 0)
    return arrow_column(table, place)


def _matrix(name: str, column: pa.Array, width: int) -> Array:
    """(elements, rows). A null is missing in every element."""
    column = getattr(column, "storage", column)  # of an extension type, such as a tensor
    valid = column.is_valid().to_numpy(zero_copy_only=False)
    matrix = np.repeat(np.where(valid, 0.0, np.nan)[None], width, axis=0)
    column, kind = column.drop_null(), column.type
    if not len(column):
        return matrix
    if pa.types.is_struct(kind) and set(kind.names) == _SPARK_FIELDS:
        lengths, rows, places, numbers = _spark_vectors(column)
    elif "list" in str(kind) and is_numeric(getattr(kind, "value_type", pa.null())):
        lengths, rows, places, numbers = _lists(column)
    else:
        raise InputError(
            f"column {name!r} holds {kind} values, but the model takes a vector of {width} numbers "
            "there. If they are in separate columns, list those in `features`."
        )
    if (lengths != width).any():
        raise InputError(
            f"column {name!r} has a vector of {lengths[lengths != width][0]} numbers, but the "
            f"model takes {width} there. Give the vectors that it was trained on."
        )
    matrix[places, np.flatnonzero(valid)[rows]] = numbers
    return matrix


def _lists(column: pa.Array) -> tuple[Array, Array, Array, Array]:
    lengths = np.array(pc.list_value_length(column).fill_null(0))
    rows = np.repeat(np.arange(len(column)), lengths)
    places = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    numbers = column.flatten().cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return lengths, rows, places, numbers
