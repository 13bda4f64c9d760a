"""Describe rows as an index does: by their time, hashes of their content, and where they lie."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.reducers.cells import as_text
from daskshap.scan.pieces import Chunk
from daskshap.scan.setup import Setup
from daskshap.store.index import NUMBERS, SEGMENT
from daskshap.tables.hashes import row_hashes
from daskshap.tables.partitions import partition_path


def index_of(setup: Setup, chunks: list[Chunk], table: pa.Table, inputs: Iterable[str]) -> pa.Table:
    """`table` is the chunks' rows, as one."""
    sizes = [len(chunk.lines) for chunk in chunks]
    times = np.concatenate([chunk.times for chunk in chunks])
    folders = [partition_path(chunk.source.file.partition) for chunk in chunks]
    return index_table(
        folders=texts(folders, np.repeat(np.arange(len(chunks)), sizes)),
        segments=segments_of(table, setup.layout.by),
        time=times,
        key=keys_of(setup, table, times),
        inputs=input_hashes(table, inputs),
        target=np.concatenate([chunk.targets for chunk in chunks]),
        home=np.repeat([chunk.source.record.home for chunk in chunks], sizes),
        line=np.concatenate([chunk.lines for chunk in chunks]),
    )


def index_table(folders: pa.Array, segments: dict[str, Any], **numbers: Any) -> pa.Table:
    """A number that is not given is 0."""
    columns = {
        name: np.broadcast_to(np.asarray(numbers.get(name, 0), kind), len(folders))
        for name, kind in NUMBERS.items()
    }
    return pa.table(columns | {"folder": folders} | {SEGMENT + x: segments[x] for x in segments})


def keys_of(setup: Setup, table: pa.Table, times: Array) -> Array:
    ids = [name for name in setup.data.copied if name != setup.data.time]
    return (row_hashes(table, ids) + row_hashes(pa.table({"": times}), [""])) | np.uint64(1)


def input_hashes(table: pa.Table, names: Iterable[str]) -> Array:
    """Odd, like keys, so that none is `UNKNOWN`."""
    return row_hashes(table, names) | np.uint64(1)


def segments_of(table: pa.Table, by: list[str]) -> dict[str, pa.Array]:
    return {name: as_text(table[name], name).fill_null("(null)") for name in by}


def texts(distinct: list[str], codes: Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(distinct, pa.string()))
