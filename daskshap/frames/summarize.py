"""The summary of a DataFrame: each partition is reduced where it lies, and the parts merged."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from daskshap.config.options import validated
from daskshap.config.sections import DataSection, ReduceSection, columns_in
from daskshap.errors import InputError
from daskshap.explainer import Explainer
from daskshap.frames.columns import bins_of, crossed, listed, outputs, select
from daskshap.frames.reduction import reduced
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import merge
from daskshap.results.description import describe
from daskshap.results.summarised import SummaryResults
from daskshap.store.summaries import encode_part, merge_parts
from daskshap.task import Task

_POLARS_ROWS = 2**18  # in memory at once


def summarize(
    frame: Any,
    explainer: Explainer,
    time: str | None = None,
    window: str | None = None,
    by: Sequence[str | Sequence[str]] | str = (),
    interactions: bool = False,
    *,
    timezone: str = "UTC",
    time_format: str | None = None,
    keep: Sequence[str] | str = (),
    label: str | None = None,
    weight: str | None = None,
    **settings: Any,
) -> SummaryResults:
    """Explain every row of a DataFrame, and keep only the summaries.

    Args:
        frame: A pandas, Polars, Dask or Spark DataFrame.
        explainer: The model's `Explainer`.
        time: The column that has each row's time. Windows and drift need it.
        window: `hour`, `day`, `week` or `month`; by default a day.
        by: Columns to split the summaries by. Each value of each is a segment. An item that is
            a list crosses its columns.
        interactions: Whether to compute interaction matrices.
        timezone: The zone of the windows, and of times that have none.
        time_format: The form of the times, such as `%d/%m/%Y` or `epoch_s`.
        keep: Columns that identify the report's extreme rows.
        label: The column of true labels, for metrics and for `scale="loss"`.
        weight: A column of row weights.
        **settings: The other keys of a job's `[reduce]`: `bins`, `interaction_rows` and
            `summary_mb`.

    Returns:
        A `SummaryResults`.

    Example:
        >>> summary = daskshap.summarize(homes, explainer, time="day")
        >>> summary.incidents(reference=7)["feature"].tolist()
        ['age']
    """
    reductions = {"window": window, "by": crossed(by), "interactions": interactions, **settings}
    reduce = validated(ReduceSection, reductions)
    columns = {"time": time, "timezone": timezone, "time_format": time_format, "keep": listed(keep)}
    data = validated(DataSection, {"path": "frame", "label": label, "weight": weight, **columns})
    if window and not time:
        raise InputError("a window needs a time column. Set `time`.")
    others = [*data.copied, *columns_in(reduce.by), *filter(None, [weight])]
    selection = select(frame, explainer, listed(others), label)
    method = selection.method
    reduce = reduce.model_copy(update={"bins": bins_of(selection, reduce)})
    layout = Layout.of(method, data, reduce)
    task = Task(method, None, layout, label)
    task.try_on(selection.first_rows)
    combine = partial(_combine, layout)
    parts = reduced(selection, method, partial(_reduce, task), combine, _POLARS_ROWS)
    summary = merge_parts(layout, parts)
    if summary is None:
        raise InputError("the frame has no rows to summarise.")
    if layout.interaction_rows:
        sample = summary[Sample].uniform(layout.interaction_rows)
        summary = summary.with_state(Interactions.of_sample(method, layout, sample))
    return SummaryResults(summary, describe(task, summary))


def _reduce(task: Task, tables: Iterable[Any]) -> bytes:
    return encode_part(merge(output.summary for output in outputs(task, tables) if output.summary))


def _combine(layout: Layout, parts: Iterable[bytes]) -> bytes:
    return encode_part(merge_parts(layout, parts))
