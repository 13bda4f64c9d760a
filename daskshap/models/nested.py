"""Lists and structs, which only a black box can take. Each cell is one label: its text as JSON."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.schema import Labels

_SPELT_AS_TEXT = re.compile(r": (timestamp\[|date\d|decimal\d)")  # in the text of Arrow's type
_NOT_IN_JSON = re.compile(r": (\w*binary|time\d|duration\[)")


def is_nested(kind: Any) -> bool:
    return isinstance(kind, pa.DataType) and pa.types.is_nested(kind)


def as_labels(column: pa.Array, name: str) -> pa.Array:
    """Any other column stays as it is."""
    if not is_nested(column.type):
        return column
    if _NOT_IN_JSON.search(str(column.type)):
        raise InputError(
            f"column {name!r} holds {column.type} values, which daskshap cannot hand to a model. "
            "Store them as numbers or text, or list the other columns in `features`."
        )
    cells = column.to_pylist()
    texts = [None if x is None else json.dumps(x, default=str, ensure_ascii=False) for x in cells]
    return pa.array(texts, pa.string())


def from_labels(labels: Labels, kind: pa.DataType) -> Array:
    cells = [json.loads(label) for label in labels]
    if _SPELT_AS_TEXT.search(str(kind)):
        cells = pa.array(cells).cast(kind).to_pylist()
    return np.fromiter(cells, object, len(cells))
