"""The metrics as the table that users read."""

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.quality.coverage import Coverage
from daskshap.quality.estimates import Estimated, estimates_of
from daskshap.quality.metrics import metrics_of
from daskshap.reducers.columns import texts
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions
from daskshap.times import NO_TIME, stamps

_NUMBERS = ("value", "stderr", "estimate", "estimate_low", "estimate_high")


def metrics_by_window(versions: Versions, broken: Array) -> pd.DataFrame:
    """In the `broken` windows, the scores are not what they used to be, and tell nothing."""
    teaching, tables = np.setdiff1d(Coverage(versions).fair, broken), []
    for summary in (each.summary for each in versions.each):
        cells = np.concatenate([summary.windowed(segment) for segment in summary.segments])
        tables.append(
            _table(summary, cells[summary.windows[cells].argsort(kind="stable")], teaching, broken)
        )
    return versions.stacked(tables)


def metrics_overall(versions: Versions) -> pd.DataFrame:
    none, tables = np.empty(0, np.int64), []
    for summary in (each.summary for each in versions.each):
        pooled = summary.pooled({(NO_TIME, x): cells for x, cells in summary.segments.items()})
        tables.append(_table(pooled, np.arange(len(pooled.cells)), none, none))
    return versions.stacked(tables).drop(columns=["window", *_NUMBERS[2:]])


def _table(summary: Summary, cells: Array, teaching: Array, broken: Array) -> pd.DataFrame:
    layout, metrics = summary.layout, metrics_of(summary)
    estimates = estimates_of(summary, metrics, teaching)
    names, outputs, numbers = (
        list[str](),
        list[str | None](),
        [np.empty((5, len(summary.cells), 0))],
    )
    for name, forms in metrics.items():
        for at, measured in enumerate(forms):
            unknown = Estimated(*np.full((3, *measured.value.shape), np.nan))
            numbers.append(
                np.array([*measured, *(estimates[name][at] if name in estimates else unknown)])
            )
            width = measured.value.shape[1]
            names += [name] * width
            outputs += layout.scored if width == len(layout.scored) else [None]
    found = np.concatenate(numbers, axis=-1)
    found[2:, np.isin(summary.windows, broken)] = np.nan
    cells = cells[summary.errors.rows[cells, 0] > 0]
    place, column = np.indices((len(cells), len(names))).reshape(2, -1)
    cell = cells[place]
    columns = {
        "window": stamps(summary.windows[cell], layout.timezone),
        "segment": texts([segment or None for _, segment in summary.cells], cell),
        "output_name": texts(outputs, column),
        "metric": texts(names, column),
        **dict(zip(_NUMBERS, found[:, cell, column], strict=True)),
        **dict(zip(("rows", "labelled"), summary.errors.rows[cell].T, strict=True)),
    }
    return pd.DataFrame(columns)
