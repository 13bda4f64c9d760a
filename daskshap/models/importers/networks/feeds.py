"""From a table's columns to a network's input tensors, and from its outputs back."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...]  # of one row
    dtype: Any  # NumPy's; `object` for text

    @property
    def width(self) -> int:
        return math.prod(self.shape)


def schema_of(inputs: Sequence[Input]) -> Schema:
    """The inputs take the columns in turn. Several inputs of one column each name them."""
    named = len(inputs) > 1 and all(each.width == 1 for each in inputs)
    kinds: list[Any] = [
        "open" if x.dtype == object else "any" for x in inputs for _ in range(x.width)
    ]
    names = Schema.of([each.name for each in inputs] if named else None, len(kinds)).names
    return Schema(tuple(map(Feature, names, kinds)), named, arrays_hold_codes=True)


def feeds(inputs: Sequence[Input], rows: Rows) -> list[Array]:
    _refuse_unseen(rows)
    tensors, start = [], 0
    for each in inputs:
        places = range(start, start + each.width)
        if each.dtype == object:
            columns = np.array([_texts(rows, at) for at in places])
        else:
            columns = rows.columns[start : places.stop]
        if np.dtype(each.dtype).kind in "biu":
            _require_whole(columns, rows.schema.names[start:])
        with np.errstate(over="ignore"):
            tensors.append(columns.T.astype(each.dtype, order="C").reshape(-1, *each.shape))
        start = places.stop
    return tensors


def design_of(inputs: Sequence[Input], rows: Rows) -> Array:
    """The columns, rounded as the network gets them."""
    flat = [
        x.reshape(len(rows), each.width).T
        for x, each in zip(feeds(inputs, rows), inputs, strict=True)
    ]
    return np.concatenate(flat, dtype=np.float64)


def side_by_side(outputs: Sequence[Array], rows: int) -> Array:
    """(rows, outputs)"""
    if odd := [each.shape for each in outputs if each.shape[:1] != (rows,) and rows > 1]:
        raise InputError(
            f"the network returned shape {odd[0]} for {rows} rows. Its first axis must be the rows."
        )
    return np.hstack([each.reshape(rows, -1) for each in outputs])


def in_fixed_batches(
    run: Callable[[list[Array]], Array], batch: int, tensors: list[Array]
) -> Array:
    """For a network that takes one number of rows. `run` gets (batches, rows, ...) tensors."""
    rows = len(tensors[0])
    filled = np.arange(-(-rows // batch) * batch).reshape(-1, batch) % rows
    output = run([tensor[filled] for tensor in tensors])
    return output.reshape(filled.size, -1)[:rows]


def _texts(rows: Rows, feature: int) -> Array:
    return rows.by_label(feature, np.array(list(map(str, rows.labels(feature))), object), "")


def _require_whole(columns: Array, names: list[str]) -> None:
    if (odd := ~np.isfinite(columns) | (columns != np.trunc(columns))).any():
        raise InputError(
            f"column {names[odd.any(axis=1).argmax()]!r} holds {columns[odd][0]}, but the network "
            "takes whole numbers there. Fill and code it as in training, and list the features in "
            "the order of the network's inputs."
        )


def _refuse_unseen(rows: Rows) -> None:
    for at, unseen in rows.unseen().items():
        if labels := [rows.labels(at)[int(code)] for code in np.unique(rows.columns[at, unseen])]:
            raise InputError(
                f"column {rows.schema.names[at]!r} holds {listing(labels)}, which `categories` "
                "does not list. A network has no code for that, so replace it with one that it has."
            )
