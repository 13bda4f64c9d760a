"""Incidents: one for each cause, from its first window to its last."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from daskshap.config.monitoring import DriftSection, Kind
from daskshap.monitoring.decisions import Decisions
from daskshap.reducers.layout import Layout
from daskshap.times import stamps

_HIGH = 0.1  # effect, in standard deviations of the output


class Finding(NamedTuple):
    """The alert that says best what is wrong with one feature, or with no feature."""

    feature: str
    signal: str
    reason: str
    start: int
    segment: str
    output: int
    cause: int


class Impact(NamedTuple):
    """On the mean outputs of the first finding's segment."""

    windows: list[int]  # over which it is averaged
    shifts: list[float]  # by output


@dataclass(frozen=True)
class Incident:
    id: str
    kind: Kind
    feature: str | None
    features: list[str]  # all that broke with it
    outputs: list[str]
    segments: list[str]
    first_window: pd.Timestamp
    last_window: pd.Timestamp
    status: Literal["open", "ended"]
    severity: Literal["high", "low"]
    pages: bool
    signal: str
    value: float
    threshold: float
    output_shift: float
    echoes: list[str]
    muted: bool
    reason: str
    why_muted: str | None
    windows: int  # in which it alerted
    effect: float
    worst_window: pd.Timestamp  # these three say what `reason` is of
    worst_segment: str | None
    worst_output: str | None
    findings: list[Finding] = field(repr=False)  # the likeliest cause first
    impact: Impact = field(repr=False)

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def is_paging(self) -> bool:
        return self.status == "open" and self.pages

    @property
    def subject(self) -> str:
        return "performance" if self.kind == "performance" else self.feature or "the table"

    def as_json(self) -> dict[str, Any]:
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        spelt = {key: at.isoformat() for key, at in shown.items() if isinstance(at, pd.Timestamp)}
        return {key: value if value == value else None for key, value in shown.items()} | spelt


def incidents_table(incidents: list[Incident], zone: str) -> pd.DataFrame:
    kinds: dict[Any, Any] = {
        bool: bool,
        int: "int64",
        float: "float64",
        pd.Timestamp: f"datetime64[us, {zone}]",
    }
    columns = {}
    for each in (each for each in fields(Incident) if each.repr):
        text = object if each.type == list[str] else pd.StringDtype(na_value=np.nan)
        columns[each.name] = pd.Series(
            [getattr(x, each.name) for x in incidents], dtype=kinds.get(each.type, text)
        )
    return pd.DataFrame(columns)


def incidents_of(
    alerts: pd.DataFrame, layout: Layout, settings: DriftSection
) -> tuple[list[Incident], list[Incident]]:
    """The most serious first; and that of each alert. Alerts have their `kind` and `is_open`."""
    decisions, lines = Decisions.of(settings, layout), list(alerts.itertuples())
    muted = {
        (x.cause, x.feature): x.feature
        for x in lines
        if x.start == x.cause and decisions.why_muted(x.feature, x.segment, x.start)
    }

    def key(line: Any) -> tuple[Any, ...]:
        """A muted feature has an incident of its own, so that it cannot hide another."""
        apart = line.feature if line.kind == "drift" else muted.get((line.cause, line.feature))
        return line.kind, line.cause, apart, line.signal == "age"

    groups: dict[tuple[Any, ...], list[Any]] = {}
    for line in sorted(lines, key=lambda line: line.start):
        groups.setdefault(key(line), []).append(line)
    found = {x: _incident(own, layout, settings, decisions) for x, own in groups.items()}
    return sorted(found.values(), key=_seriousness), [found[key(line)] for line in lines]


