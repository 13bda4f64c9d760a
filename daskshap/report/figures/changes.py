"""One window against its reference: a feature's attributions, and its input."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.reducers.distributions import Distributions
from daskshap.reducers.tallies import Tallies
from daskshap.report.figures import style
from daskshap.report.figures.style import Figure, axis, figure, literal, named, rounded, shortened
from daskshap.report.plot_data import PlotData
from daskshap.times import microseconds

_MOST_LABELS = 12


def attribution_change(
    data: PlotData, player: int, window: pd.Timestamp, segment: str | None, cause: int | None = None
) -> Figure:
    sides = _sides(data, int(data.series[player]), window, segment, cause)
    return _cumulative(sides, axis(f"attribution ({data.unit})"), lambda edges: edges)


def input_change(
    data: PlotData,
    feature: int,
    window: pd.Timestamp,
    segment: str | None,
    cause: int | None = None,
) -> Figure:
    layout = data.layout
    sides = _sides(data, layout.inputs.start + feature, window, segment, cause)
    name, labels = shortened(layout.features, 40)[feature], layout.labels[feature]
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
    data: PlotData, series: int, window: pd.Timestamp, segment: str | None, cause: int | None
) -> dict[str, tuple[Distributions, float]]:
    """The reference's and the window's distribution, each with its number of rows.

    For a break that began in the window `cause`, the windows before that are the reference.
    """
    assert data.monitor is not None
    start = microseconds(window)
    now = data.summary.tallies[np.array([data.summary.cells.index((start, segment or ""))])]
    past = data.monitor.drift.past(segment or "", start, cause)
    feature = series - data.layout.inputs.start

    def rows(side: Tallies) -> float:
        """With those whose input is null."""
        return float(side.seen[0, feature] if feature >= 0 else side.distributions.count[0, series])

    return {
        title: (side.distributions[0, series], rows(side))
        for title, side in (
            ("reference" if cause is None else "before", past),
            (data.window_name(window), now),
        )
    }


def _cumulative(sides: dict[str, tuple[Distributions, float]], x: Figure, to_value: Any) -> Figure:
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


def _label_shares(side: Distributions, rows: float, labels: list[str]) -> pd.Series:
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
