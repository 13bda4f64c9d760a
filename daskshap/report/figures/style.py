"""The look that all figures share. The colours stay distinct to colour-blind readers."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array

Figure = dict[str, Any]

INK, FAINT, GREY, RULE = "#1d2733", "#5c6875", "#a9b1ba", "#e8ebef"
SHADE = "#eef2f6"
INCIDENT = "rgba(212, 80, 42, 0.13)"  # behind its windows
BLUE, RED = "#1f6fb5", "#d4502a"
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#8c6d31"]
LOW_TO_HIGH = [[0, BLUE], [0.5, "#b39ab5"], [1, RED]]
STRENGTH = [[0, "#f7fafd"], [0.5, "#7db2dc"], [1, "#0b3c6f"]]
NOTE = {"size": 11, "color": FAINT}  # a font
# The page swaps these for a dark theme.
DARK = {
    "white": "#14191f",
    INK: "#e4e9ef",
    FAINT: "#9aa7b5",
    GREY: "#66717d",
    RULE: "#2a333d",
    SHADE: "#1f2730",
    BLUE: "#5aa5e6",
    "#f7fafd": "#1a212a",
    "#a5c8e4": "#2f5d85",
    "#7db2dc": "#2f6ea6",
    "#0b3c6f": "#b5dbff",
    "#332288": "#9b8cf0",
}
FULL_HEIGHT = {"yref": "paper", "y0": 0, "y1": 1}  # of a shape

_PLAIN_NUMBERS = {"exponentformat": "none", "separatethousands": True}
# Plotly reads tags, entities and %{...} in text.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})


def literal(text: object, most: int | None = None) -> str:
    shown = str(text)
    if most and len(shown) > most:
        shown = f"{shown[: most - 7]}…{shown[-6:]}"
    return shown.translate(_ENTITIES)


def shortened(names: Iterable[object], most: int) -> list[str]:
    """Names that would be cut to the same text keep the part in which they differ."""
    whole = [str(name) for name in names]
    alike: dict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(whole):
        alike[literal(name, most)].append(name)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        own = [short] if len(group) == 1 else _told_apart(group, most)
        shown |= dict(zip(group, own, strict=True))
    return [shown[name] for name in whole]


def _told_apart(names: list[str], most: int) -> list[str]:
    differing = (at for at, letters in enumerate(zip_longest(*names)) if len(set(letters)) > 1)
    start = max(0, next(differing) - 3)
    cut = [f"{name[:5]}…{name[start:]}" for name in names]
    shown = [literal(each if len(each) <= most else f"{each[: most - 1]}…") for each in cut]
    return (
        shown if len(set(shown)) == len(shown) else [f"{x} ({at})" for at, x in enumerate(shown, 1)]
    )


def rounded(values: Any, digits: int = 4) -> Any:
    """Lists that are short in JSON, with null for what is not finite."""
    if np.ndim(values) > 1:
        return [rounded(row, digits) for row in np.asarray(values)]
    listed = np.asarray(values, float).tolist()
    return [float(f"{each:.{digits}g}") if abs(each) < np.inf else None for each in listed]


def clock_times(starts: Any) -> list[str]:
    clocks = np.datetime_as_string(pd.DatetimeIndex(starts).tz_localize(None).to_numpy(), "m")
    return [each.replace("T", " ").removesuffix(" 00:00") for each in clocks.tolist()]


def figure(traces: list[Figure], height: int, x: Figure, y: Figure, **layout: Any) -> Figure:
    shared = {
        "automargin": True,
        "gridcolor": RULE,
        "zerolinecolor": GREY,
        "zerolinewidth": 1,
    } | _PLAIN_NUMBERS
    return {
        "data": traces,
        "layout": {
            "height": height,
            "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "hovermode": "closest",
            "hoverlabel": {"namelength": -1},
            "dragmode": False,
            "showlegend": False,
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1.01,
                "yanchor": "bottom",
                "traceorder": "normal",
            },
            "xaxis": shared | x,
            "yaxis": shared | y,
        }
        | layout,
    }


def axis(title: str, **settings: Any) -> Figure:
    heading = {"text": title, "font": {"size": 12, "color": FAINT}, "standoff": 8}
    return {"title": heading, **settings}


def named(
    names: Iterable[object], downward: bool = True, most: int = 24, **settings: Any
) -> Figure:
    """Names at 0, 1, 2…, so that Plotly never takes one for a number or a date."""
    shown = shortened(names, most)
    ends = [-0.6, len(shown) - 0.4]
    return {
        "tickvals": list(range(len(shown))),
        "ticktext": shown,
        "range": ends[::-1] if downward else ends,
        "ticklabelstandoff": 5,
        "showgrid": False,
        "zeroline": False,
        **settings,
    }


def colour_bar(title: str, **settings: Any) -> Figure:
    heading = {"text": title, "side": "right", "font": NOTE}
    look = {"thickness": 9, "outlinewidth": 0, "xpad": 4, "tickfont": {"size": 10}}
    return {"title": heading, **look, **_PLAIN_NUMBERS, **settings}


def shade(values: Array) -> Array:
    """From 0 to 1, by rank, so that a few outliers do not take the whole scale."""
    ordered = np.sort(values)
    places = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    ranks = np.where(np.isnan(values), np.nan, places)  # equal values share their mean rank
    low, high = np.fmin.reduce(ranks, initial=np.inf), np.fmax.reduce(ranks, initial=0)
    return np.asarray((ranks - low) / (high - low if high > low else 1))
