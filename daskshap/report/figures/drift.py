"""What changed over time."""

import numpy as np
import pandas as pd

from daskshap.logs import counted
from daskshap.monitoring.incidents import Incident
from daskshap.report.figures import style
from daskshap.report.figures.bars import by_name, ticks
from daskshap.report.figures.labels import literal
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData

_HEATMAP_FEATURES = 20
_STACKED_FEATURES = 6
_SCORE_COLOURS = [
    *([0, "#f7fafd"], [0.3999, "#a5c8e4"]),
    *([0.4, "#fbe3c4"], [0.7999, "#f3b169"]),
    *([0.8, style.RED], [1, style.RED]),
]


def heatmap(data: PlotData) -> Figure:
    table, time = _recent(data)
    alerts = _alerts(data, time)
    alerted = alerts.groupby("feature")["score"].max().sort_values(ascending=False)
    ranked = [data.layout.players[at] for at in data.ranked]
    ranked += [name for name in data.whole.layout.players if name not in ranked]
    chosen = set(list(dict.fromkeys([*alerted.index, *ranked]))[:_HEATMAP_FEATURES])
    names = [name for name in ranked if name in chosen]
    table = table[table["feature"].isin(chosen)]
    scores = table.pivot(index="feature", columns="window", values="score")
    cells = {
        "type": "heatmap",
        "x": time.clocks(time.edges),
        "z": rounded(scores.reindex(index=names, columns=time.starts), 2),
        "zmin": 0,
        "zmax": 2.5,
        "ygap": 1,
        "xgap": int(len(time) < 60),
        "colorscale": _SCORE_COLOURS,
        "colorbar": style.colour_bar("score", tickvals=[0, 1, 2], ticktext=["0", "1", "2+"]),
        "hoverongaps": False,
        "text": [time.names] * len(names),
        "hovertemplate": "%{text}<br>score %{z}<extra></extra>",
    }
    alerts = alerts[alerts["feature"].isin(chosen)].drop_duplicates(["start", "feature"])
    marks = _alert_marks(alerts, names, time)
    y = ticks(names, ranked)
    return by_name([cells, *marks], time.axis(), y, showlegend=True, shapes=_marks(time))


def _alert_marks(alerts: pd.DataFrame, names: list[str], time: Timeline) -> list[Figure]:
    middles = pd.Series(time.middles, time.edges[:-1])
    when = pd.Series(time.names, time.edges[:-1])
    in_all, in_one = alerts[alerts["segment"] == ""], alerts[alerts["segment"] != ""]
    of_cell = {"hoverinfo": "skip"}  # the cell below says it all
    of_segment = {
        "text": [f"{literal(x.segment)}, {when[x.start]}" for x in in_one.itertuples()],
        "hovertemplate": "%{text}<extra></extra>",
    }
    return [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": middles[part["start"]].tolist(),
            "y": [names.index(each) for each in part["feature"]],
            "marker": {"symbol": symbol, "size": 7 if len(time) < 100 else 4, "color": style.INK},
            **hover,
        }
        for name, symbol, part, hover in (
            ("alert in all rows", "circle", in_all, of_cell),
            ("alert in a segment", "circle-open", in_one, of_segment),
        )
        if len(part)
    ]


def _alerts(data: PlotData, time: Timeline) -> pd.DataFrame:
    """Where their faults lie. One in a segment also shows, diluted, in all rows."""
    assert data.monitor is not None
    alerts = data.monitor.alerts
    alerts = alerts[alerts["is_placed"] & alerts["kind"].isin(["break", "drift"])]
    if data.segment:
        alerts = alerts[alerts["segment"].isin(["", data.segment])]
    return alerts[alerts["start"].isin(time.edges[:-1])].sort_values("segment", kind="stable")


def mean_output(data: PlotData) -> Figure:
    summary, time = data.whole, Timeline.of(data)
    cells = summary.windowed(data.segment)
    means = summary.tallies.distributions[
        cells, summary.layout.predictions.start + data.output
    ].mean
    by_window = pd.DataFrame(
        {"mean": means, "rows": summary.tallies.rows[cells]}, summary.windows[cells]
    )
    by_window = by_window.reindex(time.edges[:-1])
    hover = [
        f"{name}, {counted(int(rows), 'row')}"
        for name, rows in zip(time.names, by_window["rows"].fillna(0), strict=True)
    ]
    traces = _line(time, by_window["mean"], hover, style.INK, {"color": style.INK})
    shapes, reference = _marks(time), data.monitor and data.monitor.drift.reference
    is_fixed = reference and len(reference.windows) and not reference.last
    if reference and is_fixed and time.edges[0] <= reference.windows[0] < time.edges[-1]:
        label = {"text": "reference", "textposition": "top left", "font": style.NOTE}
        area = time.span(reference.windows[0], reference.windows[-1]) | style.FULL_HEIGHT
        shapes.append(area | {"fillcolor": style.SHADE, "label": label})
    y = axis(f"mean output ({data.unit})", zeroline=False)
    return figure(traces, 300, time.axis(), y, shapes=shapes, showlegend=len(traces) > 1)


