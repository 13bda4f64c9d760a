"""The words on one row of the sample."""

from dataclasses import replace

import numpy as np

from daskshap.report import scopes, wording
from daskshap.report.amounts import Amount
from daskshap.report.figures import rows
from daskshap.report.plot_data import PlotData
from daskshap.report.rendering import Chart


def waterfall(data: PlotData, row: int, most: int = rows.STEPS) -> Chart:
    scope = replace(scopes.of_summary(data), rows="", period="")
    return Chart(_name(data, row), scope, rows.waterfall(data, row, most))


def remarks(data: PlotData, row: int) -> str:
    sample, scope = data.kept_rows, replace(scopes.of_windows(data), rows="")
    base, output = (
        Amount(x[row, data.output], data.unit, scope) for x in (sample.base, sample.output)
    )
    said = f"From a base value of {base.given(data.unit, scope.output)} to {output}."
    return f"{said} Its reasons: {'; '.join(given)}" if (given := _reasons(data, row)) else said


def _name(data: PlotData, row: int) -> str:
    texts = data.kept_rows.texts
    named = wording.kept({x: texts[f"id {x}"][row].as_py() for x in data.layout.ids})
    order = np.argsort(-data.kept_rows.output[:, data.output], kind="stable").tolist()
    highest = order[:2]
    lowest = [x for x in rows.extremes(data) if x not in highest]
    end, own = ("highest", highest) if row in highest else ("lowest", lowest)
    return named or f"The {'second ' * own.index(row)}{end} output"


def _reasons(data: PlotData, row: int) -> list[str]:
    """In the user's words, if the job has reasons."""
    if not (settings := data.manifest.get("reasons")):
        return []
    players, values = data.layout.players, data.kept_rows.values[row, data.output]
    worded = {name.strip().lower(): text for name, text in settings["names"].items()}
    sizes = {"up": values, "down": -values, "both": np.abs(values)}[settings["direction"]]
    top = [at for at in np.argsort(-sizes, kind="stable")[: settings["top"]] if sizes[at] > 0]
    return [
        settings["names"].get(players[at]) or worded.get(players[at].strip().lower(), players[at])
        for at in top
    ]
