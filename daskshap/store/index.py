"""A part's index, which says of each stored row what it was made from and where that lies.

It has hashes of the inputs, and none of their values. Within a partition, its rows are in the
order of the values.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.reducers.cells import windows_of
from daskshap.reducers.layout import Layout
from daskshap.storage import Folder
from daskshap.store.records import Home, Part, PartWindow
from daskshap.store.seals import sealed, unsealed

UNKNOWN = 0  # in place of a hash

NUMBERS = {
    "time": np.int64,
    "key": np.uint64,  # a hash of the time and the kept columns
    "inputs": np.uint64,  # and one of the columns that its model read
    "target": np.float64,  # the encoded label
    "home": np.int64,
    "line": np.int64,  # its place in that file
    "state": np.int8,
}
_PART = b"part"


class RowState(IntEnum):
    PRESENT = 0
    ABSENT = 1  # from the table, or from the period
    UNLABELLED = 2  # the table has the row, but no longer its label


class Notes(NamedTuple):
    """The names of an index's other columns. They change with the job, and are then not known."""

    segments: dict[str, str]  # by the table's column; a null is not known
    label: str
    weight: str
    scores: list[str]  # for labels that come when the model is gone

    @classmethod
    def of(cls, layout: Layout) -> "Notes":
        segments = {x: f"by {x}{layout.bins.get(x, '')}" for x in layout.segment_columns}
        scores = [f"score {at}" for at in range(len(layout.scored))]
        return cls(segments, f"label {layout.label}", f"weight {layout.weight}", scores)


def outcome_notes(index: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Labels and weights, under every name that the job has given them."""
    return {x: index[x] for x in index.column_names if x.startswith(("label ", "weight "))}


def noted(index: pa.Table, name: str) -> Array:
    """A column of numbers, which are NaN if the index lacks it."""
    is_there = name in index.column_names
    return np.asarray(index[name]).copy() if is_there else np.full(len(index), np.nan)


def write_index(folder: Folder, part: Part, index: pa.Table) -> None:
    """With the part's record inside. It is written last, and so marks the part as done."""
    distinct = ("key", "inputs", "time", "line", "score", "weight")
    repeating = [name for name in index.column_names if not name.startswith(distinct)]
    sink = pa.BufferOutputStream()
    pq.write_table(
        index.replace_schema_metadata({_PART: part.model_dump_json()}),
        sink,
        use_dictionary=repeating,
        column_encoding=dict.fromkeys(["time", "line"], "DELTA_BINARY_PACKED"),
        compression="none",
        write_statistics=False,
    )
    folder.write(str(part.index), sealed(sink.getvalue().to_pybytes()))


def read_index(folder: Folder, name: str) -> pa.Table:
    with unsealed(folder.read(name)) as (content, _):
        texts = ["folder"]
        file = pq.ParquetFile(pa.py_buffer(content), read_dictionary=texts)
        return file.read(use_threads=False)


def part_in(index: pa.Table) -> Part:
    return Part.model_validate_json(index.schema.metadata[_PART])


def described(part: Part, index: pa.Table, layout: Layout, names: Mapping[int, str]) -> Part:
    """The part, with what the ledger says of these rows. `names` are those of their homes."""
    state, home = np.asarray(index["state"]), np.asarray(index["home"])
    window, starts = pd.factorize(windows_of(np.asarray(index["time"]), layout), sort=True)
    counts = [
        np.bincount(window[chosen], minlength=len(starts)).tolist()
        for chosen in (slice(None), state == RowState.ABSENT, state == RowState.UNLABELLED)
    ]
    inhabited = set(np.unique(home[state != RowState.ABSENT]).tolist())
    homes = [
        Home(id=each, name=names[each], has_rows=each in inhabited)
        for each in np.unique(home).tolist()
    ]
    windows = list(map(PartWindow, starts.tolist(), *counts))
    return part.model_copy(update={"rows": len(index), "windows": windows, "homes": homes})
