"""Figures on how good the model is, and on why two groups differ."""

import numpy as np
import pandas as pd

from daskshap.monitoring.incidents import Incident
from daskshap.numbers import signed
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.scores import LABELLED, OUTCOME, Scores
from daskshap.report.figures import style
from daskshap.report.figures.bars import bars, by_name, ticks
from daskshap.report.figures.importance import TOP
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData

NAMES = {"auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_BAND = "rgba(31, 111, 181, 0.14)"
_CALIBRATION_POINTS = 15


def metric_name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def lines_of(data: PlotData, metric: str) -> pd.DataFrame:
    """By window, of all classes if the metric has such lines, and of the model with most rows."""
    table = data.metrics
    table = table[(table["metric"] == metric) & (table["segment"].fillna("") == data.segment)]
    of_all = table["output_name"].isna()
    own = table["output_name"] == data.layout.outputs[data.output]
    table = table[of_all] if of_all.any() else table[own] if own.any() else table
    table = table.sort_values("rows", kind="stable").drop_duplicates("window", keep="last")
    return table.set_index("window").sort_index()


def over_time(data: PlotData, metric: str, incident: Incident | None = None) -> Figure:
    """The estimate runs on past the last labels."""
    time = Timeline.over(data, data.coverage.shares.index.to_numpy())
    lines = lines_of(data, metric).reindex(time.starts)
    is_fair = np.isin(time.edges[:-1], data.coverage.fair)
    traces = _bands(time, lines["estimate_low"], lines["estimate_high"])

    def draw(name: str, values: pd.Series, mode: str, **look: Figure) -> None:
        trace: Figure = {"type": "scatter", "mode": mode, "name": name, **look}
        trace |= {"x": time.middles, "y": rounded(values, 5), "text": time.names}
        if values.notna().any():
            traces.append(trace | {"hovertemplate": "%{text}: %{y}<extra></extra>"})

    size = 6 if len(time) < 100 else 3
    dot = {"color": style.INK, "size": size}
    ring = {"color": style.FAINT, "size": size + 2, "symbol": "circle-open"}
    draw("estimated", lines["estimate"], "lines", line={"color": style.BLUE, "width": 1.5})
    draw("measured", lines["value"].where(is_fair), "markers", marker=dot)
    draw("few labels yet", lines["value"].mask(is_fair), "markers", marker=ring)
    shapes = [*time.model_changes(), *time.shading(incident)]
    y = axis(metric_name(metric), zeroline=False)
    return figure(traces, 280, time.axis(), y, shapes=shapes, showlegend=True)


def _bands(time: Timeline, low: pd.Series, high: pd.Series) -> list[Figure]:
    """One shape for each stretch of windows that have an interval."""
    x, y, middles = list[str | None](), list[float | None](), np.array(time.middles)
    known = np.flatnonzero(low.notna() & high.notna())
    if not len(known):
        return []
    for own in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        x += [*middles[own].tolist(), *middles[own[::-1]].tolist(), None]
        y += [*rounded(low.iloc[own], 5), *rounded(high.iloc[own[::-1]], 5), None]
    look = {"mode": "lines", "line": {"width": 0}, "fill": "toself", "fillcolor": _BAND}
    return [look | {"type": "scatter", "x": x, "y": y, "hoverinfo": "skip", "showlegend": False}]


def has_calibration(data: PlotData) -> bool:
    return data.layout.goal in ("binary", "classes") and bool(data.whole.errors.rows[:, 1].any())


def calibration(data: PlotData) -> Figure:
    """Each point has an equal share of the labelled rows."""
    summary, scored = data.whole.only([Scores]), data.layout.scored
    cells = summary.segments[data.segment]
    scores = summary.pooled({(0, ALL_ROWS): cells[data.holds(summary.windows[cells])]})[Scores]
    name = data.layout.outputs[data.output]
    own = scores.numbers == (scored.index(name) if name in scored else 0)
    rows = scores.masses[own, LABELLED]
    point = (scores.shares_below(scores.masses[:, LABELLED])[own] * _CALIBRATION_POINTS).astype(int)
    totals = np.bincount(point, rows)
    has_rows = totals > 0
    said = np.bincount(point, rows * scores.chances[own])[has_rows] / totals[has_rows]
    true = np.bincount(point, scores.masses[own, OUTCOME])[has_rows] / totals[has_rows]
    top = float(max(said.max(initial=0), true.max(initial=0)))
    diagonal = {
        "type": "line",
        "x0": 0,
        "y0": 0,
        "x1": top,
        "y1": top,
        "line": {"color": style.GREY, "width": 1, "dash": "dash"},
    }
    points = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": rounded(said),
        "y": rounded(true),
        "line": {"color": style.BLUE, "width": 1.5},
        "hovertemplate": "predicted %{x:.1%}, came true %{y:.1%}<extra></extra>",
    }
    x, y = (axis(title, tickformat="~%") for title in ("predicted", "came true"))
    return figure([points], 280, x, y, shapes=[diagonal])


def contrast(table: pd.DataFrame, unit: str, top: int = TOP) -> Figure:
    """Of one output. The bars add up to the last, and their whiskers are two standard errors."""
    shown, rest = (table[:top], table[top:]) if len(table) > top + 1 else (table, table[:0])
    names = [*shown["feature"], *[f"{len(rest)} more"] * bool(len(rest)), "mean output"]
    changes = [*shown["change"], *[rest["change"].sum()] * bool(len(rest)), table["change"].sum()]
    colours = [style.RED if change > 0 else style.BLUE for change in changes[:-1]]
    whiskers = {"array": rounded(2 * shown["stderr"]), "color": style.INK, "thickness": 1}
    traces = [bars(names, changes, error_x=whiskers, marker={"color": [*colours, style.GREY]})]
    x, numbers = axis(f"change in the mean ({unit})"), list(map(signed, changes))
    return by_name(traces, x, ticks(names, table["feature"]), numbers, bargap=0.35)
