"""What changed over time."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.reducers.distributions import Distributions
from daskshap.report.figures import style
from daskshap.report.figures.style import Figure, axis, clock_times, figure, literal, named, rounded
from daskshap.report.plot_data import PlotData
from daskshap.times import NO_TIME, stamps, window_ends

MOST_WINDOWS = 400
_HEATMAP_FEATURES = 20
_STACKED_FEATURES = 6
_MOST_LABELS = 12
_TICKS = [{"dtickrange": ["M1", "M11"], "value": "%b<br>%Y"}]


def recent(data: PlotData) -> pd.DataFrame:
    table = data.drift_table
    return table[table["window"].isin(table["window"].unique()[-MOST_WINDOWS:])]


def heatmap(data: PlotData) -> Figure:
    table = recent(data)
    alerted = table[table["alert"]].groupby("feature")["score"].max().sort_values(ascending=False)
    ranked = [data.layout.players[at] for at in data.ranked]
    chosen = set(list(dict.fromkeys([*alerted.index, *ranked]))[:_HEATMAP_FEATURES])
    names = [name for name in ranked if name in chosen]
    table = table[table["feature"].isin(chosen)]
    scores = table[table["segment"].isna()].pivot(index="feature", columns="window", values="score")
    scores = scores.reindex(columns=_timeline(data, table))
    cells = {
        "type": "heatmap",
        "x": clock_times(scores.columns),
        "z": rounded(scores.reindex(names), 2),
        "zmin": 0,
        "zmax": 2,
        "ygap": 1,
        "xgap": int(len(scores.columns) < 60),
        "colorscale": [[0, "#f7fafd"], [0.499, "#a5c8e4"], [0.5, "#f6c28b"], [1, style.RED]],
        "colorbar": style.colour_bar("drift score", tickvals=[0, 1, 2], ticktext=["0", "1", "2+"]),
        "hovertemplate": "%{x}<br>score %{z}<extra></extra>",
    }
    alerts = table[table["alert"]].sort_values("segment", na_position="first")
    alerts = alerts.drop_duplicates(["window", "feature"])
    marks = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": clock_times(part["window"]),
            "y": [names.index(each) for each in part["feature"]],
            "text": [literal(each) for each in part["feature"] + " " + part["segment"].fillna("")],
            "hovertemplate": "%{text}<br>%{x}<extra></extra>",
            "marker": {
                "symbol": symbol,
                "size": 7 if len(scores.columns) < 100 else 4,
                "color": style.INK,
            },
        }
        for name, symbol, part in (
            ("alert", "circle", alerts[alerts["segment"].isna()]),
            ("alert in a segment", "circle-open", alerts[alerts["segment"].notna()]),
        )
        if len(part)
    ]
    y = named(names, most=18)
    return figure([cells, *marks], 110 + 22 * len(names), _time_axis(data), y, showlegend=True)


def mean_output(data: PlotData) -> Figure:
    summary, layout = data.summary, data.layout
    cells = summary.windowed()[-MOST_WINDOWS:]
    line = {
        "type": "scatter",
        "mode": "lines+markers" if len(cells) < 80 else "lines",
        "x": clock_times(stamps(summary.windows[cells], layout.timezone)),
        "y": rounded(
            summary.tallies.distributions[cells, layout.predictions.start + data.output].mean, 6
        ),
        "customdata": summary.tallies.rows[cells].tolist(),
        "hovertemplate": "%{x}<br>mean %{y} over %{customdata:,} rows<extra></extra>",
        "line": {"color": style.INK, "width": 2},
        "marker": {"size": 5},
    }
    shapes, reference = [], data.drift and data.drift.reference
    is_period = reference and reference.source is summary and not reference.last
    if reference and is_period and reference.windows[0] >= summary.windows[cells[0]]:
        last = window_ends(reference.windows[-1:], layout.window or "", layout.timezone)
        start, end = clock_times(stamps(np.r_[reference.windows[0], last], layout.timezone))
        label = {"text": "reference", "textposition": "top left", "font": style.NOTE}
        area = {"type": "rect", "x0": start, "x1": end, **style.FULL_HEIGHT}
        look = {"fillcolor": "#eef2f6", "layer": "below", "line": {"width": 0}}
        shapes = [area | look | {"label": label}]
    y = axis(f"mean output ({data.unit})", zeroline=False)
    return figure([line], 300, _time_axis(data), y, shapes=shapes)


def shift(data: PlotData) -> Figure:
    table = recent(data)
    table = table[table["segment"].isna()]
    shifts = table.pivot(index="window", columns="feature", values="mean_shift")
    total = table.groupby("window")["output_shift"].first()
    movers = shifts.pow(2).sum().nlargest(_STACKED_FEATURES).index
    parts = [
        (literal(name, 20), shifts[name], colour)
        for name, colour in zip(movers, style.PALETTE, strict=False)
    ]
    parts.append(("the rest", total - shifts[movers].sum(axis=1), style.GREY))
    x = clock_times(shifts.index)
    traces = [
        {"type": "bar", "name": name, "x": x, "y": rounded(part), "marker": {"color": colour}}
        for name, part, colour in parts
    ]
    dots = {"color": style.INK, "size": 5 if len(x) < 100 else 2}
    totals = {"type": "scatter", "mode": "markers", "name": "total"}
    traces.append(totals | {"x": x, "y": rounded(total), "marker": dots})
    y = axis(f"shift in mean output ({data.unit})")
    stacked = {"barmode": "relative", "bargap": 0.15, "showlegend": True}
    return figure(traces, 300, _time_axis(data), y, **stacked)


def scores(data: PlotData, player: int, segment: str | None) -> Figure:
    table = recent(data)
    table = table[
        (table["feature"] == data.layout.players[player])
        & (table["segment"].fillna("") == (segment or ""))
    ]
    table = table.set_index("window").reindex(_timeline(data, recent(data)))
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": clock_times(table.index),
        "y": rounded(table["score"].clip(lower=0.01), 3),
        "line": {"color": style.GREY, "width": 1.5},
        "marker": {
            "color": (table["score"] >= 1).astype(int).tolist(),
            "colorscale": style.LOW_TO_HIGH,
            "cmin": 0,
            "cmax": 1,
            "size": 6 if len(table) < 100 else 3,
        },
        "hovertemplate": "%{x}<br>score %{y}<extra></extra>",
    }
    label = {
        "text": "threshold",
        "textposition": "start",
        "yanchor": "bottom",
        "font": {"size": 11, "color": style.RED},
    }
    limit: Figure = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1}
    limit |= {"line": {"color": style.RED, "dash": "dash", "width": 1}, "label": label}
    top = np.log10(max(4, 2 * table["score"].max())).item()
    y = axis("drift score", type="log", dtick=1, range=[-2.1, top])
    return figure([line], 280, _time_axis(data), y, shapes=[limit])


def attribution_change(
    data: PlotData, player: int, window: pd.Timestamp, segment: str | None
) -> Figure:
    sides = _sides(data, int(data.series[player]), window, segment)
    return _cumulative(sides, axis(f"attribution ({data.unit})"), lambda edges: edges)


def input_change(data: PlotData, feature: int, window: pd.Timestamp, segment: str | None) -> Figure:
    layout = data.layout
    sides = _sides(data, layout.inputs.start + feature, window, segment)
    name, labels = literal(layout.features[feature], 40), layout.labels[feature]
    if labels is None:
        x = axis(name, zeroline=False)
        return _cumulative(sides, x, lambda edges: np.sinh(edges.clip(-700, 700)))
    by_side = {title: _label_shares(side, rows, labels) for title, (side, rows) in sides.items()}
    shares = pd.DataFrame(by_side).fillna(0)
    shares = shares.loc[shares.diff(axis=1).abs().max(axis=1).nlargest(_MOST_LABELS).index]
    traces = [
        {
            "type": "bar",
            "name": title,
            "y": rounded(shares[title]),
            "hovertext": list(map(literal, shares.index)),
            "hovertemplate": "%{hovertext}: %{y:.1%}",
            "marker": {"color": colour},
        }
        for title, colour in zip(shares, (style.BLUE, style.RED), strict=True)
    ]
    x = axis(name, **named(shares.index, downward=False, most=14))
    return figure(traces, 280, x, axis("share of rows", tickformat=".0%"), showlegend=True)


def _sides(
    data: PlotData, series: int, window: pd.Timestamp, segment: str | None
) -> dict[str, tuple[Distributions, int]]:
    """The reference's and the window's distribution, each with its number of rows."""
    assert data.drift is not None
    start = NO_TIME if pd.isna(window) else window.value // 1000
    now = data.summary.tallies[np.array([data.summary.cells.index((start, segment or ""))])]
    past = data.drift.reference.pasts(segment or "", np.array([start]))
    return {
        title: (side.distributions[0, series], int(side.rows[0]))
        for title, side in (("reference", past), (data.window_name(window), now))
    }


def _cumulative(sides: dict[str, tuple[Distributions, int]], x: Figure, to_value: Any) -> Figure:
    """Cumulative shares need no common bins, and nulls show as a curve that stops short."""
    traces = []
    for (title, (side, rows)), colour in zip(sides.items(), (style.BLUE, style.RED), strict=True):
        used = side.counts > 0
        highs = np.minimum(side.edges()[1:], side.high)[used]
        ends = np.r_[side.low, highs] if used.any() else highs
        missing = 1 - side.count / max(rows, 1)
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": title + (f", {missing:.0%} null" if missing >= 0.005 else ""),
                "x": rounded(to_value(ends), 6) or [None],
                "y": rounded(np.r_[0, side.counts[used].cumsum()] / max(rows, 1), 3),
                "line": {
                    "color": colour,
                    "width": 2,
                    "shape": "hv" if used.sum() < 30 else "linear",
                },
            }
        )
    y = axis("share of rows at or below", tickformat=".0%", range=[0, 1.02])
    return figure(traces, 280, x, y, showlegend=True)


def _label_shares(side: Distributions, rows: int, labels: list[str]) -> pd.Series:
    edges, used = side.edges(), side.counts > 0
    single = edges[1] - edges[0] <= 1
    names = [
        labels[int(code)] + ("" if single else " and others")
        if 0 <= code < len(labels)
        else f"#{code:.0f}"
        for code in edges[:-1][used]
    ]
    counts = pd.Series([*side.counts[used], rows - side.count], [*names, "(null or unseen)"], float)
    return counts.groupby(level=0).sum() / max(rows, 1)


def _timeline(data: PlotData, table: pd.DataFrame) -> pd.DatetimeIndex:
    """The table's windows and those between them, so that the reference shows as a gap."""
    every = stamps(data.summary.windows[data.summary.windowed()], data.layout.timezone)
    return every[(every >= table["window"].min()) & (every <= table["window"].max())]


def _time_axis(data: PlotData) -> Figure:
    title = f"{data.layout.window} ({data.layout.timezone})"
    return axis(title, type="date", showgrid=False, nticks=6, tickangle=0, tickformatstops=_TICKS)
