"""The figures of one output's findings."""

from collections.abc import Sequence
from typing import Any

from daskshap.comparing.findings import Findings
from daskshap.numbers import signed
from daskshap.report.figures import style
from daskshap.report.figures.importance import TOP
from daskshap.report.figures.style import Figure, axis, figure, literal, named, rounded


def importance(findings: Findings) -> Figure:
    shown = findings.importance[:TOP]
    names = shown["feature"].tolist()
    traces = [
        _bars(names, shown["mean_abs_old"], name="old", marker={"color": style.GREY}),
        _bars(names, shown["mean_abs_new"], name="new", marker={"color": style.BLUE}),
        _bars(names, shown["mean_abs_change"], name="change", marker={"color": style.PALETTE[1]}),
    ]
    x = axis(f"mean size ({findings.unit})")
    return figure(traces, 100 + 32 * len(names), x, named(names), showlegend=True, bargap=0.25)


def split(findings: Findings) -> Figure:
    """Every part is in one of the bars, so that they add up to the last one."""
    is_base = findings.split["part"] == "base"
    features = findings.split[~is_base]
    names = features["feature"].tolist()
    changes = features["mean_change"].tolist()
    if len(features) > TOP + 1:
        names[TOP:] = [f"{len(features) - TOP} more"]
        changes[TOP:] = [sum(changes[TOP:])]
    names.append("base value")
    changes.append(findings.split["mean_change"][is_base].sum())
    colours = [style.RED if change > 0 else style.BLUE for change in changes]
    names.append("mean output")
    changes.append(findings.total["mean_change"])
    colours.append(style.INK)
    labels = [signed(change, 2) for change in changes]
    bars = _bars(names, changes, marker={"color": colours}, text=labels, textposition="outside")
    low = min(0, *changes)
    high = max(0, *changes)
    room = 0.4 * (high - low) or 1  # for the labels
    x = axis(f"change in the mean ({findings.unit})", range=[low - room, high + room])
    return figure([bars], 70 + 28 * len(names), x, named(names), bargap=0.35)


def _bars(names: Sequence[str], lengths: Any, **settings: Any) -> Figure:
    return {
        "type": "bar",
        "orientation": "h",
        "x": rounded(lengths),
        "y": list(range(len(names))),
        "hovertext": [literal(name) for name in names],
        "hovertemplate": "%{hovertext}: %{x}<extra></extra>",
        "cliponaxis": False,
        **settings,
    }
