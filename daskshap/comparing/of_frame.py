"""Compare two explainers on a DataFrame, where it lives."""

import pickle
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from daskshap.comparing.changes import Changes, merge
from daskshap.comparing.comparer import Comparer
from daskshap.comparing.comparison import Comparison
from daskshap.comparing.contest import Referee
from daskshap.comparing.pair import Pair
from daskshap.comparing.tables import check_kept
from daskshap.config.options import validated
from daskshap.config.sections import ReduceSection, columns_in
from daskshap.errors import InputError
from daskshap.explainer import Explainer
from daskshap.explainers.threads import thread_count
from daskshap.frames.columns import bins_of, crossed, listed, select_for_several
from daskshap.frames.reduction import reduced
from daskshap.task import Task


def compare(
    frame: Any,
    old: Explainer,
    new: Explainer,
    by: Sequence[str | Sequence[str]] | str = (),
    *,
    keep: Sequence[str] | str = (),
    label: str | None = None,
    weight: str | None = None,
    bins: dict[str, list[float]] | None = None,
) -> Comparison:
    """Explain every row with two models, in one pass, and keep only how they differ.

    It warns if the two are not comparable, as when they do not share one background.

    Args:
        frame: A pandas, Polars, Dask or Spark DataFrame.
        old: The `Explainer` of the model in use.
        new: The `Explainer` of the model that may replace it.
        by: Columns to split the results by. Each value of each is a segment. An item that is
            a list crosses its columns.
        keep: Columns that identify the rows that differ most.
        label: The column of true labels, which tell which model is better.
        weight: A column of row weights.
        bins: The edges at which numeric columns of `by` are cut, as in a job's `[reduce]`.

    Returns:
        A `Comparison`.

    Example:
        >>> daskshap.compare(homes, explainer, cheaper).importance()["feature"][0]
        'rooms'
    """
    for name, explainer in {"old": old, "new": new}.items():
        if not isinstance(explainer, Explainer):
            raise InputError(f"`{name}` must be an explainer: daskshap.Explainer(model).")
    reduce = validated(ReduceSection, {"by": crossed(by), "bins": bins or {}})
    kept = listed(keep)
    check_kept(kept)
    explainers = {"the old model": old, "the new model": new}
    others = [*kept, *columns_in(reduce.by), *filter(None, [weight])]
    selection = select_for_several(frame, explainers, listed(others), label)
    methods = selection.methods
    pair = Pair.of(methods, selection.names)
    tasks = [Task(method, None, None, label) for method in methods]
    referee = Referee.of(methods, label)
    comparer = Comparer(
        tasks, pair.matching, reduce.by, bins_of(selection, reduce), kept, weight, referee
    )
    # The method that allows fewer threads decides on them, or else the costlier one.
    deciding = min(methods, key=lambda method: (thread_count(method), -method.cost))
    parts = reduced(selection, deciding, partial(_reduce, comparer), _combine, comparer.batch_rows)
    changes = _merged(parts)
    if changes is None:
        raise InputError("the frame has no rows to compare the models on.")
    return Comparison(pair, changes, kept, referee)


def _reduce(comparer: Comparer, tables: Iterable[Any]) -> bytes:
    return pickle.dumps(comparer.in_batches(tables))


def _merged(parts: Iterable[bytes]) -> Changes | None:
    return merge(map(pickle.loads, parts))


def _combine(parts: Iterable[bytes]) -> bytes:
    return pickle.dumps(_merged(parts))
