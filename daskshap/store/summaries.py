"""Summaries as bytes: one compressed Arrow record, with no pickle in it."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Reducer
from daskshap.reducers.summary import REDUCERS, Summary, merge
from daskshap.store.migrations import migrated
from daskshap.store.seals import DamagedError, sealed, unsealed

_LAYOUT_SCHEMA = (
    *("outputs", "players", "features", "player_of", "labels", "ids", "time", "timezone"),
    *("window", "by", "pairs", "interaction_rows", "sample_rows", "summary_mb"),
    *("bins", "goal", "scored", "threshold", "label", "weight", "weight_unit"),
)


def encode(summary: Summary, with_layout: bool = False) -> bytes:
    columns, shapes = {}, {}
    for reducer in summary.states:
        for field, kind in reducer.schema.items():
            name, value = f"{reducer.name}.{field}", getattr(summary[reducer], field)
            if kind is pa.Table:
                for each in value.column_names:
                    columns[f"{name}.{each}"] = value[each].combine_chunks()
            else:
                columns[name], shapes[name] = pa.array(value.ravel()), value.shape
    layout = stored_layout(summary.layout) if with_layout else None
    header = json.dumps({"cells": summary.cells, "shapes": shapes, "layout": layout})
    lists = [pa.LargeListArray.from_arrays([0, len(each)], each) for each in columns.values()]
    record = pa.record_batch(lists, list(columns), metadata={"summary": header})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(sink, record.schema, options=options) as writer:
        writer.write(record)
    return sealed(bytes(sink.getvalue()))


def stored_layout(layout: Layout) -> dict[str, Any]:
    return {key: getattr(layout, key) for key in _LAYOUT_SCHEMA}


def decode(stored: bytes, layout: Layout | None = None) -> Summary:
    with unsealed(stored) as (content, version):
        options = pa.ipc.IpcReadOptions(use_threads=False)
        record = pa.ipc.open_file(content, options=options).get_batch(0)
        header = json.loads(record.schema.metadata[b"summary"])
        arrays = {name: record[name].values for name in record.schema.names}
        for name, shape in header["shapes"].items():
            # A writable copy, or Numba would compile a second variant for it.
            arrays[name] = arrays[name].to_numpy().reshape(shape).copy()
        header = migrated("summary", header | {"arrays": arrays}, version)
        cells = [(window, segment) for window, segment in header["cells"]]
        own = {name.partition(".")[0] for name in header["arrays"]}  # a reference may lack some
        states = {x: _state(x, header["arrays"]) for x in REDUCERS if x.name in own}
        return Summary(layout or Layout(**header["layout"]), cells, states)


def _state(reducer: type[Reducer], arrays: dict[str, Any]) -> Reducer:
    fields = {}
    for field, kind in reducer.schema.items():
        name = f"{reducer.name}.{field}"
        if kind is pa.Table:
            own = [each for each in arrays if each.startswith(f"{name}.")]
            fields[field] = pa.table({each.removeprefix(f"{name}."): arrays[each] for each in own})
        elif np.issubdtype(arrays[name].dtype, kind):
            fields[field] = arrays[name]
        else:
            raise DamagedError
    return reducer(**fields)


def encode_part(summary: Summary | None) -> bytes:
    """Summaries travel encoded, which compresses them. That of no rows is empty."""
    return encode(summary) if summary else b""


def merge_parts(layout: Layout, parts: Iterable[bytes]) -> Summary | None:
    return merge(decode(part, layout) for part in parts if part)
