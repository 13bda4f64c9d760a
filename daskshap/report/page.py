"""The report as one HTML file."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import pandas as pd

from daskshap.report import wording
from daskshap.report.figures import dependence, drift, importance, rows
from daskshap.report.figures.style import Figure
from daskshap.report.plot_data import PlotData, latest_alerts

_MOST_OUTPUTS = 10
_MOST_ALERTS = 6
_DEPENDENCE_PLOTS = 6
_EVIDENCE_FEATURES = 18


@dataclass(frozen=True)
class Evidence:
    key: str
    title: str
    reason: str | None
    figures: list[tuple[str, Figure]]


def page(data: PlotData) -> str:
    from plotly.offline import get_plotlyjs

    outputs = data.layout.outputs
    alerts = latest_alerts(data.drift.table) if data.drift else None
    shown = [] if alerts is None else list(alerts.head(_MOST_ALERTS).itertuples())
    alerting = [outputs.index(each.output_name) for each in shown]
    chosen = sorted(list(dict.fromkeys([*alerting, *range(len(outputs))]))[:_MOST_OUTPUTS])
    thinning = -(-len(chosen) // 3)  # keeps the page's size about the same for many outputs
    views = [data.of_output(at, data.points // thinning) for at in chosen]
    figures: list[Figure] = []

    def register(figure: Figure) -> int:
        figures.append(figure)
        return len(figures) - 1

    template = _templates().get_template("page.html")
    return template.render(
        **_shared(data),
        views=[_view(view, shown, _EVIDENCE_FEATURES // thinning) for view in views],
        alerts=shown,
        more_alerts=0 if alerts is None else len(alerts) - len(shown),
        evidence_key=_key,
        figures=figures,
        register=register,
        plotly=get_plotlyjs(),
    )


def notebook_card(data: PlotData) -> str:
    alerts = list(latest_alerts(data.drift.table).head(3).itertuples()) if data.drift else []
    sizes = data.summary.total.distributions.mean_abs[0, data.layout.attributions]
    players = data.layout.players
    overall = pd.Series(sizes.reshape(-1, len(players)).mean(axis=0), players)
    template = _templates().get_template("card.html")
    return template.render(**_shared(data), alerts=alerts, top=overall.nlargest(10))


def _shared(data: PlotData) -> dict[str, Any]:
    return {"data": data, "layout": data.layout, "manifest": data.manifest, "wording": wording}


def _view(data: PlotData, alerts: list[Any], evidence_features: int) -> dict[str, Any]:
    """All the figures of one output. Those that the job did not compute are left out."""
    layout, kinds = data.layout, rows.kinds(data)
    single = [at for at in data.ranked if data.feature_of(at) is not None][:_DEPENDENCE_PLOTS]
    judged = data.drift is not None and not data.drift_table.empty
    timed = layout.window is not None and len(data.summary.windowed()) > 0
    return {
        "data": data,
        "importance": importance.importance(data),
        "beeswarm": importance.beeswarm(data),
        "mean_output": timed and drift.mean_output(data),
        "heatmap": judged and timed and drift.heatmap(data),
        "shift": judged and timed and drift.shift(data),
        "evidence": _all_evidence(data, alerts, evidence_features) if judged else [],
        "dependence": [dependence.dependence(data, at) for at in single],
        "interactions": layout.pairs is not None and importance.interactions(data),
        "segments": {column: importance.segments(data, column) for column in layout.by},
        "kinds": kinds,
        "force": rows.force(data, kinds),
        "rows": [
            (row, rows.row_name(data, row), rows.waterfall(data, row))
            for row in rows.extremes(data)
        ],
    }


def _all_evidence(data: PlotData, alerts: list[Any], features: int) -> list[Evidence]:
    """For the listed alerts, then for the worst window of the main features."""
    table, layout = data.drift_table, data.layout
    of_all_rows = table[table["segment"].isna()]
    worst = of_all_rows.sort_values("score", ascending=False).drop_duplicates("feature")
    important = [layout.players[at] for at in data.ranked]
    alerting = worst.loc[worst["alert"], "feature"][: features // 2]
    names = list(dict.fromkeys([*alerting, *important]))[:features]
    own = [each for each in alerts if each.output_name == layout.outputs[data.output]]
    findings = {
        _key(each): each for each in [*own, *worst[worst["feature"].isin(names)].itertuples()]
    }
    return [_evidence(data, each) for each in findings.values()]


def _evidence(data: PlotData, finding: Any) -> Evidence:
    layout, segment = data.layout, None if pd.isna(finding.segment) else finding.segment
    player = layout.players.index(finding.feature)
    figures = [
        ("Its attributions", drift.attribution_change(data, player, finding.window, segment))
    ]
    if (feature := data.feature_of(player)) is not None:
        figures.append(("Its input", drift.input_change(data, feature, finding.window, segment)))
    if layout.window:
        figures.append(("Its score over time", drift.scores(data, player, segment)))
    title = " · ".join(filter(None, [finding.feature, data.window_name(finding.window), segment]))
    if finding.alert:
        return Evidence(_key(finding), f"{title} · alert", finding.reason, figures)
    return Evidence(_key(finding), title, None, figures)


def _key(finding: Any) -> str:
    return f"evidence-{finding.Index}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("daskshap.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["count"] = "{:,}".format
    return environment