def shift(data: PlotData) -> Figure:
    table, time = _recent(data)
    shifts = table.pivot(index="window", columns="feature", values="mean_shift").reindex(
        time.starts
    )
    total = table.groupby("window")["output_shift"].first().reindex(time.starts)
    movers = shifts.pow(2).sum().nlargest(_STACKED_FEATURES).index
    colours = zip(movers, map(literal, movers), style.PALETTE, strict=False)
    parts = [(short, shifts[name], colour) for name, short, colour in colours]
    parts.append(("the rest", total - shifts[movers].sum(axis=1), style.GREY))
    faded = np.where(time.incomplete, 0.35, 1).tolist()
    traces = [
        time.bars
        | {
            "name": name,
            "y": rounded(part),
            "hovertemplate": "%{y}",
            "marker": {"color": colour, "opacity": faded, "line": {"width": 0}},
        }
        for name, part, colour in parts
    ]
    dots = {"color": style.INK, "size": 5 if len(time) < 100 else 2}
    totals = {"type": "scatter", "mode": "markers", "name": "total"}
    hover = {"text": time.names, "hovertemplate": "%{text}: %{y}"}
    traces.append(totals | hover | {"x": time.middles, "y": rounded(total), "marker": dots})
    y = axis(f"shift ({data.unit})")
    stacked = {"barmode": "relative", "showlegend": True, "shapes": _marks(time)}
    return figure(traces, 300, time.axis(), y, **stacked)


def scores(data: PlotData, player: int, incident: Incident | None = None) -> Figure:
    """With an incident's windows shaded."""
    table, time = _recent(data)
    own = table["feature"] == data.layout.players[player]
    score = table["score"][own].set_axis(table["window"][own]).reindex(time.starts)
    colours = {"color": (score >= 1).astype(int).tolist(), "colorscale": style.LOW_TO_HIGH}
    hover = [f"{name}, score" for name in time.names]
    traces = _line(
        time, score.clip(lower=0.01), hover, style.GREY, colours | {"cmin": 0, "cmax": 1}
    )
    label = {
        "text": "threshold",
        "textposition": "start",
        "yanchor": "bottom",
        "font": {"size": 11, "color": style.RED},
    }
    limit: Figure = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    shapes = [limit | {"line": {"color": style.RED, "dash": "dash", "width": 1}, "label": label}]
    shapes += [*time.shading(incident), *time.model_changes()]
    top = np.log10(max(4, 2 * score.max())).item()
    y = axis("score", type="log", dtick=1, range=[-2.1, top])
    return figure(traces, 280, time.axis(), y, shapes=shapes, showlegend=len(traces) > 1)


def rows(data: PlotData, incident: Incident) -> Figure:
    """Of each window, with the incident's shaded."""
    assert data.monitor is not None
    counts, summary = data.monitor.calendar.rows, data.whole
    if data.segment:
        cells = summary.windowed(data.segment)
        own = pd.Series(summary.tallies.rows[cells], summary.windows[cells])
        counts = own.reindex(counts.index, fill_value=0)
    time = Timeline.over(data, counts.index.to_numpy())
    heights = counts.reindex(time.edges[:-1], fill_value=0)
    hover = {"hovertext": time.names, "hovertemplate": "%{hovertext}: %{y:,}<extra></extra>"}
    bars = time.bars | hover | {"y": heights.tolist(), "marker": {"color": style.BLUE}}
    shapes = time.shading(incident)
    return figure([bars], 220, time.axis(), axis("rows", rangemode="tozero"), shapes=shapes)


def _recent(data: PlotData) -> tuple[pd.DataFrame, Timeline]:
    """The lines of its segment."""
    table = data.drift_table
    time = Timeline.of(data, table["window"].iloc[0])
    table = table[table["window"].between(time.starts[0], time.starts[-1])]
    return table[table["segment"].fillna("") == data.segment], time


def _line(
    time: Timeline, values: pd.Series, hover: list[str], colour: str, marker: Figure
) -> list[Figure]:
    """An incomplete window stands apart from the line, so that it does not read as a change."""
    size = 6 if len(time) < 100 else 3
    shared = {
        "type": "scatter",
        "x": time.middles,
        "text": hover,
        "hovertemplate": "%{text}: %{y}<extra></extra>",
        "cliponaxis": False,  # the latest window's mark is wider than the window
    }
    whole = {
        "mode": "lines+markers",
        "y": rounded(values.mask(time.incomplete), 6),
        "showlegend": False,
    }
    traces = [
        shared
        | whole
        | {"line": {"color": colour, "width": 1.5}, "marker": marker | {"size": size}}
    ]
    if (partial := values.where(time.incomplete)).notna().any():
        ring = {"symbol": "circle-open", "size": size + 2, "color": style.FAINT}
        traces.append(
            shared
            | {"mode": "markers", "name": "incomplete", "y": rounded(partial, 6), "marker": ring}
        )
    return traces


def _marks(time: Timeline) -> list[Figure]:
    """The changes of model, and an outline around the latest window if it is incomplete."""
    if not time.incomplete[-1]:
        return time.model_changes()
    outline = {"layer": "above", "line": {"color": style.FAINT, "width": 1, "dash": "dot"}}
    latest = time.span(time.edges[-2], time.edges[-2]) | style.FULL_HEIGHT | outline
    return [*time.model_changes(), latest]
