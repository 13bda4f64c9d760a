"""The figures that show why a feature did or did not alert."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from daskshap.monitoring.incidents import Incident
from daskshap.report import wording
from daskshap.report.figures import changes, drift
from daskshap.report.figures.style import Figure
from daskshap.report.plot_data import PlotData


@dataclass(frozen=True)
class Evidence:
    key: str
    title: str
    reason: str | None
    figures: list[tuple[str, Figure]]


def of_incident(data: PlotData, incident: Incident) -> Evidence:
    assert data.drift is not None
    [line] = data.drift.table.loc[[incident.line]].itertuples()
    return _evidence(data.of_output(output_of(data, incident)), line, incident)


def output_of(data: PlotData, incident: Incident) -> int:
    assert data.drift is not None
    return data.layout.outputs.index(data.drift.table.at[incident.line, "output_name"])


def of_output(data: PlotData, listed: list[Incident], features: int) -> list[Evidence]:
    """For the listed incidents, then for the main features' worst windows, in whichever segment."""
    worst = data.drift_table.sort_values("score", ascending=False).drop_duplicates("feature")
    important = [data.layout.players[at] for at in data.ranked]
    alerting = worst.loc[worst["alert"], "feature"][: features // 2]
    names = list(dict.fromkeys([*alerting, *important]))[:features]
    own = [each for each in listed if output_of(data, each) == data.output]
    lines = worst[worst["feature"].isin(names) & ~worst.index.isin([each.line for each in own])]
    return [of_incident(data, each) for each in own] + [
        _evidence(data, x) for x in lines.itertuples()
    ]


def key_of(line: int) -> str:
    return f"evidence-{line}"


def _evidence(data: PlotData, line: Any, incident: Incident | None = None) -> Evidence:
    data = data.of_window(line.window)
    layout, segment = data.layout, None if pd.isna(line.segment) else line.segment
    player, figures = layout.players.index(line.feature), []
    if layout.window:
        figures.append(("Its score over time", drift.scores(data, player, segment, incident)))
    if (feature := data.feature_of(player)) is not None:
        figures.append(("Its input", changes.input_change(data, feature, line.window, segment)))
    whose = wording.outputs(data, [line.output_name])
    caption = f"Its attributions, for {whose}" if whose else "Its attributions"
    if not pd.isna(line.mean_shift) or len(data.versions.each) == 1:
        figures.append((caption, changes.attribution_change(data, player, line.window, segment)))
    parts = [line.feature, data.window_name(line.window), segment, line.alert and "alert"]
    title = " · ".join(filter(None, parts))
    return Evidence(key_of(line.Index), title, line.reason if line.alert else None, figures)
