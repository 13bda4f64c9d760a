"""The report as one HTML file."""

from dataclasses import replace
from typing import Any

import pandas as pd

from daskshap.reducers.segments import groupings
from daskshap.report import evidence, life, quality, scopes, single_rows, tables, verdicts, wording
from daskshap.report.amounts import Amount
from daskshap.report.answers import answers
from daskshap.report.figures import dependence, drift, importance, rows
from daskshap.report.figures import life as life_figures
from daskshap.report.figures.timeline import MOST_WINDOWS
from daskshap.report.plot_data import PlotData
from daskshap.report.rendering import Chart, rendered, with_figures

_MOST_OUTPUTS = 10
_MOST_SHOWN = 5  # open incidents whose figures are not folded away
_MOST_LISTED = 50
_LEAST_OF_A_KIND = 10  # rows; the mean of fewer says too much about each
_DEPENDENCE_PLOTS = 6
_EVIDENCE_FEATURES = 12


def page(data: PlotData, with_rows: bool | None = None) -> str:
    """It gets mailed around, so it has whole rows only if the caller or the job asks for them."""
    of_job = data.manifest.get("report", {}).get("rows", False)
    data = replace(data, shows_rows=of_job if with_rows is None else with_rows)
    listed = evidence.dossiers(data, data.incidents[:_MOST_LISTED])
    leading = [each for each in listed if each.incident.is_paging][:_MOST_SHOWN]
    alerting = [each.incident.lead.output for each in leading]
    outputs = dict.fromkeys([*alerting, *range(len(data.layout.outputs))])
    chosen = sorted(list(outputs)[:_MOST_OUTPUTS])
    thinning = -(-len(chosen) // 3)  # keeps the page's size about the same for many outputs
    views = [data.of_output(at, data.points // thinning) for at in chosen]
    return with_figures(
        "page.html",
        **_shared(data),
        answers=answers(data),
        leading=leading,
        others=listed[len(leading) :],
        unlisted=len(data.incidents) - len(listed),
        quality=quality.section(data),
        views=[_view(view, _EVIDENCE_FEATURES // thinning) for view in views],
        tables=tables,
        life=life,
        most_windows=MOST_WINDOWS,
    )


def notebook_card(data: PlotData) -> str:
    sizes = data.summary.total.distributions.mean_abs[0, data.layout.attributions]
    players, scope = data.layout.players, scopes.of_summary(data)
    scope = replace(scope, output="all outputs") if data.layout.outputs[1:] else scope
    top = pd.Series(sizes.reshape(-1, len(players)).mean(axis=0), players).nlargest(10)
    amounts = {name: Amount(size, data.unit, scope) for name, size in top.items()}
    return rendered("card.html", **_shared(data), top=amounts, scope=scope)


def _shared(data: PlotData) -> dict[str, Any]:
    sentences = {"wording": wording, "verdicts": verdicts}
    return {"data": data, "layout": data.layout, "manifest": data.manifest, **sentences}


def _view(data: PlotData, evidence_features: int) -> dict[str, Any]:
    """All the figures of one output. Those that the job did not compute are left out."""
    layout, scope = data.layout, scopes.of_summary(data)
    found: dict[str, Any] = {
        "data": data,
        "name": layout.outputs[data.output],
        "whose": scope.output,
        "importance": Chart("On average", scope, importance.importance(data)),
        "segments": [
            Chart(f"By {x}", replace(scope, rows=""), importance.segments(data, x))
            for x in groupings(layout.by)
        ],
    }
    if len(data.versions.each) > 1:
        own = replace(scopes.of_windows(data), rows="each over its own rows")
        figure = life_figures.importance_by_version(data)
        found["versions"] = Chart("Importance by version", own, figure)
    if data.manifest.get("scale") == "loss":
        figure = life_figures.loss_by_feature(data)
        found["loss"] = Chart("What raises and lowers the loss", scope, figure)
    if layout.pairs is not None:
        figure = importance.interactions(data, importance.MOST_COLUMNS)
        found["interactions"] = Chart("Strength by pair", scopes.of_interactions(data), figure)
    if data.is_judged:
        found["evidence"] = evidence.of_other_features(data, evidence_features)
    return found | _over_time(data) | _of_sample(data)


def _over_time(data: PlotData) -> dict[str, Chart]:
    if data.layout.window is None or not len(data.whole.windowed()):
        return {}
    scope = scopes.of_windows(data)
    found = {"mean_output": Chart("Mean output", scope, drift.mean_output(data))}
    if data.is_judged:
        found["heatmap"] = Chart("Score by feature", scope, drift.heatmap(data))
        found["shift"] = Chart("Its shift from the reference, by feature", scope, drift.shift(data))
    return found


def _of_sample(data: PlotData) -> dict[str, Any]:
    if not len(data.sample):  # its rows' inputs may have expired
        return {}
    scope, kinds = scopes.of_sample(data), rows.kinds(data)
    single = [at for at in data.ranked if data.feature_of(at) is not None][:_DEPENDENCE_PLOTS]
    large = [each for each in kinds if data.shows_rows or len(each.rows) >= _LEAST_OF_A_KIND]
    found = {
        "beeswarm": Chart("Row by row", scope, importance.beeswarm(data)),
        "dependence": [
            Chart(data.layout.players[at], scope, dependence.dependence(data, at)) for at in single
        ],
        "kinds": large and tables.kinds(data, large),
    }
    if data.shows_rows:
        found["force"] = Chart("Each column is one row", scope, rows.force(data, kinds))
        found["rows"] = [
            (single_rows.waterfall(data, row), single_rows.remarks(data, row))
            for row in rows.extremes(data)
        ]
    return found
