"""A comparison as one HTML file."""

import re
from dataclasses import replace
from typing import Any

from daskshap.comparing import figures
from daskshap.comparing.findings import LEAST_ROWS, Findings, reasons
from daskshap.comparing.verdict import Verdict
from daskshap.report.amounts import ALL_ROWS, Amount, Scope
from daskshap.report.figures.quality import metric_name
from daskshap.report.rendering import Chart, with_figures
from daskshap.report.tabulating import Cell, Table
from daskshap.report.wording import kept

_MOST_OUTPUTS = 10
_MOST_FEATURES = 200
_MOST_SEGMENTS = 12


def page(findings: Findings, with_rows: bool) -> str:
    labelled = findings.labelled
    is_one_of_several = len(findings.outputs) > 1
    return with_figures(
        "comparison.html",
        about=findings.description,
        with_rows=with_rows,
        quality=labelled and (_metrics(labelled), _worse(labelled)),
        output_count=len(findings.outputs),
        views=[_view(x, is_one_of_several, with_rows) for x in findings.by_output(_MOST_OUTPUTS)],
        least_rows=LEAST_ROWS,
    )


def _view(own: Findings, is_one_of_several: bool, with_rows: bool) -> dict[str, Any]:
    name = own.total["output_name"]
    scope = Scope(f"output {name}" * is_one_of_several, ALL_ROWS, "")
    return {
        "name": name,
        "verdict": f"For {scope.output}: " * is_one_of_several + own.verdict,
        "importance": Chart(
            "Attributions in the old and the new model", scope, figures.importance(own)
        ),
        "split": Chart("The change in the mean output", scope, figures.split(own)),
        "features": _features(own, scope),
        "segments": _segments(own, scope),
        "small_segments": len(own.segments) - len(own.large_segments),
        "rows": _rows(own, replace(scope, rows=""), with_rows),
    }


def _metrics(labelled: Verdict) -> Table:
    lines: list[list[Cell]] = []
    for line in labelled.metrics.dropna().itertuples():
        name = metric_name(line.metric)
        lines.append([name, Amount(line.new, name, Scope("", ALL_ROWS, ""), before=line.old)])
    return Table("Against the labels", ["Metric", "Old → new"], lines)


def _worse(labelled: Verdict) -> Table:
    columns = ["loss_old", "loss_new"]
    places = [
        *labelled.worse_segments[["segment", "labelled", *columns]][:_MOST_SEGMENTS].values,
        *labelled.slices[["slice", "rows", *columns]].values,
    ]
    lines: list[list[Cell]] = [
        [name, int(rows), Amount(new, labelled.loss_name, Scope("", name, ""), before=old)]
        for name, rows, old, new in places
    ]
    return Table("Where the new model is worse", ["Segment or slice", "Rows", "Old → new"], lines)


def _features(own: Findings, scope: Scope) -> Table:
    lines: list[list[Cell]] = [
        [
            line.feature,
            Amount(line.mean_abs_new, own.unit, scope, before=line.mean_abs_old),
            Amount(line.mean_change, own.unit, scope, "change"),
            Amount(line.mean_abs_change, own.unit, scope),
            Amount(line.sign_flip_rate, "", scope, "share"),
        ]
        for line in own.importance[:_MOST_FEATURES].itertuples()
    ]
    columns = ["Feature", "Mean size", "Mean change", "Mean size of change", "Sign flips in"]
    return Table(
        f"The first {len(lines)} features" if len(own.importance) > len(lines) else "Features",
        columns,
        lines,
    )


def _segments(own: Findings, scope: Scope) -> Table:
    lines: list[list[Cell]] = []
    for line in own.large_segments[:_MOST_SEGMENTS].to_dict("records"):
        here = replace(scope, rows=line["segment"])
        moves = Amount(line["mean_abs_change"], own.unit, here)
        mean = Amount(line["mean_new"], own.unit, here, before=line["mean_old"])
        drivers = [
            Amount(x["abs_change"], own.unit, here, digits=2, name=f"{x['feature']}:")
            for x in reasons(line)
        ]
        lines.append([line["segment"], int(line["rows"]), moves, mean, drivers])
    columns = ["Segment", "Rows", "A row moves by", "Mean output", "Attributions move by"]
    return Table("Segments", columns, lines)


def _rows(own: Findings, scope: Scope, with_rows: bool) -> Table:
    lines: list[list[Cell]] = []
    for at, line in enumerate(own.rows.to_dict("records"), 1):
        ids = kept({name: line[name] for name in own.description["keep"] if with_rows})
        drivers = [
            Amount(x["change"], own.unit, scope, "change", 2, _driver(x, with_rows))
            for x in reasons(line)
        ]
        output = Amount(line["output_new"], own.unit, scope, before=line["output_old"])
        lines.append([ids or f"Number {at}", output, drivers])
    return Table("Rows", ["Row", "Output", "Attributions change by"], lines)


def _driver(reason: dict[str, Any], with_input: bool) -> str:
    if not (with_input and "value" in reason):
        return f"{reason['feature']}:"
    value = reason["value"]
    short = f"{float(value):.7g}" if re.fullmatch(r"-?\d+\.\d{7,}", value) else value[:40]
    return f"{reason['feature']} = {short}:"
