"""How a feature's attribution depends on its value."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.numbers import signed
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.distributions import edges
from daskshap.report.figures import style
from daskshap.report.figures.bars import by_name, ticks
from daskshap.report.figures.importance import interaction_strengths, order_of_points
from daskshap.report.figures.labels import literal, shortened
from daskshap.report.figures.stretching import Stretch
from daskshap.report.figures.style import Figure, axis, figure, rounded
from daskshap.report.plot_data import MISSING, PlotData

_MOST_LABELS = 12
_CANDIDATES = 20
_CURVE_POINTS = 30
_LEAST_SHARE = 0.001  # of the rows, for a point of the curve
_GOLDEN = 0.618034  # whose multiples spread evenly
_MEANS: Figure = {"type": "scatter", "name": "mean", "showlegend": False}


def dependence(data: PlotData, player: int, partner: int | None = None) -> Figure:
    """The points have the colours of the `partner`; by default, of the one that interacts most."""
    inputs, feature = data.input(data.sample, player), data.feature_of(player)
    assert inputs is not None and feature is not None
    partner = _partner(data, player, inputs) if partner is None else partner
    colours = None if partner is None else data.input(data.sample, partner)
    if colours is not None and colours.dtype != object and not data.shows_rows:
        colours = _coarse(colours)
    order, players = order_of_points(data, player, colours), data.layout.players
    title = "" if partner is None else literal(shortened(players, 30)[partner])
    colouring = _Colouring(None if colours is None else colours[order], title)
    draw = _of_labels if inputs.dtype == object else _of_numbers
    return draw(
        data, feature, inputs[order], data.sample.values[order, data.output, player], colouring
    )


class _Colouring(NamedTuple):
    inputs: Array | None
    title: str


def _of_numbers(
    data: PlotData, feature: int, inputs: Array, values: Array, colouring: _Colouring
) -> Figure:
    rows, places, means = _curve(data, feature)
    if data.layout.labels[feature] is None:
        rows, places, means = _evened(rows, places, means)
        places = np.sinh(places.clip(-700, 700))
    stretch, missing = Stretch.of(inputs), means[np.isnan(places)]
    [name] = shortened([data.layout.features[feature]], 28, data.layout.features)
    title = literal(name) + stretch.note
    title += f"<br>mean where it is missing: {signed(missing[0])}" if len(missing) else ""
    if len(known := inputs[np.isfinite(inputs)]):  # or the mean of a few far rows sets the axis
        is_near = np.isclose(places, places.clip(known.min(), known.max()), rtol=0.05)
        is_telling = is_near & (rows >= rows.sum() * _LEAST_SHARE)
        places, means = places[is_telling], means[is_telling]
    curve = _MEANS | stretch.hover(places, "mean %{y}")
    curve |= {"x": rounded(stretch(places), 6), "y": rounded(means)}
    curve |= {"mode": "lines" if len(places) > 4 else "lines+markers"}
    curve |= {"line": {"color": style.INK, "width": 2}}

    def drawn(chosen: Array) -> Figure:
        own = {"x": rounded(stretch(inputs[chosen]), 6), "y": rounded(values[chosen], 3)}
        return own | stretch.hover(inputs[chosen], "%{y}")

    points, legend = _points(drawn, np.isfinite(inputs), colouring)
    x = axis(title, zeroline=False, **stretch.settings)
    return figure([*points, curve], 320, x, axis(f"attribution ({data.unit})"), **legend)


def _of_labels(
    data: PlotData, feature: int, inputs: Array, values: Array, colouring: _Colouring
) -> Figure:
    """A line for each of the commonest. Those that the model never saw say so."""
    rows, codes, means = _curve(data, feature)
    labels = _curve_labels(data, feature, codes)
    shares = pd.Series(rows / rows.sum(), labels).drop("", errors="ignore")
    shares = shares.combine_first(pd.Series(inputs).value_counts(normalize=True))
    known = {*(data.layout.labels[feature] or []), MISSING}
    has_unseen = bool(data.summary.total.unseen[0, feature])
    new = [x for x in shares.nlargest(len(shares)).index if has_unseen and x not in known]
    common = list(dict.fromkeys([*new[:2], *shares.nlargest(_MOST_LABELS).index]))[:_MOST_LABELS]
    place = pd.Series(range(len(common)), common, float)
    y = place.reindex(inputs).to_numpy() + 0.6 * (np.arange(len(inputs)) * _GOLDEN % 1 - 0.5)
    dash = {"symbol": "line-ns", "size": 16, "line": {"width": 3, "color": style.INK}}
    curve = _MEANS | {"x": rounded(means), "y": rounded(place.reindex(labels)), "marker": dash}
    curve |= {"mode": "markers", "hovertemplate": "mean %{x}<extra></extra>"}

    def drawn(chosen: Array) -> Figure:
        own = {"x": rounded(values[chosen], 3), "y": rounded(y[chosen], 3)}
        own["text"] = [literal(each) for each in inputs[chosen]]
        return own | {"hovertemplate": "%{text}: attribution %{x}<extra></extra>"}

    points, legend = _points(drawn, np.isfinite(y), colouring)
    title = f"attribution ({data.unit})"
    title += f"<br>for the {len(common)} commonest labels" * (len(shares) > len(common))
    names = ticks([f"new: {x}" if x in new else x for x in common], shares.index)
    return by_name([*points, curve], axis(title), names, **legend)


def _curve(data: PlotData, feature: int) -> tuple[Array, Array, Array]:
    """It is kept only of all rows together, so a segment or a period has none."""
    if Dependence not in data.summary.states:
        return np.empty(0), np.empty(0), np.empty(0)
    return data.summary[Dependence].curve(feature, data.output)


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
    """Empty for a bin that several labels may share, as unseen ones share that of the missing."""
    if not len(codes):
        return []
    known, found = data.layout.labels[feature] or [], data.summary[Dependence]
    width = np.diff(edges(found.low[feature], found.high[feature])[:2]).item()
    names = known if width <= 1 else []
    labels = [names[round(code)] if code < len(names) - 0.5 else "" for code in codes]
    missing = "" if data.summary.total.unseen[0, feature] else MISSING
    return np.where(np.isnan(codes), missing, np.array(labels, object)).tolist()


def _coarse(numbers: Array) -> Array:
    """Each as its quarter. Exact colours would link this plot's points to another's."""
    return np.asarray(np.ceil(4 * pd.Series(numbers).where(np.isfinite(numbers)).rank(pct=True)))


def _points(
    drawn: Callable[[Array], Figure], is_shown: Array, colouring: _Colouring
) -> tuple[list[Figure], dict[str, Any]]:
    """The traces, and the keys of the layout that explain their colours."""

    def trace(chosen: Array, name: str, **marker: Any) -> Figure:
        chosen = chosen & is_shown
        own = {key: rounded(x[chosen]) if np.ndim(x) else x for key, x in marker.items()}
        look = {"type": "scatter", "mode": "markers", "marker": {"size": 5, "opacity": 0.6} | own}
        return look | {"name": name} | drawn(chosen)

    other, title = colouring
    if other is None:
        return [trace(is_shown, "", color=style.BLUE)], {}
    if other.dtype == object:
        common = list(pd.Series(other).value_counts().index[:4])
        traces = [trace(~np.isin(other, common), "other", color=style.GREY)]
        traces += [
            trace(other == each, literal(name), color=colour)
            for each, name, colour in zip(
                common, shortened(common, 30), style.PALETTE, strict=False
            )
        ]
        legend = style.LEGEND | {"title": {"text": title}, "itemsizing": "constant"}
        return [each for each in traces if each["x"]], {"showlegend": True, "legend": legend}
    known = np.isfinite(other)
    bar = style.colour_bar(title, tickvals=[0, 1], ticktext=["low", "high"])
    colours = {"colorscale": style.LOW_TO_HIGH, "cmin": 0, "cmax": 1, "colorbar": bar}
    traces = [trace(~known, "", color=style.GREY)]
    traces.append(trace(known, "", color=style.shade(other).round(2), coloraxis="coloraxis"))
    return traces, {"coloraxis": colours}


def _partner(data: PlotData, player: int, x: Array) -> int | None:
    """By the interaction values; without them, by what best explains the vertical spread."""
    if data.layout.pairs is not None and not data.segment:  # they are not kept by segment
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
