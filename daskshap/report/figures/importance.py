"""What drives the model: overall, row by row, in pairs, and by segment."""

import numpy as np
from rich.cells import cell_len

from daskshap.arrays import Array
from daskshap.numbers import number
from daskshap.reducers.interactions import pair_cells
from daskshap.report.figures import style
from daskshap.report.figures.bars import bars, by_name, ticks
from daskshap.report.figures.labels import literal, shortened
from daskshap.report.figures.style import Figure, axis, placed, rounded
from daskshap.report.plot_data import PlotData

TOP = 15
MOST_COLUMNS = 12  # of a heat map, whose names a phone can still show side by side
_CELLS_ACROSS = 28  # of names that it can show without turning them


def importance(data: PlotData, top: int = TOP) -> Figure:
    shown, players = data.ranked[:top], data.layout.players
    names, sizes = [players[at] for at in shown], data.importance[shown]
    x = axis(f"mean |attribution| ({data.unit})", rangemode="tozero")
    traces, numbers = [bars(names, sizes, marker={"color": style.BLUE})], list(map(number, sizes))
    return by_name(traces, x, ticks(names, players), numbers, bargap=0.35)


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
    return by_name(
        [trace for trace in traces if trace["x"]],
        axis(f"attribution ({data.unit})"),
        ticks((data.layout.players[at] for at in shown), data.layout.players),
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


def strongest_pairs(data: PlotData, most: int) -> list[tuple[int, int, float]]:
    """Of all players, with the mean |φij| of each."""
    assert data.layout.pairs is not None
    found, (first, second) = data.interactions, data.layout.pairs
    sizes = np.nan_to_num(found.over(found.windows)[1][0, data.output, : len(first)])
    strongest = np.argsort(-sizes, kind="stable")[:most]
    return [(first[at], second[at], float(sizes[at])) for at in strongest if sizes[at] > 0]


def interactions(data: PlotData, top: int = TOP) -> Figure:
    """Of the players in the strongest pairs, however little they matter alone."""
    paired = [player for pair in strongest_pairs(data, top**2) for player in pair[:2]]
    shown = list(dict.fromkeys([*paired, *data.ranked]))[:top]
    names, players = [data.layout.players[at] for at in shown], data.layout.players
    matrix = interaction_strengths(data, shown)[:, shown]
    return heatmap(matrix, names, names, "×", f"mean |interaction| ({data.unit})", players)


def segments(data: PlotData, column: str, top: int = TOP) -> Figure:
    largest, pooled = data.largest_segments(MOST_COLUMNS - 1, column)
    shown, sizes = data.ranked[:top], pooled.distributions.mean_abs
    matrix = np.c_[data.importance, sizes[:, data.series].T][shown]
    names = ["all rows", *(name.removeprefix(f"{column}=") for name in largest)]
    players, title = data.layout.players, f"mean |attribution| ({data.unit})"
    return heatmap(matrix, [players[at] for at in shown], names, "in", title, players)


def shown_value(value: object) -> str:
    if isinstance(value, float):
        return "missing" if np.isnan(value) else number(value, 6)
    return literal(value)


def heatmap(
    matrix: Array, rows: list[str], columns: list[str], joint: str, title: str, among: list[str]
) -> Figure:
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
    if len(columns) <= 4:
        texts = [["" if np.isnan(each) else number(each, 2) for each in row] for row in matrix]
        cells |= {"text": texts, "texttemplate": "%{text}", "textfont": {"size": 11}}
    short = shortened(columns, 24, among)
    is_upright = len(columns) * (max(map(cell_len, short)) + 1) <= _CELLS_ACROSS
    turn = {"tickangle": 0 if is_upright else -90, "tickfont": {"size": 11}}
    drawn = by_name([cells], placed(list(map(literal, short))) | turn, ticks(rows, among))
    room = 0 if is_upright else 6 * max(map(cell_len, short))
    drawn["layout"]["height"] = max(260, drawn["layout"]["height"] - 30) + room
    return drawn


def _swarm(positions: Array) -> Array:
    """Offsets that pile points outward where they crowd."""
    bins = np.round(positions * 100).astype(int)
    order = bins.argsort(kind="stable")
    depth = np.empty(len(bins))
    depth[order] = np.arange(len(bins)) - bins[order].searchsorted(bins[order])
    return np.asarray((depth + 1) // 2 * np.where(depth % 2, 1, -1) * 0.8 / (depth.max() + 2))
