"""The look that all figures share. The colours stay distinct to colour-blind readers."""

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
LEGEND = {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "traceorder": "normal"}

_PLAIN_NUMBERS = {"exponentformat": "none", "separatethousands": True}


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
        "ticklabelstandoff": 5,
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
            "legend": LEGEND,
            "xaxis": shared | {"tickangle": 0} | x,
            "yaxis": shared | y,
        }
        | layout,
    }


def axis(title: str, **settings: Any) -> Figure:
    heading = {"text": title, "font": {"size": 12, "color": FAINT}, "standoff": 8}
    return {"title": heading, **settings}


def placed(ticks: list[str], downward: bool = False) -> Figure:
    """An axis with names at 0, 1, 2…, so that Plotly never takes one for a number or a date."""
    ends = [-0.6, len(ticks) - 0.4]
    return {
        "tickvals": list(range(len(ticks))),
        "ticktext": ticks,
        "range": ends[::-1] if downward else ends,
        "showgrid": False,
        "zeroline": False,
    }


def colour_bar(title: str, **settings: Any) -> Figure:
    heading = {"text": title, "side": "right", "font": NOTE}
    look = {"thickness": 9, "outlinewidth": 0, "xpad": 4, "tickfont": {"size": 11}}
    return {"title": heading, **look, **_PLAIN_NUMBERS, **settings}


def shade(values: Array) -> Array:
    """From 0 to 1, by rank, so that a few outliers do not take the whole scale."""
    ordered = np.sort(values)
    places = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    ranks = np.where(np.isnan(values), np.nan, places)  # equal values share their mean rank
    low, high = np.fmin.reduce(ranks, initial=np.inf), np.fmax.reduce(ranks, initial=0)
    return np.asarray((ranks - low) / (high - low if high > low else 1))
