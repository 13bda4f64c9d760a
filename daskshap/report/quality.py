"""The report's part on how good the model is."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.logs import counted
from daskshap.monitoring.incidents import Incident
from daskshap.quality.metrics import metrics_of
from daskshap.quality.slices import latest_labelled, worst_slices
from daskshap.quality.table import metrics_overall
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.versions import MODEL_VERSION
from daskshap.report import amounts, scopes
from daskshap.report.amounts import Amount, Scope
from daskshap.report.figures import life, quality
from daskshap.report.figures.quality import lines_of, metric_name
from daskshap.report.plot_data import PlotData
from daskshap.report.rendering import Chart
from daskshap.report.tabulating import Cell, Table
from daskshap.times import NO_TIME, microseconds

_MAIN = {"number": ["rmse", "bias", "label_mean"], "margin": ["auc", "accuracy", "label_rate"]}
_OF_CHANCES = ["auc", "log_loss", "label_rate"]
_MOST_SEGMENTS = 12
_LEAST_ROWS = 30
_ENDS = 7  # windows at each end of the history, which a slow decline sets apart
_SURE = 3  # standard errors
_LEAST_FALL = 0.03  # of the AUC
_LEAST_RISE = 1.1  # times the RMSE


def main_metrics(data: PlotData) -> list[str]:
    """None without labels."""
    layout = data.layout
    return _MAIN.get(layout.goal, _OF_CHANCES) if layout.goal and layout.label else []


def section(data: PlotData) -> dict[str, Any] | None:
    if not main_metrics(data):
        return None
    return {"charts": _charts(data), "segments": _segments(data), "slices": _slices(data)}


def headline(data: PlotData) -> str | None:
    """The latest metric that the labels give, and what is known of the windows since."""
    if not (metrics := main_metrics(data)):
        return None
    name, lines, window = metric_name(metrics[0]), lines_of(data, metrics[0]), data.layout.window
    starts = pd.DatetimeIndex(lines.index).as_unit("us").asi8
    measured = lines[np.isin(starts, data.coverage.fair) | (window is None)].dropna(subset="value")
    if measured.empty:
        return f"Too few rows have a label yet to tell the {name}."
    last = measured.iloc[-1]
    value = Amount(last["value"], name, _of_line(data, last), doubt=2 * last["stderr"])
    said = f"The {name} is {value.given(name)}."
    if waiting := data.coverage.waiting:
        lack = "lacks its" if waiting == 1 else "lack their"
        said += f" {counted(waiting, window or '')} since {lack} labels."
        latest = lines.iloc[-1]
        if latest.name > last.name and pd.notna(latest["estimate"]):
            estimate = Amount(latest["estimate"], name, _of_line(data, latest))
            said += f" The estimate is {estimate.given(name)}."
    return said


def decline(data: PlotData) -> str | None:
    """Of the main metric, if the latest windows are surely and markedly worse than the first."""
    fair, whole, metric = data.coverage.fair, data.whole, main_metrics(data)[0]
    if not (count := min(_ENDS, len(fair) // 2)):
        return None
    cells, ends = whole.segments[ALL_ROWS], [fair[:count], fair[-count:]]
    groups = {(x[0], ALL_ROWS): cells[np.isin(whole.windows[cells], x)] for x in ends}
    measured = metrics_of(whole.pooled(groups))[metric][-1]
    (first, last), noise = measured.value[:, 0], np.hypot(*measured.stderr[:, 0])
    has_fallen = first - last > _LEAST_FALL if metric == "auc" else last > _LEAST_RISE * first
    if not (has_fallen and abs(last - first) > _SURE * noise):
        return None
    name = metric_name(metric)
    then, now = (
        Amount(value, name, _of_metric(data, None, starts))
        for value, starts in zip((first, last), ends, strict=True)
    )
    return f"The {name} has gone from {then.given(name)} to {now.given(name, *then.scope.parts)}."


def over_time(data: PlotData, metric: str, incident: Incident | None = None) -> Chart:
    [output] = lines_of(data, metric)["output_name"][:1].tolist() or [None]
    figure = quality.over_time(data, metric, incident)
    return Chart(_title(metric), _of_metric(data, output, ()), figure)


def labelled_share(data: PlotData) -> Chart:
    return Chart("Share labelled", Scope("", amounts.ALL_ROWS, ""), life.labelled_share(data))


def calibration(data: PlotData) -> Chart:
    windows, scored = data.whole.windows, data.layout.scored
    name = data.layout.outputs[data.output]
    scope = _of_metric(data, name if name in scored else scored[0], windows[data.holds(windows)])
    return Chart("Calibration", scope, quality.calibration(data))


def _of_line(data: PlotData, line: pd.Series) -> Scope:
    start = NO_TIME if pd.isna(line.name) else microseconds(line.name)
    scope = _of_metric(data, line["output_name"], [start])
    is_shared = start in data.versions.rows.index and (data.versions.rows.loc[start] > 0).sum() > 1
    return replace(scope, model=f"model v{line[MODEL_VERSION]}") if is_shared else scope


def _of_metric(data: PlotData, output: object, starts: Array | Any) -> Scope:
    return replace(scopes.of_windows(data, starts), output=scopes.scored(data, output))


def _charts(data: PlotData) -> list[Chart]:
    charts = []
    if data.layout.window and len(data.coverage.shares):
        charts = [over_time(data, metric) for metric in main_metrics(data)]
        if (data.coverage.shares < 1).any():
            charts.append(labelled_share(data))
    return [*charts, calibration(data)] if quality.has_calibration(data) else charts


def _slices(data: PlotData) -> Table | None:
    """Of the latest model that has labels."""
    windows = np.unique(data.whole.windows)
    if (version := latest_labelled(data.versions, windows)) is None:
        return None
    scope = replace(scopes.of_summary(data.of_version(version)), output="", rows="")
    unit = data.layout.loss_name
    lines: list[list[Cell]] = [
        [x.slice, int(x.rows), Amount(x.loss, unit, scope), Amount(x.loss_elsewhere, unit, scope)]
        for x in worst_slices(version.summary, windows).itertuples()
    ]
    return Table("The worst slices", ["Slice", "Rows, about", "In it", "Elsewhere"], lines)


def _segments(data: PlotData) -> Table | None:
    """Of the latest model that has labels: all rows, and then the segments that do worst."""
    table, metrics = metrics_overall(data.versions).query("labelled > 0"), main_metrics(data)
    if table.empty:
        return None
    if MODEL_VERSION in table:
        number = table[MODEL_VERSION].iloc[-1]
        table = table[table[MODEL_VERSION] == number]
        data = data.of_version(next(x for x in data.versions.each if x.number == number))
    if len(data.layout.scored) > 1:
        table = table[table["output_name"].isna()]
    table = table.fillna({"segment": ALL_ROWS})
    metrics = [each for each in metrics if each in set(table["metric"])]
    values = table.pivot(index="segment", columns="metric", values="value")
    rows = table.groupby("segment")["labelled"].first()
    telling = values[(rows >= _LEAST_ROWS) & (rows.index != ALL_ROWS)]
    worst = telling.sort_values(metrics[0], ascending=metrics[0] == "auc")
    shared = replace(scopes.of_summary(data), output=scopes.scored(data, None))
    lines: list[list[Cell]] = []
    for name in [ALL_ROWS, *worst.index[:_MOST_SEGMENTS]]:
        scope = replace(shared, rows=name or amounts.ALL_ROWS)
        numbers = [Amount(values.loc[name, x], _title(x), scope) for x in metrics]
        lines.append([scope.rows, int(rows[name]), *numbers])
    title = "The worst segments first" if data.layout.by else "Over all time"
    return Table(title, ["Segment", "Labelled", *map(_title, metrics)], lines)


def _title(metric: str) -> str:
    name = metric_name(metric)
    return name[0].upper() + name[1:]