def _incident(
    alerts: list[Any], layout: Layout, settings: DriftSection, decisions: Decisions
) -> Incident:
    placed = [x for x in alerts if x.is_placed]
    first, last = placed[0], placed[-1]
    # A feature whose own values are wrong is a likelier cause than one that only fits no more.
    opening = [x for x in placed if x.start == first.start]
    feature = max(opening, key=lambda x: (x.signal != "relation", x.score)).feature
    by_feature: dict[str, list[Any]] = {feature: []}
    for alert in placed:
        by_feature.setdefault(alert.feature, []).append(alert)
    lead, *others = map(_most_telling, by_feature.values())
    alike = [x for x in placed if x.segment == lead.segment]
    impact, output = _impact(alike, len(layout.outputs)), int(np.nan_to_num(lead.output))
    effect = float(np.fmax.reduce([x.effect for x in alike]))
    whys = [
        decisions.why_muted(x.feature, x.segment, x.start) for x in placed if x.start == last.start
    ]
    # An effect that could not be measured may be any size.
    severity: Literal["high", "low"] = "low" if effect < _HIGH else "high"
    is_wanted = first.kind in settings.page and settings.min_severity in ("low", severity)
    name = feature if first.kind == "break" else f"{first.kind}\n{feature or first.signal}"
    features = list(by_feature)
    if first.kind == "performance":  # its id stays the same, whatever comes to be blamed
        name += " age" * (first.signal == "age")
        features = [first.blamed if isinstance(first.blamed, str) else ""]
    starts = np.array([first.cause, last.start, lead.start])
    first_window, last_window, worst_window = stamps(starts, layout.timezone)
    outputs = {x.output for x in placed}
    return Incident(
        id=hashlib.sha256(f"{name}\n{first.cause}\n1".encode()).hexdigest()[:12],
        kind=first.kind,
        feature=features[0] or None,
        features=list(filter(None, features)),
        outputs=[name for at, name in enumerate(layout.outputs) if at in outputs],
        segments=_usual_segments(by_feature[feature]),
        first_window=first_window,
        last_window=last_window,
        status="open" if any(x.is_open for x in alerts) else "ended",
        severity=severity,
        pages=is_wanted and not all(whys),
        signal=lead.signal,
        value=lead.value,
        threshold=lead.threshold,
        output_shift=impact.shifts[output],
        echoes=[x for x, _ in Counter(name for x in alike for name in x.echoes).most_common()],
        muted=all(whys),
        reason=lead.reason,
        why_muted=whys[0] if all(whys) else None,
        windows=len({x.start for x in alerts}),
        effect=effect,
        worst_window=worst_window,
        worst_segment=lead.segment or None,
        worst_output=None if np.isnan(lead.output) else layout.outputs[output],
        findings=[_finding(each) for each in (lead, *others)],
        impact=impact,
    )


def _most_telling(alerts: list[Any]) -> Any:
    """Of one feature. It is of what that began with, although it may since have broken further."""
    segments = _usual_segments(alerts) or [""]
    typical = [x for x in alerts if x.segment in segments] or alerts
    return max((x for x in typical if x.signal == typical[0].signal), key=lambda x: x.score)


def _finding(alert: Any) -> Finding:
    output = int(np.nan_to_num(alert.output))
    return Finding._make(getattr(alert, name) for name in Finding._fields)._replace(output=output)


def _impact(alerts: list[Any], outputs: int) -> Impact:
    """Of one segment's alerts. Drift has one for each output, which all say the same."""
    measured = {(x.start, x.feature): x.shifts for x in alerts if not np.isnan(x.effect)}
    windows = sorted({start for start, _ in measured})
    if not windows:
        return Impact([], [np.nan] * outputs)
    return Impact(windows, (np.sum(list(measured.values()), axis=0) / len(windows)).tolist())


def _usual_segments(alerts: list[Any]) -> list[str]:
    """Those of its latest window, and not those that one earlier window happened to name."""
    counts = Counter(x.segment for x in alerts)
    latest = {x.segment for x in alerts if x.start == alerts[-1].start and x.is_open}
    if counts[""] == max(counts.values()) or "" in latest:
        return []
    usual = {segment for segment, count in counts.items() if 3 * count > max(counts.values())}
    return sorted((usual | latest) - {""})


def _seriousness(incident: Incident) -> tuple[Any, ...]:
    is_open = incident.status == "open"
    lately = 0 if is_open or pd.isna(incident.last_window) else incident.last_window.value
    return (
        not is_open,
        not incident.pages,
        incident.muted,
        incident.severity != "high",
        -lately,
        -np.nan_to_num(incident.effect, nan=np.inf),
    )
