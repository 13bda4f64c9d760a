"""Figures with a line for each name."""

from collections.abc import Iterable, Sequence
from typing import Any

from daskshap.report.figures import labels
from daskshap.report.figures.labels import BREAK, LINE, literal
from daskshap.report.figures.style import INK, Figure, figure, placed, rounded

_LETTER = 7  # pixels


def ticks(names: Iterable[object], among: Iterable[object] = ()) -> list[str]:
    return [labels.wrapped(name) for name in labels.shortened(names, 2 * LINE - 2, among)]


def by_name(
    traces: list[Figure], x: Figure, names: list[str], numbers: Sequence[str] = (), **layout: Any
) -> Figure:
    """`names` are ticks. The numbers get a column of their own, where nothing hides them."""
    lines = 1 + max((name.count(BREAK) for name in names), default=0)
    height = max(180, 70 + max(28, 6 + 16 * lines) * len(names))
    drawn = figure(traces, height, x, placed(names, downward=True), **layout)
    if numbers:
        width = _LETTER * max(map(len, numbers)) + 12
        look = {"xref": "paper", "x": 1, "xanchor": "right", "xshift": width, "showarrow": False}
        drawn["layout"]["margin"]["r"] = width + 2
        drawn["layout"]["annotations"] = [
            look | {"y": at, "text": text, "font": {"color": INK}}
            for at, text in enumerate(numbers)
        ]
    return drawn


def bars(names: Iterable[object], lengths: Any, **settings: Any) -> Figure:
    hover = [literal(name) for name in names]
    return {
        "type": "bar",
        "orientation": "h",
        "x": rounded(lengths),
        "y": list(range(len(hover))),
        "hovertext": hover,
        "hovertemplate": "%{hovertext}: %{x}<extra></extra>",
        **settings,
    }
