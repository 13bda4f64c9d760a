"""Summaries as bytes: one compressed Arrow record, with no pickle in it."""

from __future__ import annotations

import json
from typing import Any

import pyarrow as pa

from daskshap.reducers.dependence import Dependence
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, Tallies


def encode(summary: Summary, with_layout: bool = False) -> bytes:
    parts = {
        "distributions": vars(summary.tallies.distributions),
        "tallies": {"unseen": summary.tallies.unseen},
        "dependence": vars(summary.dependence),
        "interactions": vars(summary.interactions),
        "sample": {name: each for name, each in vars(summary.sample).items() if name != "texts"},
    }
    arrays = {f"{part}.{name}": each for part in parts for name, each in parts[part].items()}
    texts = summary.sample.texts
    columns = {name: pa.array(array.ravel()) for name, array in arrays.items()}
    columns |= {f"texts.{name}": texts[name].combine_chunks() for name in texts.column_names}
    shapes = {name: array.shape for name, array in arrays.items()}
    layout = vars(summary.layout) if with_layout else None
    header = json.dumps(
        {"cells": summary.cells, "worst": summary.worst, "shapes": shapes, "layout": layout}
    )
    lists = [pa.LargeListArray.from_arrays([0, len(each)], each) for each in columns.values()]
    record = pa.record_batch(lists, list(columns), metadata={"summary": header})
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_file(sink, record.schema, options=options) as writer:
        writer.write(record)
    return bytes(sink.getvalue())


def decode(content: bytes, layout: Layout | None = None) -> Summary:
    record = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(
        0
    )
    header = json.loads(record.schema.metadata[b"summary"])
    parts: dict[str, dict[str, Any]] = {"texts": {}}
    for key, column in zip(record.schema.names, record.columns, strict=True):
        part, _, name = key.partition(".")
        values = column.values
        if part != "texts":  # a writable copy, or Numba would compile a second variant for it
            values = values.to_numpy().reshape(header["shapes"][key]).copy()
        parts.setdefault(part, {})[name] = values
    return Summary(
        layout or Layout(**header["layout"]),
        [(window, segment) for window, segment in header["cells"]],
        Tallies(Distributions(**parts["distributions"]), **parts["tallies"]),
        Dependence(**parts["dependence"]),
        Interactions(**parts["interactions"]),
        Sample(**parts["sample"], texts=pa.table(parts["texts"])),
        header["worst"],
    )
