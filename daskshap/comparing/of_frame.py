"""Compare two explainers on a DataFrame, where it lives."""

import pickle
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from daskshap.comparing.changes import Changes, merge
from daskshap.comparing.comparer import Comparer
from daskshap.comparing.comparison import Comparison
from daskshap.comparing.pair import Pair
from daskshap.comparing.tables import check_kept
from daskshap.errors import InputError
from daskshap.explainers.explainer import Explainer
from daskshap.explainers.threads import thread_count
from daskshap.frames.columns import listed, select_for_several
from daskshap.frames.reduction import reduced
from daskshap.task import Task


def compare(
    frame: Any,
    old: Explainer,
    new: Explainer,
    by: Sequence[str] | str = (),
    *,
    keep: Sequence[str] | str = (),
    label: str | None = None,
) -> Comparison:
    """Explain every row with two models, in one pass, and keep only how they differ.

    It warns if the two are not comparable, as when they do not share one background.

    Args:
        frame: A pandas, Polars, Dask or Spark DataFrame.
        old: The `Explainer` of the model in use.
        new: The `Explainer` of the model that may replace it.
        by: Columns to split the results by. Each value of each is a segment.
        keep: Columns that identify the rows that differ most.
        label: The column of labels, for `scale="loss"`.

    Returns:
        A `Comparison`.

    Example:
        >>> daskshap.compare(homes, explainer, cheaper).importance()["feature"][0]
        'rooms'
    """
    for name, explainer in {"old": old, "new": new}.items():
        if not isinstance(explainer, Explainer):
            raise InputError(f"`{name}` must be an explainer: daskshap.Explainer(model).")
    segments = listed(by)
    kept = listed(keep)
    check_kept(kept)
    explainers = {"the old model": old, "the new model": new}
    selection = select_for_several(frame, explainers, listed([*kept, *segments]), label)
    methods = selection.methods
    pair = Pair.of(methods, selection.names)
    tasks = [Task(method, None, None, label) for method in methods]
    comparer = Comparer(tasks, pair.matching, segments, kept)
    # The method that allows fewer threads decides on them, or else the costlier one.
    deciding = min(methods, key=lambda method: (thread_count(method), -method.cost))
    parts = reduced(selection, deciding, partial(_reduce, comparer), _combine, comparer.batch_rows)
    changes = _merged(parts)
    if changes is None:
        raise InputError("the frame has no rows to compare the models on.")
    return Comparison(pair, changes, kept)


def _reduce(comparer: Comparer, tables: Iterable[Any]) -> bytes:
    return pickle.dumps(comparer.in_batches(tables))


def _merged(parts: Iterable[bytes]) -> Changes | None:
    return merge(map(pickle.loads, parts))


def _combine(parts: Iterable[bytes]) -> bytes:
    return pickle.dumps(_merged(parts))
