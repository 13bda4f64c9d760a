"""The figures that show why a feature did or did not alert."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from daskshap.monitoring.incidents import Finding, Incident
from daskshap.report import quality, scopes, verdicts
from daskshap.report.figures import changes, drift
from daskshap.report.plot_data import PlotData
from daskshap.report.rendering import Chart
from daskshap.times import microseconds, stamps

_MOST_DRAWN = 100  # findings that are neither an incident's first, nor the first of their signal
_BEFORE, _AFTER = 60, 30  # windows, around the one that a figure is about


@dataclass(frozen=True)
class Evidence:
    title: str
    sentence: str
    charts: list[Chart]


@dataclass(frozen=True)
class Dossier:
    incident: Incident
    causes: list[Evidence]  # the first feature to break in each way
    others: list[Evidence]


def dossiers(data: PlotData, incidents: list[Incident]) -> list[Dossier]:
    """Many columns that go null at once must not hide the one that broke otherwise."""
    found, drawn = [], 0
    for incident in incidents:
        causes, others = dict[str, Evidence](), []
        for finding in incident.findings:
            if finding.signal not in causes:
                causes[finding.signal] = _of_finding(data, incident, finding, True)
            else:
                others.append(_of_finding(data, incident, finding, drawn < _MOST_DRAWN))
                drawn += 1
        found.append(Dossier(incident, list(causes.values()), others))
    return found


def of_other_features(data: PlotData, most: int) -> list[Evidence]:
    """For the main features that are in no incident, their worst windows in any segment."""
    worst = data.drift_table.sort_values("score", ascending=False).drop_duplicates("feature")
    quiet = set(worst.loc[~worst["alert"], "feature"])
    names = [x for at in data.ranked if (x := data.layout.players[at]) in quiet][:most]
    return [_of_line(data, x) for x in worst[worst["feature"].isin(names)].itertuples()]


def _of_finding(data: PlotData, incident: Incident, finding: Finding, draws: bool) -> Evidence:
    data, charts = _around(data.of_output(finding.output), finding.start, finding.segment), []
    if draws and incident.kind == "performance":
        charts = [_of_performance(data, incident)]
    elif draws and incident.feature is None:
        charts = [Chart("Rows", scopes.of_windows(data).of_inputs(), drift.rows(data, incident))]
    elif draws and (finding.start, finding.segment) in data.whole.cells:  # or it has expired
        charts = _of_feature(data, finding.feature, finding.start, incident)
    return Evidence(finding.feature, verdicts.finding(data, finding), charts)


def _of_performance(data: PlotData, incident: Incident) -> Chart:
    if incident.signal in ("age", "unlabelled"):
        return quality.labelled_share(data)
    loss = {"number": "rmse", "margin": "accuracy"}.get(data.layout.goal or "", "log_loss")
    return quality.over_time(data, loss if incident.signal == "loss" else incident.signal, incident)


def _of_line(data: PlotData, line: Any) -> Evidence:
    start = microseconds(line.window)
    data = _around(data, start, "" if pd.isna(line.segment) else line.segment)
    sentence = f"Its highest score is that of {scopes.of_windows(data, [start])}."
    return Evidence(line.feature, sentence, _of_feature(data, line.feature, start))


def _around(data: PlotData, start: int, segment: str) -> PlotData:
    assert data.monitor is not None
    starts = np.union1d(data.monitor.calendar.starts, data.coverage.shares.index.to_numpy())
    at = int(starts.searchsorted(start))
    return replace(data, segment=segment, period=starts[max(at - _BEFORE, 0) : at + _AFTER])


def _of_feature(
    data: PlotData, name: str, start: int, incident: Incident | None = None
) -> list[Chart]:
    [window] = stamps(np.array([start]), data.layout.timezone)
    data = data.of_window(window)
    if name not in data.layout.players:
        return []
    player, scope, charts = data.layout.players.index(name), scopes.of_windows(data), []
    cause = incident.lead.cause if incident and incident.kind == "break" else None
    if data.layout.window and data.is_judged:
        charts.append(Chart("Its score", scope, drift.scores(data, player, incident)))
    if (feature := data.feature_of(player)) is not None:
        figure = changes.input_change(data, feature, window, cause)
        charts.append(Chart("Its input", scope.of_inputs(), figure))
    if not (incident and np.isnan(incident.effect)):
        figure = changes.attribution_change(data, player, window, cause)
        charts.append(Chart("Its attributions", scope, figure))
    return charts
