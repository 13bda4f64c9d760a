"""The report's part on how good the model is."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.logs import counted
from daskshap.numbers import number
from daskshap.quality.slices import slices_of_latest
from daskshap.quality.table import metrics_overall
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.versions import MODEL_VERSION
from daskshap.report.figures import life, quality
from daskshap.report.figures.quality import lines_of, metric_name
from daskshap.report.figures.style import Figure
from daskshap.report.plot_data import PlotData
from daskshap.report.tables import Table

_MAIN = {"number": ["rmse", "bias", "label_mean"], "margin": ["auc", "accuracy", "label_rate"]}
_OF_CHANCES = ["auc", "log_loss", "label_rate"]
_MOST_SEGMENTS = 12
_LEAST_ROWS = 30


def main_metrics(data: PlotData) -> list[str]:
    """None without labels."""
    layout = data.layout
    return _MAIN.get(layout.goal, _OF_CHANCES) if layout.goal and layout.label else []


def section(data: PlotData) -> dict[str, Any] | None:
    if not main_metrics(data):
        return None
    slices = slices_of_latest(data.versions, np.unique(data.whole.windows))
    return {
        "figures": _figures(data),
        "has_labels": slices is not None,
        "segments": _segments(data),
        "slices": [] if slices is None or slices.empty else _slices(slices),
    }


def headline(data: PlotData) -> str | None:
    """The latest metric that the labels give, and what is known of the windows since."""
    if not (metrics := main_metrics(data)):
        return None
    name, lines, window = metric_name(metrics[0]), lines_of(data, metrics[0]), data.layout.window
    fair = pd.DatetimeIndex(lines.index).as_unit("us").asi8
    measured = lines[np.isin(fair, data.coverage.fair) | (window is None)].dropna(subset="value")
    if measured.empty:
        return f"Too few rows have a label yet to tell the {name}."
    last = measured.iloc[-1]
    when = ""
    if window:
        when = f" in the latest {window} that has its labels ({data.start_name(last.name)})"
    said = f"The {name} is {number(last['value'])} ± {number(2 * last['stderr'], 2)}{when}."
    if waiting := data.coverage.waiting:
        lack = "lacks its" if waiting == 1 else "lack their"
        said += f" {counted(waiting, window or '')} since {lack} labels."
        if lines.index[-1] > last.name and pd.notna(estimate := lines["estimate"].iloc[-1]):
            said += f" For the latest, the estimate is {number(estimate)}."
    return said


def _figures(data: PlotData) -> list[tuple[str, Figure]]:
    figures = []
    if data.layout.window and len(data.coverage.shares):
        figures = [
            (_title(metric), quality.over_time(data, metric)) for metric in main_metrics(data)
        ]
        if (data.coverage.shares < 1).any():
            figures.append(("Share labelled", life.labelled_share(data)))
    if quality.has_calibration(data):
        figures.append(("Calibration", quality.calibration(data)))
    return figures


def _slices(slices: pd.DataFrame) -> Table:
    lines = [["Slice", "Rows", "Loss", "Elsewhere"]]
    for each in slices.itertuples():
        lines.append([each.slice, f"{each.rows:,}", number(each.loss), number(each.loss_elsewhere)])
    return lines


def _segments(data: PlotData) -> Table:
    """Of the latest model that has labels: all rows, and then the segments that do worst."""
    table, metrics = metrics_overall(data.versions).query("labelled > 0"), main_metrics(data)
    if table.empty:
        return []
    if MODEL_VERSION in table:
        table = table[table[MODEL_VERSION] == table[MODEL_VERSION].iloc[-1]]
    if len(data.layout.scored) > 1:
        table = table[table["output_name"].isna()]
    table = table.fillna({"segment": ALL_ROWS})
    metrics = [each for each in metrics if each in set(table["metric"])]
    values = table.pivot(index="segment", columns="metric", values="value")
    rows = table.groupby("segment")["labelled"].first()
    telling = values[(rows >= _LEAST_ROWS) & (rows.index != ALL_ROWS)]
    worst = telling.sort_values(metrics[0], ascending=metrics[0] == "auc")
    lines = [["Segment", "Labelled", *map(_title, metrics)]]
    for name in [ALL_ROWS, *worst.index[:_MOST_SEGMENTS]]:
        numbers = ["" if pd.isna(each) else number(each) for each in values.loc[name, metrics]]
        lines.append([name or "all rows", f"{rows[name]:,}", *numbers])
    return lines


def _title(metric: str) -> str:
    name = metric_name(metric)
    return name[0].upper() + name[1:]
