"""Reduce each partition of a DataFrame where it lies, and combine the parts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from daskshap.arrays import slices
from daskshap.engines.broadcast import Broadcast
from daskshap.explainers.method import Method
from daskshap.explainers.threads import in_threads
from daskshap.frames.columns import Selection, is_polars, is_spark, renamed

# Parts travel as bytes.
Reduce = Callable[[Iterable[Any]], bytes]  # of pandas or Arrow tables
Combine = Callable[[Iterable[bytes]], bytes]

_FAN_IN = 16
_THREAD_ROWS = 2**17


def reduced(
    selection: Selection, method: Method, reduce: Reduce, combine: Combine, polars_rows: int
) -> Iterable[bytes]:
    """A few parts, for the caller to merge.

    `method` decides the threads of a local frame. Polars holds `polars_rows` in memory at once.
    """
    frame = selection.frame
    if isinstance(frame, pd.DataFrame):
        return in_threads(method, lambda rows: reduce([frame.iloc[rows]]), len(frame), _THREAD_ROWS)
    if is_polars(frame):
        return _on_polars(frame, method, reduce, polars_rows)
    if is_spark(frame):
        return _on_spark(frame, selection.names, reduce, combine)
    return _on_dask(frame, reduce, combine)


def _on_polars(frame: Any, method: Method, reduce: Reduce, rows: int) -> Iterator[bytes]:
    for batch in frame.lazy().collect_batches(chunk_size=rows):
        table = batch.to_arrow()
        yield from in_threads(
            method, partial(_reduce_some, reduce, table), len(table), _THREAD_ROWS
        )


def _reduce_some(reduce: Reduce, table: pa.Table, rows: slice) -> bytes:
    return reduce([table[rows]])


def _on_dask(frame: Any, reduce: Reduce, combine: Combine) -> list[bytes]:
    from dask import delayed

    # Each is one node of the graph, which a worker fetches once.
    reducing = delayed(Broadcast.of(reduce), traverse=False)
    combining = delayed(combine, traverse=False)
    reduce_partition = delayed(lambda shared, partition: shared.open()([partition]))
    combine_parts = delayed(lambda function, parts: function(parts))
    parts = [reduce_partition(reducing, partition) for partition in frame.to_delayed()]
    while len(parts) > 1:
        parts = [combine_parts(combining, parts[each]) for each in slices(len(parts), _FAN_IN)]
    return [parts[0].compute()]


def _on_spark(frame: Any, names: list[str], reduce: Reduce, combine: Combine) -> list[bytes]:
    from pyspark.sql.functions import spark_partition_id

    shared = Broadcast.of(reduce)

    def reduce_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"summary": [shared.open()(renamed(batches, names))]})

    def combine_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (each.as_py() for batch in batches for each in batch["summary"])
        yield pa.record_batch({"summary": [combine(parts)]})

    parts = frame.mapInArrow(reduce_partition, "summary binary")
    groups = parts.withColumn("part", spark_partition_id()).repartition(4, "part")
    combined = groups.sortWithinPartitions("part").mapInArrow(combine_parts, "summary binary")
    return [bytes(row[0]) for row in combined.collect()]
