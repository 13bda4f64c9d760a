"""Explain or summarise a pandas, Dask or Spark DataFrame, where it lives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.engines.parcel import Held, Parcel
from daskshap.errors import InputError
from daskshap.explainers.attributor import Attributor
from daskshap.explainers.explainer import Explainer
from daskshap.explainers.method import Explained, slices
from daskshap.job import DataSection, ReduceSection
from daskshap.models.binding import arrow_column, column_names
from daskshap.models.rows import Rows
from daskshap.models.schema import find_columns
from daskshap.options import validated
from daskshap.reducers.encoding import decode, encode
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary, merge, sampled_interactions, summarise
from daskshap.results.findings import Findings
from daskshap.results.manifest import describe

_FAN_IN = 16


def explain(
    frame: Any, explainer: Explainer, keep: Sequence[str] | str = (), *, label: str | None = None
) -> Any:
    """The kept columns and each row's values, in the same kind of DataFrame; lazily, if it is lazy.

    `label` names the column of labels, for `scale="loss"`.
    """
    kept = _listed(keep)
    whole = frame
    task, frame = _Task.of(frame, explainer, kept, label)
    if isinstance(frame, pd.DataFrame):
        return _explain_pandas(frame, task, explainer)
    if _is_spark(frame):
        from pyspark.sql.pandas.types import from_arrow_schema
        from pyspark.sql.types import StructType

        attributor = task.attributor.open()
        own = from_arrow_schema(attributor.table(None, attributor.explain_nothing()).schema)
        fields = [whole.schema[name] for name in task.others] + own.fields
        return frame.mapInArrow(partial(_explain_arrow, task), StructType(fields))
    meta = _explain_pandas(frame._meta, task)
    return frame.map_partitions(_explain_pandas, _once(task), meta=meta, enforce_metadata=False)


def summarize(
    frame: Any,
    explainer: Explainer,
    time: str | None = None,
    window: str | None = None,
    by: Sequence[str] | str = (),
    interactions: bool = False,
    *,
    timezone: str = "UTC",
    keep: Sequence[str] | str = (),
    label: str | None = None,
    **settings: int,
) -> Findings:
    """Explain every row and keep only the summaries. The options are those of a job's `[reduce]`.

    `keep` names columns that identify the report's extreme rows.
    """
    reduce = validated(
        ReduceSection,
        {"window": window, "by": _listed(by), "interactions": interactions, **settings},
    )
    data = validated(
        DataSection, {"path": "frame", "time": time, "timezone": timezone, "keep": _listed(keep)}
    )
    if window and not time:
        raise InputError("a window needs a time column. Set `time`.")
    task, frame = _Task.of(frame, explainer, list(dict.fromkeys([*data.copied, *reduce.by])), label)
    attributor = task.attributor.open()
    layout = Layout.of(attributor, data, reduce)
    task = replace(task, layout=layout)
    if isinstance(frame, pd.DataFrame):
        blocks = explainer._batches(len(frame), 2**17)
        parts = explainer._spread(lambda each: _summarise(task, [frame.iloc[each]]), blocks)
        encoded = _merge(layout, parts)
    else:
        encoded = (
            _summarise_spark(frame, task, layout)
            if _is_spark(frame)
            else _summarise_dask(frame, task)
        )
    if encoded is None:
        raise InputError("the frame has no rows to summarise.")
    summary = decode(encoded, layout)
    if layout.interaction_rows:
        sample = summary.sample.uniform(layout.interaction_rows)
        summary = replace(summary, interactions=sampled_interactions(attributor, layout, sample))
    return Findings(summary, describe(attributor, summary))


@dataclass(frozen=True)
class _Task:
    attributor: Parcel[Attributor] | Held[Attributor]
    columns: list[Any]
    others: dict[
        Any, str
    ]  # the frame's own name for each column that is wanted besides the features
    label: Any
    layout: Layout | None = None

    @classmethod
    def of(
        cls, frame: Any, explainer: Explainer, others: list[str], label: str | None
    ) -> tuple[_Task, Any]:
        """The task, and the frame cut down to the columns that it reads."""
        if not isinstance(explainer, Explainer):
            raise InputError("the second argument must be an explainer: daskshap.Explainer(model).")
        if not (
            isinstance(frame, pd.DataFrame) or _is_spark(frame) or hasattr(frame, "map_partitions")
        ):
            raise InputError(
                f"expected a pandas, Dask or Spark DataFrame, got {type(frame).__name__}."
            )
        columns, attributor = list(frame.columns), explainer._attributor
        names = list(map(str, columns))
        wanted = find_columns([*others, *filter(None, [label])], names, "keep, time, by or label")
        exact = len(names) == len(attributor.question.model.schema.features)
        attributor = attributor.named_after(
            [name for at, name in enumerate(names) if exact or at not in wanted]
        )
        features = find_columns(
            attributor.question.model.schema.names, names, "the model's feature"
        )
        if attributor.question.options.scale == "loss" and not label:
            raise InputError("scale = 'loss' needs labels. Name their column in `label`.")
        attributor.check_kept(others)
        own = {columns[at]: name for at, name in zip(wanted, others, strict=False)}
        parcel = Held(attributor) if isinstance(frame, pd.DataFrame) else Parcel.of(attributor)
        used = [columns[at] for at in sorted({*wanted, *features})]
        task = cls(parcel, used, own, columns[wanted[-1]] if label else None)
        if _is_spark(frame):
            # Spark would read a dot in a name as a path, so the columns travel under plain names.
            plain = frame.toDF(*(f"c{at}" for at in range(len(columns))))
            return task, plain.select([f"c{columns.index(name)}" for name in used])
        return task, frame[used]

    def batches(self, table: Any) -> Iterator[tuple[pa.Table, Rows, Explained]]:
        """Each batch's other columns, rows and values. `table` is pandas's or Arrow's."""
        attributor = self.attributor.open()
        for each in slices(len(table), max(attributor.method.batch_rows, 128)):
            batch = (
                table.iloc[each]
                if isinstance(table, pd.DataFrame)
                else table[each].rename_columns(self.columns)
            )
            rows = self.bound(batch)
            others = pa.table({name: _column(batch, own) for own, name in self.others.items()})
            yield others, rows, attributor.explain_checked(rows)

    def bound(self, table: Any) -> Rows:
        return self.attributor.open().bind(
            table, None if self.label is None else _column(table, self.label)
        )


