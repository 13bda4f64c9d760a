"""The words on one row of the sample."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from daskshap.config.options import Reasons
from daskshap.errors import InputError
from daskshap.explainers.reasons import ranked
from daskshap.models.schema import find_columns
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
    if not data.manifest.get("reasons"):
        return []
    settings, players = Reasons(**data.manifest["reasons"]), data.layout.players
    texts = list(players)
    for name, text in settings.names.items():
        with suppress(InputError):  # the rows may be of a version that lacks the feature
            texts[find_columns([name], players, "the reasons' name")[0]] = text
    values = data.kept_rows.values[row, data.output]
    top, _ = ranked(values.reshape(-1, 1).copy(), settings)
    return [texts[at] for at in top[top >= 0]]
