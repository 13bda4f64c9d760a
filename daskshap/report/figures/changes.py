"""One window against its reference: a feature's attributions, and its input."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.tallies import Tallies
from daskshap.report.figures import style
from daskshap.report.figures.bars import bars, by_name, ticks
from daskshap.report.figures.labels import literal, shortened
from daskshap.report.figures.stretching import Stretch
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.plot_data import PlotData
from daskshap.times import microseconds

_MOST_LABELS = 8
_PERCENTILES = np.linspace(0, 1, 101)


class _Side(NamedTuple):
    title: str
    found: Distributions
    rows: float  # with those whose input is null or unseen
    unseen: float


def attribution_change(
    data: PlotData, player: int, window: pd.Timestamp, cause: int | None = None
) -> Figure:
    sides = _sides(data, int(data.series[player]), window, cause)
    return _cumulative(sides, f"attribution ({data.unit})", lambda edges: edges)


def input_change(
    data: PlotData, feature: int, window: pd.Timestamp, cause: int | None = None
) -> Figure:
    layout = data.layout
    sides = _sides(data, layout.inputs.start + feature, window, cause)
    name, labels = layout.features[feature], layout.labels[feature]
    if labels is None:
        [short] = shortened([name], 28, layout.features)
        return _cumulative(sides, literal(short), lambda edges: np.sinh(edges.clip(-700, 700)))
    new = data.whole.new_labels.of_feature(name, microseconds(window))
    unknown = f"new: {new[0]}{' and others' * (len(new) > 1)}" if new else "(new)"
    shares = pd.DataFrame({x.title: _label_shares(x, labels, unknown) for x in sides}).fillna(0)
    shares = shares[shares.any(axis=1)]
    shares = shares.loc[shares.diff(axis=1).abs().max(axis=1).nlargest(_MOST_LABELS).index]
    hover = "%{hovertext}: %{x:.1%}"
    traces = [
        bars(shares.index, shares[title], name=title, marker={"color": colour}, hovertemplate=hover)
        for title, colour in zip(shares, (style.BLUE, style.RED), strict=True)
    ]
    x = axis("share of rows", tickformat="~%")
    return by_name(traces, x, ticks(shares.index, labels), showlegend=True)


def _sides(data: PlotData, series: int, window: pd.Timestamp, cause: int | None) -> list[_Side]:
    """The reference and the window. A break's reference is the windows before its `cause`."""
    assert data.monitor is not None
    start, feature = microseconds(window), series - data.layout.inputs.start
    now = data.summary.tallies[np.array([data.summary.cells.index((start, data.segment))])]
    past = data.monitor.drift.past(data.segment, start, cause)

    def side(title: str, tallies: Tallies) -> _Side:
        found = tallies.distributions[0, series]
        if feature < 0:
            return _Side(title, found, float(found.count), 0)
        return _Side(title, found, tallies.seen[0, feature], tallies.unseen[0, feature])

    earlier = "reference" if cause is None else "before"
    return [side(earlier, past), side(data.window_name(window), now)]


def _cumulative(sides: list[_Side], title: str, to_value: Callable[[Array], Array]) -> Figure:
    """Cumulative shares need no common bins, and nulls show as a curve that stops short."""
    curves = [_curve(side.found) for side in sides]
    spread = (np.interp(_PERCENTILES * y[-1], y, x) for x, y in curves if len(x))
    stretch, traces = Stretch.of(*map(to_value, spread)), []
    for side, (ends, below), colour in zip(sides, curves, (style.BLUE, style.RED), strict=True):
        missing = 1 - side.found.count / side.rows if side.rows else 0
        trace = {
            "type": "scatter",
            "mode": "lines",
            "name": side.title + (f", {missing:.0%} null" if missing >= 0.005 else ""),
            "x": rounded(stretch(to_value(ends)), 6) or [None],
            "y": rounded(below / (side.rows or 1), 3),
            "line": {"color": colour, "width": 2, "shape": "hv" if len(ends) <= 30 else "linear"},
        }
        traces.append(trace | stretch.hover(to_value(ends), "%{y:.1%}"))
    x = axis(title + stretch.note, zeroline=False, **stretch.settings)
    y = axis("share of rows at or below", tickformat=".0%", range=[0, 1.02])
    return figure(traces, 280, x, y, showlegend=True)


def _curve(found: Distributions) -> tuple[Array, Array]:
    """Values, and the rows at or below each."""
    used = found.counts > 0
    highs = np.minimum(found.edges()[1:], found.high)[used]
    return np.r_[found.low, highs] if used.any() else highs, np.r_[0, found.counts[used].cumsum()]


def _label_shares(side: _Side, labels: list[str], unknown: str) -> pd.Series:
    edges, used = side.found.edges(), side.found.counts > 0
    others = "" if edges[1] - edges[0] <= 1 else " and others"

    def name(code: float) -> str:
        if not labels:  # the model takes the codes themselves
            return f"{code:.0f}{others}"
        return labels[int(code)] + others if 0 <= code < len(labels) else unknown

    names = [*map(name, edges[:-1][used]), unknown, "(null)"]
    nulls = max(side.rows - side.found.count - side.unseen, 0)
    counts = pd.Series([*side.found.counts[used], side.unseen, nulls], names, float)
    return counts.groupby(level=0).sum() / (side.rows or 1)
