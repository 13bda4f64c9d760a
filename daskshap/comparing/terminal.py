"""A comparison as plain text."""

from typing import Any

from daskshap.comparing.findings import Findings, reasons
from daskshap.logs import counted
from daskshap.numbers import course, number, signed
from daskshap.report.terminal import aligned
from daskshap.report.wording import printable

_FEATURES = 8
_SEGMENTS = 3
_WORSE_SEGMENTS = 10
_HEADINGS = ("mean |old|", "mean |new|", "mean |change|", "mean change", "sign flips")


def overview(findings: Findings) -> str:
    [view] = findings.by_output(1)
    title = f"Compared on {counted(findings.description['rows'], 'row')}."
    if len(findings.outputs) > 1:
        title += f" Of {len(findings.outputs):,} outputs, {view.total['output_name']} changed most."
    shown = view.importance[:_FEATURES].to_dict("records")
    table = [("", _cells(*_HEADINGS)), *((line["feature"], _of_feature(line)) for line in shown)]
    lines = [*_of_labels(findings), title, view.verdict, "", *aligned(table)]
    changed = view.large_segments.dropna(subset="reason_1")
    if segments := changed[:_SEGMENTS].to_dict("records"):
        lines += ["", "The segments that differ most:"]
        lines += aligned([(line["segment"], _of_segment(line)) for line in segments])
    if notes := findings.description["notes"]:
        lines += ["", *notes]
    return "\n".join(map(printable, lines))


def _of_labels(findings: Findings) -> list[str]:
    if (verdict := findings.labelled) is None:
        return []
    worse = verdict.worse_segments.rename(columns={"segment": "slice", "labelled": "rows"})
    lines = [
        (x.slice, f" {course(x.loss_old, x.loss_new)}, in {counted(x.rows, 'row')}")
        for table in (worse[:_WORSE_SEGMENTS], verdict.slices)
        for x in table.itertuples()
    ]
    heading = f"Where the new model's {verdict.loss_name} is worse:"
    return [verdict.sentence, "", *([heading, *aligned(lines), ""] if lines else [])]


def _of_feature(line: Any) -> str:
    sizes = (number(line[name]) for name in ("mean_abs_old", "mean_abs_new", "mean_abs_change"))
    return _cells(*sizes, signed(line["mean_change"]), f"{line['sign_flip_rate']:.1%}")


def _of_segment(line: Any) -> str:
    causes = ", ".join(reason["feature"] for reason in reasons(line))
    mean = course(line["mean_old"], line["mean_new"])
    return f" rows move by {number(line['mean_abs_change'])}, through {causes}; mean {mean}"


def _cells(*texts: str) -> str:
    return "".join(f"{text:>14}" for text in texts)
