"""What drives the model: overall, row by row, in pairs, and by segment."""

import numpy as np

from daskshap.arrays import Array
from daskshap.numbers import number
from daskshap.reducers.interactions import pair_cells
from daskshap.report.figures import style
from daskshap.report.figures.style import Figure, axis, figure, literal, named, rounded
from daskshap.report.plot_data import PlotData

TOP = 15
_MOST_SEGMENTS = 16


def importance(data: PlotData, top: int = TOP) -> Figure:
    shown = data.ranked[:top]
    names, sizes = [data.layout.players[at] for at in shown], data.importance[shown]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(sizes),
        "y": list(range(len(shown))),
        "hovertext": [literal(name) for name in names],
        "hovertemplate": "%{hovertext}: %{x}<extra></extra>",
        "text": [number(size) for size in sizes],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": style.BLUE},
    }
    largest = float(np.nan_to_num(sizes).max())  # rows that weigh nothing have no mean
    x = axis(f"mean |attribution| ({data.unit})", range=[0, 1.2 * largest or 1])
    return figure([bars], 70 + 28 * len(shown), x, named(names), bargap=0.35)


def beeswarm(data: PlotData, top: int = TOP) -> Figure:
    shown, traces = data.ranked[:top], []
    reach = np.ptp(data.sample.values[:, data.output, shown]) or 1
    for row, player in enumerate(shown):
        sample = data.sample[order_of_points(data, player)]
        values = sample.values[:, data.output]
        inputs, name = data.input(sample, player), literal(data.layout.players[player])
        shades = np.full(len(sample), np.nan)
        if inputs is not None and inputs.dtype != object:
            shades = style.shade(inputs)
        heights = row + _swarm(values[:, player] / reach)
        for chosen, colour in ((np.isnan(shades), None), (~np.isnan(shades), shades)):
            marker = {"color": style.GREY}
            if colour is not None:
                marker = {"color": rounded(colour[chosen], 2), "coloraxis": "coloraxis"}
            traces.append(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "x": rounded(values[chosen, player], 3),
                    "y": heights[chosen].round(2).tolist(),
                    "text": ""
                    if inputs is None
                    else [f" = {shown_value(each)}" for each in inputs[chosen]],
                    "hovertemplate": name + "%{text}<br>attribution %{x}<extra></extra>",
                    "marker": marker | {"size": 4, "opacity": 0.75},
                }
            )
    bar = style.colour_bar("feature value", tickvals=[0, 1], ticktext=["low", "high"], len=0.6)
    return figure(
        [trace for trace in traces if trace["x"]],
        70 + 28 * len(shown),
        axis(f"attribution ({data.unit})"),
        named(data.layout.players[at] for at in shown),
        coloraxis={"colorscale": style.LOW_TO_HIGH, "cmin": 0, "cmax": 1, "colorbar": bar},
    )


def order_of_points(data: PlotData, player: int, colours: Array | None = None) -> Array:
    """By what a point shows, so that its place in a list does not tell its row."""
    shown = [colours, data.input(data.sample, player), data.sample.values[:, data.output, player]]
    keys = [x.astype(str) if x.dtype == object else x for x in shown if x is not None]
    return np.lexsort(keys)


def interaction_strengths(data: PlotData, players: list[int]) -> Array:
    """(players, all players) of mean |φij|, with NaN for a player's own effect."""
    found = data.interactions
    first, second, place = pair_cells(data.layout)
    sizes = np.append(found.over(found.windows)[1][0, data.output], 0)[place]
    matrix = np.zeros((len(players), len(data.layout.players)))
    for row, player in enumerate(players):
        matrix[row, second[first == player]] = sizes[first == player]
        matrix[row, player] = np.nan
    return matrix


def interactions(data: PlotData, top: int = TOP) -> Figure:
    shown = data.ranked[:top]
    names = [data.layout.players[at] for at in shown]
    matrix = interaction_strengths(data, shown)[:, shown]
    return heatmap(matrix, names, names, "×", f"mean |interaction| ({data.unit})")


def segments(data: PlotData, column: str, top: int = TOP) -> Figure:
    largest, pooled = data.largest_segments(_MOST_SEGMENTS, column)
    shown, sizes = data.ranked[:top], pooled.distributions.mean_abs
    matrix = np.c_[data.importance, sizes[:, data.series].T][shown]
    names = ["all rows", *(name.removeprefix(f"{column}=") for name in largest)]
    players = [data.layout.players[at] for at in shown]
    return heatmap(matrix, players, names, "in", f"mean |attribution| ({data.unit})")


def shown_value(value: object) -> str:
    if isinstance(value, float):
        return "missing" if np.isnan(value) else number(value, 6)
    return literal(value)


def heatmap(matrix: Array, rows: list[str], columns: list[str], joint: str, title: str) -> Figure:
    cells = {
        "type": "heatmap",
        "z": rounded(matrix, 3),
        "hovertext": [
            [f"{literal(row)} {joint} {literal(column)}" for column in columns] for row in rows
        ],
        "hovertemplate": "%{hovertext}: %{z:,}<extra></extra>",
        "hoverongaps": False,
        "colorscale": style.STRENGTH,
        "zmin": 0,
        "xgap": 1,
        "ygap": 1,
        "colorbar": style.colour_bar(title),
    }
    roomy = len(columns) <= 5
    if roomy:
        texts = [["" if np.isnan(each) else number(each, 2) for each in row] for row in matrix]
        cells |= {"text": texts, "texttemplate": "%{text}", "textfont": {"size": 10}}
    ticks = {"tickangle": None if roomy else -90, "tickfont": {"size": 12 if roomy else 10}}
    x = named(columns, False, 18, **ticks)
    return figure([cells], max(300, 120 + 26 * len(rows)), x, named(rows, most=18))


def _swarm(positions: Array) -> Array:
    """Offsets that pile points outward where they crowd."""
    bins = np.round(positions * 100).astype(int)
    order = bins.argsort(kind="stable")
    depth = np.empty(len(bins))
    depth[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    return np.asarray((depth + 1) // 2 * np.where(depth % 2, 1, -1) * 0.8 / (depth.max() + 2))