def _explain_pandas(
    frame: pd.DataFrame, task: _Task, threaded: Explainer | None = None
) -> pd.DataFrame:
    attributor = task.attributor.open()

    def values(block: slice) -> pa.Table:
        return attributor.table(None, attributor.explain_checked(task.bound(frame.iloc[block])))

    size = max(attributor.method.batch_rows, 128)
    blocks = threaded._batches(len(frame), size) if threaded else slices(len(frame), size)
    tables = threaded._spread(values, blocks) if threaded else list(map(values, blocks))
    explained = pa.concat_tables(
        tables or [attributor.table(None, attributor.explain_nothing())]
    ).to_pandas()
    kept = frame[list(task.others)].iloc[np.arange(len(frame)).repeat(len(attributor.output_names))]
    return pd.concat([kept.reset_index(drop=True), explained], axis=1).set_axis(kept.index)


def _explain_arrow(task: _Task, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for others, _, explained in task.batches(pa.table(batch)):
            yield from (
                task.attributor.open()
                .table(others.rename_columns(list(task.others)), explained)
                .to_batches()
            )


def _summarise(task: _Task, tables: Iterable[Any]) -> bytes | None:
    attributor, layout = task.attributor.open(), task.layout
    assert layout is not None
    return _encoded(
        summarise(attributor, layout, rows, explained, others)
        for table in tables
        for others, rows, explained in task.batches(table)
    )


def _merge(layout: Layout, parts: Iterable[bytes | None]) -> bytes | None:
    return _encoded(decode(part, layout) for part in parts if part)


def _encoded(summaries: Iterator[Summary]) -> bytes | None:
    first = next(summaries, None)
    return None if first is None else encode(merge(chain([first], summaries)))


def _summarise_dask(frame: Any, task: _Task) -> bytes | None:
    from dask import delayed

    once, layout = _once(task), _once(task.layout)
    parts = [delayed(_summarise)(once, [partition]) for partition in frame.to_delayed()]
    while len(parts) > 1:
        parts = [delayed(_merge)(layout, parts[each]) for each in slices(len(parts), _FAN_IN)]
    return parts[0].compute()  # type: ignore[no-any-return]


def _summarise_spark(frame: Any, task: _Task, layout: Layout) -> bytes | None:
    from pyspark.sql.functions import spark_partition_id

    def record(summary: bytes | None) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"summary": pa.array([summary], pa.binary())})

    def reduce(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return record(_summarise(task, map(pa.table, batches)))

    def combine(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return record(
            _merge(layout, (each.as_py() for batch in batches for each in batch["summary"]))
        )

    parts = frame.mapInArrow(reduce, "summary binary").withColumn("part", spark_partition_id())
    groups = parts.repartition(4, "part").sortWithinPartitions("part")
    return _merge(
        layout,
        (
            row[0] and bytes(row[0])
            for row in groups.mapInArrow(combine, "summary binary").collect()
        ),
    )


def _once(shared: Any) -> Any:
    """One node of the graph, which each worker fetches once."""
    from dask import delayed

    return delayed(shared, traverse=False)


def _column(table: Any, name: Any) -> pa.Array:
    return arrow_column(table, (column_names(table) or []).index(str(name)))


def _listed(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def _is_spark(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")
