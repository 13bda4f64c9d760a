"""The metrics as the table that users read."""

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.quality.coverage import Coverage
from daskshap.quality.estimates import estimates_of
from daskshap.quality.metrics import metrics_of
from daskshap.reducers.columns import texts
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions
from daskshap.times import NO_TIME, stamps

_MEASURED = ("value", "stderr")
_ESTIMATED = ("estimate", "estimate_low", "estimate_high")
_NO_WINDOWS = np.empty(0, np.int64)


def metrics_by_window(versions: Versions, broken: Array) -> pd.DataFrame:
    """In the `broken` windows, the scores are not what they used to be, and tell nothing."""
    teaching = np.setdiff1d(Coverage(versions).fair, broken)
    tables = []
    for summary in (each.summary for each in versions.each):
        cells = np.concatenate([summary.windowed(segment) for segment in summary.segments])
        in_order = cells[summary.windows[cells].argsort(kind="stable")]
        tables.append(_table(summary, in_order, teaching, broken))
    return versions.stacked(tables)


def metrics_overall(versions: Versions) -> pd.DataFrame:
    tables = []
    for summary in (each.summary for each in versions.each):
        pooled = summary.pooled({(NO_TIME, x): cells for x, cells in summary.segments.items()})
        tables.append(_table(pooled, np.arange(len(pooled.cells)), _NO_WINDOWS, _NO_WINDOWS))
    return versions.stacked(tables).drop(columns=["window", *_ESTIMATED])


def _table(summary: Summary, cells: Array, teaching: Array, broken: Array) -> pd.DataFrame:
    names, outputs, numbers = _lines(summary, teaching)
    numbers[len(_MEASURED) :, np.isin(summary.windows, broken)] = np.nan
    scored = cells[summary.errors.rows[cells, 0] > 0]
    cell = np.repeat(scored, len(names))
    line = np.tile(np.arange(len(names)), len(scored))
    columns = {
        "window": stamps(summary.windows[cell], summary.layout.timezone),
        "segment": texts([segment or None for _, segment in summary.cells], cell),
        "output_name": texts(outputs, line),
        "metric": texts(names, line),
        **dict(zip(_MEASURED + _ESTIMATED, numbers[:, cell, line], strict=True)),
        "rows": summary.errors.rows[cell, 0],
        "labelled": summary.errors.rows[cell, 1],
    }
    return pd.DataFrame(columns)


def _lines(summary: Summary, teaching: Array) -> tuple[list[str], list[str | None], Array]:
    """The metric and the output of each line that a cell has, and the (numbers, cells, lines)."""
    scored, metrics = summary.layout.scored, metrics_of(summary)
    estimates = estimates_of(summary, metrics, teaching)
    names: list[str] = []
    outputs: list[str | None] = []
    numbers = [np.empty((len(_MEASURED + _ESTIMATED), len(summary.cells), 0))]
    for name, forms in metrics.items():
        for at, measured in enumerate(forms):
            unknown = np.full((len(_ESTIMATED), *measured.value.shape), np.nan)
            estimated = estimates[name][at] if name in estimates else unknown
            numbers.append(np.array([*measured, *estimated]))
            width = measured.value.shape[1]
            names += [name] * width
            outputs += scored if width == len(scored) else [None]
    return names, outputs, np.concatenate(numbers, axis=-1)
