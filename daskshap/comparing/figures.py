"""The figures of one output's findings."""

from daskshap.comparing.findings import Findings
from daskshap.numbers import signed
from daskshap.report.figures import style
from daskshap.report.figures.bars import bars, by_name, ticks
from daskshap.report.figures.importance import TOP
from daskshap.report.figures.style import Figure, axis


def importance(findings: Findings) -> Figure:
    shown = findings.importance[:TOP]
    names = shown["feature"].tolist()
    traces = [
        bars(names, shown["mean_abs_old"], name="old", marker={"color": style.GREY}),
        bars(names, shown["mean_abs_new"], name="new", marker={"color": style.BLUE}),
        bars(names, shown["mean_abs_change"], name="change", marker={"color": style.PALETTE[1]}),
    ]
    x = axis(f"mean size ({findings.unit})")
    y = ticks(names, findings.importance["feature"])
    return by_name(traces, x, y, showlegend=True, bargap=0.25)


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
    traces = [bars(names, changes, marker={"color": colours})]
    x, numbers = axis(f"change in the mean ({findings.unit})"), [signed(x, 2) for x in changes]
    return by_name(traces, x, ticks(names, features["feature"]), numbers, bargap=0.35)
