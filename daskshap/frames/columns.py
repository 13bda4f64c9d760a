"""Which of a DataFrame's columns a task reads."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from daskshap.arrays import slices
from daskshap.config.sections import By, ReduceSection, columns_in
from daskshap.errors import InputError, naming
from daskshap.explainer import Explainer
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.models.model import SETTLING_ROWS
from daskshap.models.schema import find_columns
from daskshap.models.tabular import arrow_column
from daskshap.reducers.segments import Bins, bins_for, may_be_cut
from daskshap.task import Output, Task


class Selection(NamedTuple):
    methods: list[Method]  # one for each explainer
    frame: Any  # cut down to the columns that are read
    names: list[str]  # of those columns; on Spark they travel under plain ones
    others: list[Any]  # the frame's own name for each column wanted besides the features
    first_rows: Any  # with all columns; of a lazy frame, none unless a model needs them

    @property
    def method(self) -> Method:
        [only] = self.methods
        return only


def select(frame: Any, explainer: Explainer, others: list[str], label: str | None) -> Selection:
    if not isinstance(explainer, Explainer):
        raise InputError("the second argument must be an explainer: daskshap.Explainer(model).")
    return select_for_several(frame, {"": explainer}, others, label)


def select_for_several(
    frame: Any, explainers: Mapping[str, Explainer], others: list[str], label: str | None
) -> Selection:
    """An error about one of the explainers starts with its key, unless that is empty."""
    known = is_spark(frame) or is_polars(frame) or hasattr(frame, "map_partitions")
    if not (known or isinstance(frame, pd.DataFrame)):
        raise InputError(
            f"expected a pandas, Polars, Dask or Spark DataFrame, got {type(frame).__name__}."
        )
    columns = list(frame.collect_schema() if is_polars(frame) else frame.columns)
    names = list(map(str, columns))
    wanted = find_columns(
        [*others, *filter(None, [label])], names, "keep, time, by, label or weight"
    )
    methods = []
    read = set(wanted)
    first_rows = _first_rows(frame, columns, any(x._needs_rows for x in explainers.values()))
    for whose, explainer in explainers.items():
        with naming(whose) if whose else nullcontext():
            method = explainer._method_for(first_rows, [names[at] for at in wanted])
            read.update(_inputs(method.game, names, label))
        methods.append(method)
    used = sorted(read)
    if is_spark(frame):  # which would read a dot in a name as a path
        plain = frame.toDF(*(f"c{at}" for at in range(len(columns))))
        frame = plain.select([f"c{at}" for at in used])
    elif is_polars(frame):
        from polars import nth

        frame = frame.select(nth(used))  # by name, it would take ^a$ for a pattern
    else:
        frame = frame[[columns[at] for at in used]]
    own_names = [columns[at] for at in wanted[: len(others)]]
    return Selection(methods, frame, [names[at] for at in used], own_names, first_rows)


def _inputs(game: Game, names: list[str], label: str | None) -> list[int]:
    """The places of the columns that a game reads."""
    offset = find_columns([game.options.offset] if game.options.offset else [], names, "the offset")
    features = find_columns(game.model.schema.stored_as(set(names)), names, "the model's feature")
    if game.options.scale == "loss" and not label:
        raise InputError("scale = 'loss' needs labels. Name their column in `label`.")
    return [*features, *offset]


def _first_rows(frame: Any, columns: list[Any], needed: bool) -> Any:
    if isinstance(frame, pd.DataFrame):
        return frame
    if not needed:
        return pd.DataFrame(columns=columns)
    if is_polars(frame):
        return frame.lazy().head(SETTLING_ROWS).collect().to_arrow()
    if is_spark(frame):
        return frame.limit(SETTLING_ROWS).toArrow()
    parts = (frame.partitions[at].head(SETTLING_ROWS) for at in range(frame.npartitions))
    with warnings.catch_warnings(action="ignore"):  # that a partition has fewer rows
        return next(filter(len, parts), frame._meta)


def bins_of(selection: Selection, reduce: ReduceSection) -> Bins:
    """The given edges, and those that the frame's first rows suggest for its other numbers."""
    frame, names = selection.frame, selection.names
    wanted = [name for name in columns_in(reduce.by) if name not in reduce.bins]
    if not (wanted := may_be_cut(wanted, selection.methods[0].game.model.schema)):
        return reduce.bins
    places = find_columns(wanted, names, "by")
    if is_spark(frame):
        rows = frame.select([frame.columns[at] for at in places]).limit(SETTLING_ROWS).toArrow()
    elif is_polars(frame):
        rows = frame.lazy().head(SETTLING_ROWS).collect().to_arrow().select(places)
    else:
        rows = _head(frame[[frame.columns[at] for at in places]])
    table = pa.table([arrow_column(rows, at) for at in range(len(wanted))], wanted)
    return bins_for(table) | reduce.bins


def _head(frame: Any) -> pd.DataFrame:
    """Of pandas or Dask, however many partitions it takes. Text needs no look at its rows."""
    if isinstance(frame, pd.DataFrame):
        return frame.iloc[:SETTLING_ROWS]
    head, count = frame._meta, 1
    while any(kind.kind in "iuf" for kind in frame.dtypes):
        with warnings.catch_warnings(action="ignore"):  # that they have fewer rows
            head = frame.head(SETTLING_ROWS, npartitions=count)
        if len(head) >= SETTLING_ROWS or count == frame.npartitions:
            break
        count = min(8 * count, frame.npartitions)
    return head


def outputs(task: Task, tables: Iterable[Any]) -> Iterator[Output]:
    for batch in batches_of(tables, task.method.batch_rows):
        yield from task.run([batch])


def batches_of(tables: Iterable[Any], size: int) -> Iterator[Any]:
    """Of pandas or Arrow tables. A table without rows is one batch."""
    for table in tables:
        rows = table.iloc if isinstance(table, pd.DataFrame) else table
        for batch in slices(len(table), max(size, 128)) or [slice(0)]:
            yield rows[batch]


def renamed(batches: Iterable[pa.RecordBatch], names: list[str]) -> Iterator[pa.Table]:
    return (pa.table(batch).rename_columns(names) for batch in batches)


def listed(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def crossed(by: Sequence[Any] | str) -> By:
    return [
        listed(x) if isinstance(x, list | tuple) else str(x)
        for x in ([by] if isinstance(by, str) else by)
    ]


def is_spark(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")


def is_polars(frame: Any) -> bool:
    return type(frame).__module__.startswith("polars") and hasattr(frame, "collect_schema")
