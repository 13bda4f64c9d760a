"""Figures on a model's versions, and on its loss and labels."""

import numpy as np
import pandas as pd

from daskshap.numbers import signed
from daskshap.report.figures import style
from daskshap.report.figures.bars import bars, by_name, ticks
from daskshap.report.figures.importance import MOST_COLUMNS, TOP, heatmap
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData


def importance_by_version(data: PlotData) -> Figure:
    """A cell is empty where a version lacks the feature."""
    shown = sorted(data.versions.each[-MOST_COLUMNS:], key=lambda each: each.number)
    sizes = {}
    for version in shown:
        own = data.of_version(version)
        sizes[f"v{version.number}"] = pd.Series(own.importance, own.layout.players)
    table = pd.DataFrame(sizes)
    table = table.loc[table.max(axis=1).nlargest(TOP).index]
    title = f"mean |attribution| ({data.unit})"
    names, players = list(table.index), data.whole.layout.players
    return heatmap(table.to_numpy(), names, list(table.columns), "in", title, players)


def labelled_share(data: PlotData) -> Figure:
    shares = data.coverage.shares
    time = Timeline.over(data, shares.index.to_numpy())
    shares, thin = shares.reindex(time.edges[:-1]), ~np.isin(time.edges[:-1], data.coverage.fair)
    bar = time.bars | {
        "text": [data.window_name(start) for start in time.starts],
        "textposition": "none",
        "hovertemplate": "%{text}: %{y:.1%}<extra></extra>",
    }
    kinds = (("enough", ~thin, style.BLUE), ("too few to alert", thin, style.GREY))
    traces = [
        bar | {"name": name, "y": rounded(shares.where(chosen)), "marker": {"color": colour}}
        for name, chosen, colour in kinds
        if chosen.any()
    ]
    y = axis("rows with a label", tickformat=".0%", range=[0, 1.02])
    return figure(traces, 300, time.axis(), y, barmode="overlay", showlegend=len(traces) > 1)


def loss_by_feature(data: PlotData) -> Figure:
    """The features that raise the loss most come first."""
    means = data.summary.total.distributions.mean[0, data.series]
    means = pd.Series(means, data.layout.players)
    means = means[means.abs().nlargest(TOP).index].sort_values(ascending=False)
    colours = [style.RED if mean > 0 else style.BLUE for mean in means]
    traces = [bars(means.index, means, marker={"color": colours})]
    x, names = axis(f"mean attribution ({data.unit})"), ticks(means.index, data.layout.players)
    return by_name(traces, x, names, list(map(signed, means)), bargap=0.35)
