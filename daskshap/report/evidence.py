"""The figures that show why a feature did or did not alert."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskshap.monitoring.incidents import Incident
from daskshap.report import wording
from daskshap.report.figures import changes, drift, life, quality
from daskshap.report.figures.style import Figure
from daskshap.report.plot_data import PlotData
from daskshap.times import stamps


@dataclass(frozen=True)
class Evidence:
    key: str
    title: str
    reason: str | None
    figures: list[tuple[str, Figure]]


def of_incident(data: PlotData, incident: Incident) -> Evidence:
    where, figures = incident.where, []
    [window] = stamps(np.array([where.start]), data.layout.timezone)
    if incident.kind == "performance":
        figures = _of_performance(data, incident)
    elif incident.feature is None:
        figures = [("Rows", drift.rows(data, incident))]
    elif (where.start, where.segment) in data.whole.cells:  # or else it has expired
        own, segment = data.of_output(where.output), where.segment or None
        figures = _figures(own, incident.feature, window, segment, incident)
    parts = [incident.subject, data.window_name(window), where.segment, incident.kind]
    return Evidence(key_of(incident), " · ".join(filter(None, parts)), incident.reason, figures)


def of_output(data: PlotData, listed: list[Incident], features: int) -> list[Evidence]:
    """For the listed incidents, then for the other main features' worst windows, in any segment."""
    own = [each for each in listed if each.where.output == data.output]
    worst = data.drift_table.sort_values("score", ascending=False).drop_duplicates("feature")
    important = [data.layout.players[at] for at in data.ranked]
    alerting = worst.loc[worst["alert"], "feature"][: features // 2]
    names = set(list(dict.fromkeys([*alerting, *important]))[:features])
    lines = worst[worst["feature"].isin(names - {each.feature for each in own})]
    return [*(of_incident(data, x) for x in own), *(_of_line(data, x) for x in lines.itertuples())]


def key_of(incident: Incident) -> str:
    return f"evidence-{incident.id}"


def _of_performance(data: PlotData, incident: Incident) -> list[tuple[str, Figure]]:
    if incident.signal in ("age", "unlabelled"):
        return [("Share labelled", life.labelled_share(data))]
    loss = {"number": "rmse", "margin": "accuracy"}.get(data.layout.goal or "", "log_loss")
    metric = loss if incident.signal == "loss" else incident.signal
    return [("Over time", quality.over_time(data, metric, incident.where.segment, incident))]


def _of_line(data: PlotData, line: Any) -> Evidence:
    segment = None if pd.isna(line.segment) else line.segment
    parts = [line.feature, data.window_name(line.window), segment, line.alert and line.kind]
    figures = _figures(data, line.feature, line.window, segment)
    reason = line.reason if line.alert else None
    return Evidence(f"evidence-{line.Index}", " · ".join(filter(None, parts)), reason, figures)


def _figures(
    data: PlotData,
    name: str,
    window: pd.Timestamp,
    segment: str | None,
    incident: Incident | None = None,
) -> list[tuple[str, Figure]]:
    data = data.of_window(window)
    if name not in data.layout.players:
        return []
    player, figures = data.layout.players.index(name), []
    cause = incident.where.cause if incident and incident.kind == "break" else None
    if data.layout.window and len(data.drift_table):
        figures.append(("Its score over time", drift.scores(data, player, segment, incident)))
    if (feature := data.feature_of(player)) is not None:
        figures.append(("Its input", changes.input_change(data, feature, window, segment, cause)))
    whose = wording.outputs(data, [data.layout.outputs[data.output]])
    caption = f"Its attributions, for {whose}" if whose else "Its attributions"
    if not (incident and np.isnan(incident.effect)):
        figures.append((caption, changes.attribution_change(data, player, window, segment, cause)))
    return figures
