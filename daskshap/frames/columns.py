"""Which of a DataFrame's columns a task reads."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from daskshap.arrays import slices
from daskshap.errors import InputError
from daskshap.explainers.explainer import Explainer
from daskshap.explainers.method import Method
from daskshap.models.model import SETTLING_ROWS
from daskshap.models.schema import find_columns
from daskshap.task import Output, Task


class Selection(NamedTuple):
    method: Method
    frame: Any  # cut down to the columns that are read
    names: list[str]  # of those columns; on Spark they travel under plain ones
    others: list[Any]  # the frame's own name for each column wanted besides the features


def select(frame: Any, explainer: Explainer, others: list[str], label: str | None) -> Selection:
    if not isinstance(explainer, Explainer):
        raise InputError("the second argument must be an explainer: daskshap.Explainer(model).")
    known = is_spark(frame) or is_polars(frame) or hasattr(frame, "map_partitions")
    if not (known or isinstance(frame, pd.DataFrame)):
        raise InputError(
            f"expected a pandas, Polars, Dask or Spark DataFrame, got {type(frame).__name__}."
        )
    columns = list(frame.collect_schema() if is_polars(frame) else frame.columns)
    names = list(map(str, columns))
    wanted = find_columns([*others, *filter(None, [label])], names, "keep, time, by or label")
    method = explainer._method_for(
        _first_rows(frame, columns, explainer), [names[at] for at in wanted]
    )
    offset = find_columns(list(filter(None, [method.game.options.offset])), names, "the offset")
    features = find_columns(
        method.game.model.schema.stored_as(set(names)), names, "the model's feature"
    )
    if method.game.options.scale == "loss" and not label:
        raise InputError("scale = 'loss' needs labels. Name their column in `label`.")
    used = sorted({*wanted, *features, *offset})
    if is_spark(frame):  # which would read a dot in a name as a path
        plain = frame.toDF(*(f"c{at}" for at in range(len(columns))))
        frame = plain.select([f"c{at}" for at in used])
    elif is_polars(frame):
        from polars import nth

        frame = frame.select(nth(used))  # by name, it would take ^a$ for a pattern
    else:
        frame = frame[[columns[at] for at in used]]
    own_names = [columns[at] for at in wanted[: len(others)]]
    return Selection(method, frame, [names[at] for at in used], own_names)


def _first_rows(frame: Any, columns: list[Any], explainer: Explainer) -> Any:
    """Of a lazy frame, none are computed unless the model needs them to make out its columns."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if not explainer._needs_rows:
        return pd.DataFrame(columns=columns)
    if is_polars(frame):
        return frame.lazy().head(SETTLING_ROWS).collect().to_arrow()
    if is_spark(frame):
        return frame.limit(SETTLING_ROWS).toPandas()
    parts = (frame.partitions[at].head(SETTLING_ROWS) for at in range(frame.npartitions))
    with warnings.catch_warnings(action="ignore"):  # that a partition has fewer rows
        return next(filter(len, parts), frame._meta)


def outputs(task: Task, tables: Iterable[Any]) -> Iterator[Output]:
    """Of pandas or Arrow tables, in batches of a bounded size."""
    for table in tables:
        rows = table.iloc if isinstance(table, pd.DataFrame) else table
        for batch in slices(len(table), max(task.method.batch_rows, 128)) or [slice(0)]:
            yield from task.run([rows[batch]])


def renamed(batches: Iterable[pa.RecordBatch], names: list[str]) -> Iterator[pa.Table]:
    return (pa.table(batch).rename_columns(names) for batch in batches)


def listed(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def is_spark(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")


def is_polars(frame: Any) -> bool:
    return type(frame).__module__.startswith("polars") and hasattr(frame, "collect_schema")
