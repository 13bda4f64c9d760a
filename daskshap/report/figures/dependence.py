"""How a feature's attribution depends on its value."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.numbers import signed
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.distributions import edges
from daskshap.report.figures import style
from daskshap.report.figures.importance import interaction_strengths, order_of_points
from daskshap.report.figures.style import Figure, axis, figure, literal, named, rounded, shortened
from daskshap.report.plot_data import PlotData

_MOST_LABELS = 16
_CANDIDATES = 20
_CURVE_POINTS = 30
_GOLDEN = 0.618034  # whose multiples spread evenly


def dependence(data: PlotData, player: int, partner: int | None = None) -> Figure:
    """The points have the colours of the `partner`; by default, of the one that interacts most."""
    inputs, feature = data.input(data.sample, player), data.feature_of(player)
    assert inputs is not None and feature is not None
    partner = _partner(data, player, inputs) if partner is None else partner
    colours = None if partner is None else data.input(data.sample, partner)
    if colours is not None and colours.dtype != object and not data.shows_rows:
        colours = _coarse(colours)
    order = order_of_points(data, player, colours)
    inputs = inputs[order]
    name = shortened(data.layout.players, 40)[player]
    rows, places, means = data.summary[Dependence].curve(feature, data.output)
    curve: Figure = {
        "type": "scatter",
        "name": "mean of all rows",
        "hovertemplate": "mean %{y} over %{customdata:,} rows<extra></extra>",
    }
    if inputs.dtype == object:
        labels = _curve_labels(data, feature, places)
        of_all_rows = pd.Series(rows, labels).drop("", errors="ignore")
        counts = of_all_rows.combine_first(pd.Series(inputs).value_counts())
        common = counts.nlargest(_MOST_LABELS).index
        place = pd.Series(range(len(common)), common, float)
        x = place.reindex(inputs).to_numpy() + 0.6 * (np.arange(len(inputs)) * _GOLDEN % 1 - 0.5)
        places, hover = place.reindex(labels).to_numpy(), [literal(each) for each in inputs]
        title = name if len(counts) <= _MOST_LABELS else f"{name} (the {_MOST_LABELS} most common)"
        across = axis(title, **named(common, downward=False, most=14))
        curve |= {
            "mode": "markers",
            "marker": {"symbol": "line-ew", "size": 16, "line": {"width": 3, "color": style.INK}},
        }
    else:
        x, hover, across = inputs, None, axis(name, zeroline=False)
        if data.layout.labels[feature] is None:
            rows, places, means = _evened(rows, places, means)
            places = np.sinh(places.clip(-700, 700))
        if len(missing := means[np.isnan(places)]):
            across = axis(f"{name} (when missing: {signed(missing[0])})", zeroline=False)
        if np.isfinite(x).any():  # beyond the sample, bins hold too few rows to draw
            low, high = np.quantile(x[np.isfinite(x)], [0, 1])
            margin = (high - low) / 20
            places = np.where((places >= low - margin) & (places <= high + margin), places, np.nan)
        curve |= {
            "mode": "lines" if len(places) > 4 else "lines+markers",
            "line": {"color": style.INK, "width": 2},
        }
    curve |= {
        "x": rounded(places, 6),
        "y": rounded(means),
        "customdata": rows.tolist(),
        "showlegend": False,
    }
    y = data.sample.values[order, data.output, player]
    title = "" if partner is None else shortened(data.layout.players, 24)[partner]
    points, legend = _points(x, y, hover, None if colours is None else colours[order], title)
    return figure([*points, curve], 320, across, axis(f"attribution ({data.unit})"), **legend)


def _evened(rows: Array, places: Array, means: Array) -> tuple[Array, Array, Array]:
    """Join neighbouring bins that hold few rows, whose means would only be noise."""
    if len(rows) <= _CURVE_POINTS:
        return rows, places, means
    middles = rows.cumsum() - rows / 2
    group = np.where(np.isnan(places), -1, middles * 4 * _CURVE_POINTS // rows.sum())
    group = np.unique(group, return_inverse=True)[1]
    sizes = np.bincount(group, rows)
    places, means = (np.bincount(group, rows * each) / sizes for each in (places, means))
    return sizes, places, means


def _curve_labels(data: PlotData, feature: int, codes: Array) -> list[str]:
    """Empty for a bin that several labels may share."""
    known, found = data.layout.labels[feature] or [], data.summary[Dependence]
    width = np.diff(edges(found.low[feature], found.high[feature])[:2]).item()
    names = known if width <= 1 else []
    labels = [names[round(code)] if code < len(names) - 0.5 else "" for code in codes]
    return np.where(np.isnan(codes), "(missing)", np.array(labels, object)).tolist()


def _coarse(numbers: Array) -> Array:
    """Each as the mean of its quarter. Exact colours would link this plot's points to another's."""
    quarters = pd.Series(numbers).where(np.isfinite(numbers))
    return np.asarray(quarters.groupby(np.ceil(4 * quarters.rank(pct=True))).transform("mean"))


def _points(
    x: Array, y: Array, hover: list[str] | None, other: Array | None, title: str
) -> tuple[list[Figure], dict[str, Any]]:
    def trace(chosen: Array, name: str, **marker: Any) -> Figure:
        chosen = chosen & np.isfinite(x)
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": rounded(x[chosen], 6),
            "y": rounded(y[chosen], 3),
            "text": hover and np.array(hover)[chosen].tolist(),
            "hovertemplate": ("%{text}" if hover else "%{x}") + ": %{y}<extra></extra>",
            "marker": {"size": 5, "opacity": 0.6}
            | {
                key: rounded(each[chosen]) if np.ndim(each) else each
                for key, each in marker.items()
            },
        }

    if other is None:
        return [trace(np.ones(len(x), bool), "", color=style.BLUE)], {}
    if other.dtype == object:
        common = list(pd.Series(other).value_counts().index[:4])
        traces = [trace(~np.isin(other, common), "other", color=style.GREY)]
        traces += [
            trace(other == each, name, color=colour)
            for each, name, colour in zip(
                common, shortened(common, 14), style.PALETTE, strict=False
            )
        ]
        legend = {
            "orientation": "h",
            "y": 1.01,
            "yanchor": "bottom",
            "title": {"text": title},
            "itemsizing": "constant",
        }
        return [each for each in traces if each["x"]], {"showlegend": True, "legend": legend}
    known = np.isfinite(other)
    low, high = np.quantile(other[known], [0.05, 0.95]) if known.any() else (0, 1)
    colours = {
        "colorscale": style.LOW_TO_HIGH,
        "cmin": float(low),
        "cmax": float(high),
        "colorbar": style.colour_bar(title),
    }
    traces = [trace(~known, "", color=style.GREY)]
    traces.append(trace(known, "", color=other, coloraxis="coloraxis"))
    return traces, {"coloraxis": colours}


def _partner(data: PlotData, player: int, x: Array) -> int | None:
    """By the interaction values; without them, by what best explains the vertical spread."""
    if data.layout.pairs is not None:
        strengths = np.nan_to_num(interaction_strengths(data, [player])[0])
        return int(strengths.argmax()) if strengths.any() else None
    values = data.sample.values[:, data.output]
    x = pd.factorize(x)[0].astype(float) if x.dtype == object else x
    bins = np.nan_to_num(style.shade(x) * 20, nan=21).astype(int)
    sizes = np.bincount(bins).clip(1)
    spread = values[:, player] - (np.bincount(bins, values[:, player]) / sizes)[bins]
    scores = {}
    for other in data.ranked[:_CANDIDATES]:
        inputs = data.input(data.sample, other)
        if other != player and inputs is not None:
            ordered = values[:, other] if inputs.dtype == object else inputs
            ranks = np.nan_to_num(style.shade(ordered), nan=0.5)
            scores[other] = np.abs(np.bincount(bins, spread * ranks)).sum()
    return max(scores, key=lambda other: scores[other]) if any(scores.values()) else None
