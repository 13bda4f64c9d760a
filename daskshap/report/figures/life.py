"""Figures on a model's versions, and on its loss and labels."""

import numpy as np
import pandas as pd

from daskshap.report.figures import style
from daskshap.report.figures.importance import TOP, heatmap
from daskshap.report.figures.style import Figure, axis, figure, literal, named, rounded
from daskshap.report.figures.timeline import Timeline
from daskshap.report.plot_data import PlotData

_MOST_VERSIONS = 16


def importance_by_version(data: PlotData) -> Figure:
    """A cell is empty where a version lacks the feature."""
    shown = sorted(data.versions.each[-_MOST_VERSIONS:], key=lambda each: each.number)
    sizes = {}
    for version in shown:
        own = data.of_version(version)
        sizes[f"v{version.number}"] = pd.Series(own.importance, own.layout.players)
    table = pd.DataFrame(sizes)
    table = table.loc[table.max(axis=1).nlargest(TOP).index]
    title = f"mean |attribution| ({data.unit})"
    return heatmap(table.to_numpy(), list(table.index), list(table.columns), "in", title)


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
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(means),
        "y": list(range(len(means))),
        "hovertext": list(map(literal, means.index)),
        "hovertemplate": "%{hovertext}: %{x}<extra></extra>",
        "marker": {"color": [style.RED if mean > 0 else style.BLUE for mean in means]},
    }
    x = axis(f"mean attribution ({data.unit})")
    return figure([bars], max(300, 70 + 24 * len(means)), x, named(means.index), bargap=0.35)
