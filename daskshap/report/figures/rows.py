"""Whole rows: kinds of explanation, and single waterfalls."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from daskshap.arrays import Array
from daskshap.numbers import signed
from daskshap.report.figures import style
from daskshap.report.figures.bars import by_name, ticks
from daskshap.report.figures.importance import shown_value
from daskshap.report.figures.labels import BREAK, LINE, literal, shortened
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.plot_data import PlotData

_KINDS = 5
_COLUMNS = 300
STEPS = 7


@dataclass(frozen=True)
class Kind:
    name: str
    rows: Array  # of the sample
    share: float
    output: float
    drivers: list[tuple[str, float]]


def kinds(data: PlotData) -> list[Kind]:
    """Clusters of the sample's attributions, from the lowest mean output to the highest."""
    from scipy.cluster.vq import kmeans2

    values = data.sample.values[:, data.output]
    output = data.sample.output[:, data.output]
    count = min(_KINDS, len(np.unique(values.round(9), axis=0)))
    with warnings.catch_warnings(action="ignore"):  # an empty cluster only means fewer kinds
        cluster = kmeans2(values, count, iter=25, minit="++", rng=0)[1]
    members = [np.flatnonzero(cluster == each) for each in np.unique(cluster)]
    members.sort(key=lambda rows: output[rows].mean())
    found = []
    for name, rows in zip("ABCDE", members, strict=False):
        means = values[rows].mean(axis=0)
        drivers = [
            (data.layout.players[at], float(means[at])) for at in np.argsort(-np.abs(means))[:3]
        ]
        found.append(Kind(name, rows, len(rows) / len(values), float(output[rows].mean()), drivers))
    return found


def force(data: PlotData, found: list[Kind]) -> Figure:
    values = data.sample.values[:, data.output]
    drawn = [kind.rows[: max(1, round(kind.share * _COLUMNS))] for kind in found]
    values = values[np.concatenate([rows[values[rows].sum(axis=1).argsort()] for rows in drawn])]
    top = data.ranked[:STEPS]
    names = [literal(data.layout.players[at]) for at in top]
    parts = [
        (name, values[:, at], colour)
        for at, name, colour in zip(top, names, style.PALETTE, strict=False)
    ]
    if len(top) < values.shape[1]:
        parts.append(("the rest", values.sum(axis=1) - values[:, top].sum(axis=1), style.GREY))
    traces = [
        {
            "type": "bar",
            "name": name,
            "y": rounded(part, 3),
            "hoverinfo": "name+y",
            "marker": {"color": colour, "line": {"width": 0}},
        }
        for name, part, colour in parts
    ]
    bounds = np.r_[0, np.cumsum([len(rows) for rows in drawn])] - 0.5
    middles = ((bounds[1:] + bounds[:-1]) / 2).tolist()
    marks = {"tickvals": middles, "ticktext": [kind.name for kind in found]}
    x = axis("sampled rows, by kind", showgrid=False, zeroline=False, **marks)
    rule = {"type": "line", **style.FULL_HEIGHT, "line": {"color": style.INK, "width": 1}}
    lines = [rule | {"x0": at, "x1": at} for at in bounds[1:-1].tolist()]
    y = axis(f"attribution ({data.unit})")
    return figure(traces, 380, x, y, barmode="relative", bargap=0, showlegend=True, shapes=lines)


def extremes(data: PlotData, each_end: int = 2) -> list[int]:
    """Rows of the summary's whole sample: the highest outputs, then the lowest."""
    output = data.kept_rows.output[:, data.output]
    ends = [np.argsort(sign * output, kind="stable")[:each_end] for sign in (-1, 1)]
    return list(dict.fromkeys(np.concatenate(ends).tolist()))


def waterfall(data: PlotData, row: int, most: int = STEPS) -> Figure:
    """Of a row of the summary's sample."""
    sample, players = data.kept_rows[np.array([row])], data.layout.players
    inputs = [data.input(sample, player) for player in range(len(players))]
    shown = [None if each is None else each[0] for each in inputs]
    values, base = sample.values[0, data.output], float(sample.base[0, data.output])
    return steps_of(dict(zip(players, values, strict=True)), shown, base, data.unit, most)


def steps_of(
    of_players: dict[str, float], inputs: list[Any], base: float, unit: str, most: int
) -> Figure:
    """The way from a base value through a row's largest values. An unknown input is None."""
    players, values = list(of_players), np.array(list(of_players.values()))
    most += len(values) == most + 1  # a single other one may as well have its name
    top = np.argsort(-np.abs(values))[:most].tolist()
    names, hover, steps = [], [], values[top].tolist()
    for player, label in zip(top, ticks((players[at] for at in top), players), strict=True):
        value, name = inputs[player], players[player]
        short = shown_value(shortened([value], LINE - 2)[0] if isinstance(value, str) else value)
        gap = BREAK * (cell_len(f"{name} = {short}") > LINE)
        names.append(label + ("" if value is None else f" {gap}= {short}"))
        hover.append(literal(name) + ("" if value is None else f" = {shown_value(value)}"))
    if len(values) > len(top):
        names.append(f"{len(values) - len(top)} others")
        hover.append(names[-1])
        steps.append(float(values.sum()) - sum(steps))
    levels = base + np.cumsum([0, *steps[::-1]])
    bars = {
        "type": "waterfall",
        "orientation": "h",
        "base": base,
        "y": list(range(len(steps)))[::-1],
        "x": rounded(steps[::-1], 6),
        "text": [signed(step) for step in steps[::-1]],
        "textposition": "none",
        "hovertext": hover[::-1],
        "hovertemplate": "%{hovertext}: %{text}<extra></extra>",
        "increasing": {"marker": {"color": style.RED}},
        "decreasing": {"marker": {"color": style.BLUE}},
        "connector": {"line": {"color": style.GREY, "width": 1}},
    }
    room = 0.05 * float(np.ptp(levels)) or 1
    reach = [float(levels.min()) - room, float(levels.max()) + room]
    x = axis(f"output ({unit})", zeroline=False, range=reach)
    return by_name([bars], x, names, list(map(signed, steps)))
