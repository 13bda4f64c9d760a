"""One window's alerts, as causes: what moved, where, and which features only followed it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskshap.monitoring.decisions import column_of
from daskshap.monitoring.thresholds import LEAST_ROWS

Line = dict[
    str, Any
]  # of the drift table, with its number there and its signals before any discount

_CONTRAST = 0.5  # a fault is confined if the other segments show less than this share of it
_SURE = 3  # times the threshold
_LOUDEST_ECHO = 2  # times its cause's own move


@dataclass
class Finding:
    feature: str
    segments: list[str]  # none if it is all rows
    alerts: list[Line]  # the most telling first
    shift: float  # of the feature's mean attribution and its echoes', where the first alert is
    echoes: list[Line] = field(default_factory=list)

    @property
    def lead(self) -> Line:
        return self.alerts[0]

    @property
    def is_doubtful(self) -> bool:
        """Whether it may be one odd lump of rows, such as a stormy day."""
        # A storm can lie any way outside a dry month's range.
        far = (x for x in self.alerts if x["value"] > _SURE * x["threshold"])
        sure = any(x["signal"] == "unseen" for x in self.alerts) or any(
            x["signal"] != "outside" for x in far
        )
        return self.lead["lumpy"] and not sure

    @property
    def effect(self) -> float:
        """How far its attributions moved, in standard deviations of the output."""
        own = (each for each in self.alerts if _is_among(each, self.segments))
        return float(
            max((each["raw attribution"] for each in own), default=self.lead["raw attribution"])
        )


def findings_of(lines: list[Line], ongoing: Collection[str]) -> list[Finding]:
    """`lines` are those of the features that alert in the window, by falling score."""
    by_feature: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        by_feature[line["feature"]].append(line)
    every = [_finding(feature, own) for feature, own in by_feature.items()]
    causes = [each for each in every if each.lead["signal"] != "attribution"]
    others = [each for each in every if each.lead["signal"] == "attribution"]
    for finding in sorted(others, key=lambda each: (each.feature not in ongoing, -each.effect)):
        loudest = max(causes, key=lambda each: each.effect, default=None)
        own_cause = finding.feature in ongoing and (
            loudest is None or finding.effect > loudest.effect
        )
        if loudest is None or own_cause or finding.effect > _LOUDEST_ECHO * loudest.effect:
            causes.append(finding)
            continue
        loudest.echoes += finding.alerts
        place = (loudest.lead["segment"], loudest.lead["output_name"])
        beside = (
            x for x in by_feature[finding.feature] if (x["segment"], x["output_name"]) == place
        )
        loudest.shift += sum(each["mean_shift"] for each in beside)
    return causes


def _finding(feature: str, lines: list[Line]) -> Finding:
    alerts = [each for each in lines if each["alert"]]
    segments = _segments(alerts, lines)

    def telling(line: Line) -> tuple[Any, ...]:
        there = _is_among(line, segments)
        return (
            line["signal"] != "attribution",
            there,
            abs(line["mean_shift"]) if line["score"] >= 2 else line["score"],
        )

    alerts.sort(key=telling, reverse=True)
    return Finding(feature, segments, alerts, alerts[0]["mean_shift"])


def _segments(alerts: list[Line], lines: list[Line]) -> list[str]:
    """A fault in one segment also shows, diluted, in all rows and in other columns' segments."""
    first = alerts[0]
    by_input = first["signal"] != "attribution"
    alerting = {x["segment"] for x in alerts if (x["signal"] != "attribution") == by_input}
    columns: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        if (
            line["segment"]
            and line["output_name"] == first["output_name"]
            and line["rows"] >= LEAST_ROWS
        ):
            columns[column_of(line["segment"])].append(line)
    contrasts = []
    for own in columns.values():
        signals, rows = (
            np.array([x[key] for x in own]) for key in (f"raw {first['signal']}", "rows")
        )
        alerted = np.array([each["segment"] in alerting for each in own])
        if alerted.any() and not alerted.all():
            inside, outside = (np.average(signals[x], weights=rows[x]) for x in (alerted, ~alerted))
            names = sorted(each["segment"] for each in own if each["segment"] in alerting)
            contrasts.append((outside / max(inside, 1e-12), names))
    contrast, names = min(contrasts, default=(1, []))
    return names if contrast < _CONTRAST or None not in alerting else []


def _is_among(line: Line, segments: list[str]) -> bool:
    return line["segment"] in segments if segments else line["segment"] is None
