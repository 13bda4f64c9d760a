"""Each row's values, in the kind of DataFrame that the rows came in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.config.options import Reasons, validated
from daskshap.engines.broadcast import Broadcast
from daskshap.explainer import Explainer
from daskshap.explainers.reasons import Reasoner
from daskshap.explainers.threads import in_threads
from daskshap.frames.columns import Selection, is_polars, is_spark, listed, outputs, renamed, select
from daskshap.task import Task


def explain(
    frame: Any,
    explainer: Explainer,
    keep: Sequence[str] | str = (),
    *,
    label: str | None = None,
    reasons: Mapping[str, Any] | None = None,
) -> Any:
    """Explain every row of a DataFrame, where it lives.

    Args:
        frame: A pandas, Polars, Dask or Spark DataFrame.
        explainer: The model's `Explainer`.
        keep: Columns to copy beside the values, such as an id.
        label: The column of labels, for `scale="loss"`.
        reasons: Adds each row's reasons. It has the keys of a job's `[reasons]`: `top`,
            `direction`, `only` and `names`.

    Returns:
        The same kind of DataFrame, with the columns of a job's `values/`. It is lazy if `frame` is.

    Example:
        >>> daskshap.explain(homes, explainer, keep="id").head(2).round(6)
           id  phi_rooms  phi_age  base_value  model_output
        0   0      -40.0      9.5       170.0         139.5
        1   1      -20.0      9.5       170.0         159.5
    """
    selection = select(frame, explainer, listed(keep), label)
    reasoner = None
    if reasons is not None:
        reasoner = Reasoner.of(validated(Reasons, reasons), selection.method.game.players)
    task = Task(selection.method, list(map(str, selection.others)), None, label, reasoner)
    task.try_on(selection.first_rows)
    if is_spark(frame):
        return _on_spark(task, selection, frame.schema)
    frame, kept = selection.frame, selection.others
    task = replace(task, kept=[])  # the frame's library copies those itself, whatever their types
    if is_polars(frame):
        return _on_polars(task, frame, kept)
    if isinstance(frame, pd.DataFrame):
        parts = in_threads(task.method, lambda rows: _values(task, frame.iloc[rows]), len(frame))
        return _beside(frame[kept], pa.concat_tables(parts), task)
    from dask import delayed

    shared = delayed(Broadcast.of(task), traverse=False)  # one node, which workers fetch once
    meta = _beside(frame._meta[kept], task.empty_values(), task)
    return frame.map_partitions(_on_partition, shared, kept, meta=meta, enforce_metadata=False)


def _on_partition(frame: pd.DataFrame, shared: Broadcast[Task], kept: list[Any]) -> pd.DataFrame:
    task = shared.open()
    return _beside(frame[kept], _values(task, frame), task)


def _values(task: Task, frame: Any) -> pa.Table:
    return pa.concat_tables(output.values for output in outputs(task, [frame]))


def _beside(kept: pd.DataFrame, values: pa.Table, task: Task) -> pd.DataFrame:
    kept = kept.iloc[np.arange(len(kept)).repeat(len(task.method.game.output_names))]
    return pd.concat([kept.reset_index(drop=True), values.to_pandas()], axis=1).set_axis(kept.index)


def _on_polars(task: Task, frame: Any, kept: list[str]) -> Any:
    import polars

    def beside(rows: Any, values: pa.Table) -> Any:
        lines = np.arange(len(rows)).repeat(len(task.method.game.output_names))
        return polars.DataFrame(
            [*(rows[name].gather(lines) for name in kept), *polars.DataFrame(values)]
        )

    def explain_batch(rows: Any) -> Any:
        table = rows.to_arrow()
        parts = in_threads(task.method, lambda some: _values(task, table[some]), len(table))
        return beside(rows, pa.concat_tables(parts))

    if isinstance(frame, polars.DataFrame):
        return explain_batch(frame)
    schema = beside(polars.DataFrame(schema=frame.collect_schema()), task.empty_values()).schema
    # A filter or a choice of the result's columns says nothing about the input's.
    fenced = dict.fromkeys(("predicate_pushdown", "projection_pushdown", "slice_pushdown"), False)
    return frame.map_batches(explain_batch, schema=schema, streamable=True, **fenced)


def _on_spark(task: Task, selection: Selection, schema: Any) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    shared, names = Broadcast.of(task), selection.names

    def explain_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for output in outputs(shared.open(), renamed(batches, names)):
            yield from output.values.to_batches()

    results = from_arrow_schema(replace(task, kept=[]).empty_values().schema)
    fields = [schema[name] for name in selection.others] + results.fields
    return selection.frame.mapInArrow(explain_partition, StructType(fields))
