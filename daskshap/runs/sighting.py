"""Describe rows as an index does: by their time, hashes of their content, and where they lie."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import weights_in
from daskshap.reducers.segments import values_of
from daskshap.scan.pieces import Chunk
from daskshap.scan.setup import Setup
from daskshap.store.index import NUMBERS, Notes
from daskshap.tables.hashes import row_hashes
from daskshap.tables.partitions import partition_path


def index_of(
    setup: Setup,
    chunks: list[Chunk],
    table: pa.Table,
    inputs: Iterable[str],
    scores: Array | None = None,
) -> pa.Table:
    """`table` is the chunks' rows, as one."""
    layout, labels = setup.layout, np.concatenate([chunk.labels for chunk in chunks])
    weights = weights_in(table, layout.weight)
    sizes = [len(chunk.lines) for chunk in chunks]
    times = np.concatenate([chunk.times for chunk in chunks])
    folders = [partition_path(chunk.source.file.partition) for chunk in chunks]
    return index_table(
        folders=texts(folders, np.repeat(np.arange(len(chunks)), sizes)),
        notes=notes_of(layout, segments_of(table, layout), labels, weights, scores),
        time=times,
        key=keys_of(setup, table, times),
        inputs=input_hashes(table, inputs),
        target=np.concatenate([chunk.targets for chunk in chunks]),
        home=np.repeat([chunk.source.record.home for chunk in chunks], sizes),
        line=np.concatenate([chunk.lines for chunk in chunks]),
    )


def index_table(folders: pa.Array, notes: dict[str, Any], **numbers: Any) -> pa.Table:
    """A number that is not given is 0."""
    columns = {
        name: np.broadcast_to(np.asarray(numbers.get(name, 0), kind), len(folders))
        for name, kind in NUMBERS.items()
    }
    return pa.table(columns | {"folder": folders} | notes)


def notes_of(
    layout: Layout,
    segments: dict[str, Any],
    labels: Array,
    weights: Array | None,
    scores: Array | None,
) -> dict[str, Any]:
    names = Notes.of(layout)
    notes = {names.segments[column]: texts for column, texts in segments.items()}
    if layout.label:
        notes[names.label] = labels
    if scores is not None:
        notes |= dict(zip(names.scores, scores, strict=True))
    return notes | ({names.weight: weights} if layout.weight else {})


def keys_of(setup: Setup, table: pa.Table, times: Array) -> Array:
    ids = [name for name in setup.data.copied if name != setup.data.time]
    return (row_hashes(table, ids) + row_hashes(pa.table({"": times}), [""])) | np.uint64(1)


def input_hashes(table: pa.Table, names: Iterable[str]) -> Array:
    """Odd, like keys, so that none is `UNKNOWN`."""
    return row_hashes(table, names) | np.uint64(1)


def segments_of(table: pa.Table, layout: Layout) -> dict[str, pa.Array]:
    return {name: values_of(table[name], name, layout.bins) for name in layout.segment_columns}


def texts(distinct: list[str], codes: Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(distinct, pa.string()))
