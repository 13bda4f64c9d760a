"""The report as one HTML file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2
import pandas as pd

from daskshap.report import wording
from daskshap.report.figures import dependence, drift, importance, rows
from daskshap.report.figures.style import Figure
from daskshap.report.subject import Subject, latest_alerts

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


def page(subject: Subject) -> str:
    from plotly.offline import get_plotlyjs

    outputs = subject.layout.outputs
    alerts = latest_alerts(subject.drift.table) if subject.drift else None
    shown = [] if alerts is None else list(alerts.head(_MOST_ALERTS).itertuples())
    chosen = sorted(
        list(
            dict.fromkeys(
                [*(outputs.index(each.output_name) for each in shown), *range(len(outputs))]
            )
        )[:_MOST_OUTPUTS]
    )
    thinning = -(-len(chosen) // 3)  # keeps the page's size about the same for many outputs
    views = [subject.of_output(at, subject.points // thinning) for at in chosen]
    figures: list[Figure] = []

    def register(figure: Figure) -> int:
        figures.append(figure)
        return len(figures) - 1

    return (
        _templates()
        .get_template("page.html")
        .render(
            **_shared(subject),
            views=[_view(view, shown, _EVIDENCE_FEATURES // thinning) for view in views],
            alerts=shown,
            more_alerts=0 if alerts is None else len(alerts) - len(shown),
            evidence_key=_key,
            figures=figures,
            register=register,
            plotly=get_plotlyjs(),
        )
    )


def notebook_card(subject: Subject) -> str:
    alerts = list(latest_alerts(subject.drift.table).head(3).itertuples()) if subject.drift else []
    sizes = subject.summary.total.distributions.mean_abs[0, subject.layout.attributions]
    overall = pd.Series(
        sizes.reshape(-1, len(subject.layout.players)).mean(axis=0), subject.layout.players
    )
    return (
        _templates()
        .get_template("card.html")
        .render(**_shared(subject), alerts=alerts, top=overall.nlargest(10))
    )


def _shared(subject: Subject) -> dict[str, Any]:
    return {
        "subject": subject,
        "layout": subject.layout,
        "manifest": subject.manifest,
        "wording": wording,
    }


def _view(subject: Subject, alerts: list[Any], evidence_features: int) -> dict[str, Any]:
    """All the figures of one output. Those that the job did not compute are left out."""
    layout, kinds = subject.layout, rows.kinds(subject)
    single = [at for at in subject.ranked if subject.feature_of(at) is not None][:_DEPENDENCE_PLOTS]
    judged = subject.drift is not None and not subject.drift_table.empty
    timed = layout.window is not None and len(subject.summary.windowed()) > 0
    return {
        "subject": subject,
        "importance": importance.importance(subject),
        "beeswarm": importance.beeswarm(subject),
        "mean_output": timed and drift.mean_output(subject),
        "heatmap": judged and timed and drift.heatmap(subject),
        "shift": judged and timed and drift.shift(subject),
        "evidence": _all_evidence(subject, alerts, evidence_features) if judged else [],
        "dependence": [dependence.dependence(subject, at) for at in single],
        "interactions": layout.pairs is not None and importance.interactions(subject),
        "segments": {column: importance.segments(subject, column) for column in layout.by},
        "kinds": kinds,
        "force": rows.force(subject, kinds),
        "rows": [
            (row, rows.row_name(subject, row), rows.waterfall(subject, row))
            for row in rows.extremes(subject)
        ],
    }


def _all_evidence(subject: Subject, alerts: list[Any], features: int) -> list[Evidence]:
    """For the listed alerts, then for the worst window of the main features."""
    table, layout = subject.drift_table, subject.layout
    worst = (
        table[table["segment"].isna()]
        .sort_values("score", ascending=False)
        .drop_duplicates("feature")
    )
    important = [layout.players[at] for at in subject.ranked]
    names = list(
        dict.fromkeys([*worst.loc[worst["alert"], "feature"][: features // 2], *important])
    )[:features]
    own = [each for each in alerts if each.output_name == layout.outputs[subject.output]]
    findings = {
        _key(each): each for each in [*own, *worst[worst["feature"].isin(names)].itertuples()]
    }
    return [_evidence(subject, each) for each in findings.values()]


def _evidence(subject: Subject, finding: Any) -> Evidence:
    layout, segment = subject.layout, None if pd.isna(finding.segment) else finding.segment
    player = layout.players.index(finding.feature)
    figures = [
        ("Its attributions", drift.attribution_change(subject, player, finding.window, segment))
    ]
    if (feature := subject.feature_of(player)) is not None:
        figures.append(("Its input", drift.input_change(subject, feature, finding.window, segment)))
    if layout.window:
        figures.append(("Its score over time", drift.scores(subject, player, segment)))
    title = " · ".join(
        filter(None, [finding.feature, subject.window_name(finding.window), segment])
    )
    return Evidence(
        _key(finding),
        title + " · alert" * bool(finding.alert),
        finding.reason if finding.alert else None,
        figures,
    )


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
