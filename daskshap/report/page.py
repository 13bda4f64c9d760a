"""The report as one HTML file."""

from dataclasses import replace
from functools import cache
from typing import Any

import jinja2
import pandas as pd

from daskshap.monitoring.incidents import Incident
from daskshap.numbers import number, signed
from daskshap.reducers.segments import groupings
from daskshap.report import evidence, life, quality, tables, verdicts, wording
from daskshap.report.figures import dependence, drift, importance, rows, style
from daskshap.report.figures import life as life_figures
from daskshap.report.figures.style import Figure
from daskshap.report.figures.timeline import MOST_WINDOWS
from daskshap.report.plot_data import PlotData

_MOST_OUTPUTS = 10
_MOST_SHOWN = 5  # open incidents with their figures
_MOST_LINKED = 10  # other incidents whose evidence can be chosen
_MOST_LISTED = 50
_LEAST_OF_A_KIND = 10  # rows; the mean of fewer says too much about each
_DEPENDENCE_PLOTS = 6
_EVIDENCE_FEATURES = 18


def page(data: PlotData, with_rows: bool | None = None) -> str:
    """It gets mailed around, so it has whole rows only if the caller or the job asks for them."""
    from plotly.offline import get_plotlyjs

    of_job = data.manifest.get("report", {}).get("rows", False)
    data = replace(data, shows_rows=of_job if with_rows is None else with_rows)
    leading = [each for each in data.incidents if each.is_paging][:_MOST_SHOWN]
    others = data.incidents[len(leading) :]
    linked = others[:_MOST_LINKED]
    alerting = [each.where.output for each in [*leading, *linked]]
    chosen = sorted(
        list(dict.fromkeys([*alerting, *range(len(data.layout.outputs))]))[:_MOST_OUTPUTS]
    )
    thinning = -(-len(chosen) // 3)  # keeps the page's size about the same for many outputs
    views = [data.of_output(at, data.points // thinning) for at in chosen]
    figures: list[Figure] = []

    def register(figure: Figure) -> int:
        figures.append(figure)
        return len(figures) - 1

    template = templates().get_template("page.html")
    return template.render(
        **_shared(data),
        views=[_view(view, linked, _EVIDENCE_FEATURES // thinning) for view in views],
        leading=[(each, evidence.of_incident(data, each)) for each in leading],
        others=others[:_MOST_LISTED],
        unlisted=len(others[_MOST_LISTED:]),
        links={x.id: evidence.key_of(x) for x in linked if x.where.output in chosen},
        quality=quality.section(data),
        standing=quality.headline(data),
        tables=tables,
        life=life,
        most_windows=MOST_WINDOWS,
        figures=figures,
        dark=style.DARK,
        register=register,
        plotly=get_plotlyjs(),
    )


def notebook_card(data: PlotData) -> str:
    sizes = data.summary.total.distributions.mean_abs[0, data.layout.attributions]
    players = data.layout.players
    overall = pd.Series(sizes.reshape(-1, len(players)).mean(axis=0), players)
    template = templates().get_template("card.html")
    return template.render(**_shared(data), top=overall.nlargest(10))


def _shared(data: PlotData) -> dict[str, Any]:
    sentences = {"wording": wording, "verdicts": verdicts}
    return {"data": data, "layout": data.layout, "manifest": data.manifest, **sentences}


def _view(data: PlotData, linked: list[Incident], evidence_features: int) -> dict[str, Any]:
    """All the figures of one output. Those that the job did not compute are left out."""
    layout = data.layout
    kinds = rows.kinds(data) if len(data.sample) else []  # its rows' inputs may have expired
    single = [at for at in data.ranked if data.feature_of(at) is not None][:_DEPENDENCE_PLOTS]
    judged = data.monitor is not None and not data.drift_table.empty
    timed = layout.window is not None and len(data.whole.windowed()) > 0
    is_loss = data.manifest.get("scale") == "loss"
    return {
        "data": data,
        "whose": wording.outputs(data, [layout.outputs[data.output]]),
        "importance": importance.importance(data),
        "beeswarm": kinds and importance.beeswarm(data),
        "versions": len(data.versions.each) > 1 and life_figures.importance_by_version(data),
        "loss": is_loss and life_figures.loss_by_feature(data),
        "mean_output": timed and drift.mean_output(data),
        "heatmap": judged and timed and drift.heatmap(data),
        "shift": judged and timed and drift.shift(data),
        "evidence": evidence.of_output(data, linked, evidence_features) if judged else [],
        "dependence": [dependence.dependence(data, at) for at in single if kinds],
        "interactions": layout.pairs is not None and importance.interactions(data),
        "segments": {column: importance.segments(data, column) for column in groupings(layout.by)},
        "kinds": [each for each in kinds if data.shows_rows or len(each.rows) >= _LEAST_OF_A_KIND],
        "force": kinds and data.shows_rows and rows.force(data, kinds),
        "rows": [
            (row, rows.row_name(data, row), rows.waterfall(data, row), rows.reasons(data, row))
            for row in (rows.extremes(data) if data.shows_rows else ())
        ],
    }


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("daskshap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"count": "{:,}".format, "number": number, "signed": signed}
    return environment
