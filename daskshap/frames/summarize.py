"""The summary of a DataFrame: each partition is reduced where it lies, and the parts merged."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from daskshap.arrays import slices
from daskshap.engines.broadcast import Broadcast
from daskshap.errors import InputError
from daskshap.explainers.explainer import Explainer
from daskshap.explainers.threads import in_threads
from daskshap.frames.columns import Selection, is_polars, is_spark, listed, outputs, renamed, select
from daskshap.job import DataSection, ReduceSection
from daskshap.options import validated
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, merge
from daskshap.results.description import describe
from daskshap.results.summarised import SummaryResults
from daskshap.store.summaries import decode, encode
from daskshap.task import Task

_FAN_IN = 16
_POLARS_ROWS = 2**18  # in memory at once


def summarize(
    frame: Any,
    explainer: Explainer,
    time: str | None = None,
    window: str | None = None,
    by: Sequence[str] | str = (),
    interactions: bool = False,
    *,
    timezone: str = "UTC",
    time_format: str | None = None,
    keep: Sequence[str] | str = (),
    label: str | None = None,
    **settings: int,
) -> SummaryResults:
    """Explain every row and keep only the summaries. The options are those of a job's `[reduce]`.

    `keep` names columns that identify the report's extreme rows.
    """
    reductions = {"window": window, "by": listed(by), "interactions": interactions, **settings}
    reduce = validated(ReduceSection, reductions)
    columns = {"time": time, "timezone": timezone, "time_format": time_format, "keep": listed(keep)}
    data = validated(DataSection, {"path": "frame", **columns})
    if window and not time:
        raise InputError("a window needs a time column. Set `time`.")
    selection = select(frame, explainer, listed([*data.copied, *reduce.by]), label)
    method, frame = selection.method, selection.frame
    layout = Layout.of(method, data, reduce)
    task = Task(method, None, layout, label)
    parts: Iterable[bytes]
    if isinstance(frame, pd.DataFrame):
        parts = in_threads(method, lambda at: _reduce(task, [frame.iloc[at]]), len(frame), 2**17)
    elif is_polars(frame):
        parts = _on_polars(task, frame)
    else:
        parts = _on_spark(task, selection) if is_spark(frame) else _on_dask(task, frame)
    summary = _merged(layout, parts)
    if summary is None:
        raise InputError("the frame has no rows to summarise.")
    if layout.interaction_rows:
        sample = summary[Sample].uniform(layout.interaction_rows)
        summary = summary.with_state(Interactions.of_sample(method, layout, sample))
    return SummaryResults(summary, describe(method, summary))


def _reduce(task: Task, tables: Iterable[Any]) -> bytes:
    """Summaries travel encoded, which compresses them. That of no rows is empty."""
    summary = merge(output.summary for output in outputs(task, tables) if output.summary)
    return encode(summary) if summary else b""


def _merged(layout: Any, parts: Iterable[bytes]) -> Summary | None:
    return merge(decode(part, layout) for part in parts if part)


def _combine(layout: Any, parts: Iterable[bytes]) -> bytes:
    summary = _merged(layout, parts)
    return encode(summary) if summary else b""


def _on_polars(task: Task, frame: Any) -> Iterator[bytes]:
    for batch in frame.lazy().collect_batches(chunk_size=_POLARS_ROWS):
        table = batch.to_arrow()
        reduce = partial(_reduce_some, task, table)
        yield from in_threads(task.method, reduce, len(table), 2**17)


def _reduce_some(task: Task, table: pa.Table, rows: slice) -> bytes:
    return _reduce(task, [table[rows]])


def _on_dask(task: Task, frame: Any) -> list[bytes]:
    from dask import delayed

    # Each is one node of the graph, which a worker fetches once.
    shared, layout = (delayed(each, traverse=False) for each in (Broadcast.of(task), task.layout))
    reduce = delayed(lambda shared, partition: _reduce(shared.open(), [partition]))
    parts = [reduce(shared, partition) for partition in frame.to_delayed()]
    while len(parts) > 1:
        parts = [delayed(_combine)(layout, parts[each]) for each in slices(len(parts), _FAN_IN)]
    return [parts[0].compute()]


def _on_spark(task: Task, selection: Selection) -> list[bytes]:
    from pyspark.sql.functions import spark_partition_id

    shared, names, layout = Broadcast.of(task), selection.names, task.layout

    def reduce(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"summary": [_reduce(shared.open(), renamed(batches, names))]})

    def combine(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (each.as_py() for batch in batches for each in batch["summary"])
        yield pa.record_batch({"summary": [_combine(layout, parts)]})

    parts = selection.frame.mapInArrow(reduce, "summary binary")
    groups = parts.withColumn("part", spark_partition_id()).repartition(4, "part")
    combined = groups.sortWithinPartitions("part").mapInArrow(combine, "summary binary")
    return [bytes(row[0]) for row in combined.collect()]
