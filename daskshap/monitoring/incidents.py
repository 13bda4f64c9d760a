"""Incidents: one for each cause, from its first window to its last.

They follow from the drift table alone, in order of time, so one run and many nights agree.
"""

import hashlib
from collections import Counter
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.findings import Finding, Line, findings_of
from daskshap.monitoring.thresholds import LEAST_ROWS
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.layout import Layout
from daskshap.times import window_ends

_QUIET_TO_END = 2  # windows; with one, a fault near its threshold would come and go
_SILENT = 0.25  # what a window counts for if it is incomplete, or lacks the incident's segments
_HIGH = 0.1  # effect, in standard deviations of the output


@dataclass(frozen=True)
class Incident:
    id: str
    feature: str
    outputs: list[str]
    segments: list[str]
    first_window: pd.Timestamp
    last_window: pd.Timestamp
    status: Literal["open", "ended"]
    severity: Literal["high", "low"]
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
    line: int = field(repr=False)  # of the drift table, that has its evidence

    @property
    def pages(self) -> bool:
        return self.status == "open" and not self.muted

    def as_json(self) -> dict[str, Any]:
        times = {x: getattr(self, x) for x in ("first_window", "last_window")}
        spelt = {key: None if pd.isna(at) else at.isoformat() for key, at in times.items()}
        return {key: value for key, value in asdict(self).items() if key != "line"} | spelt


def incidents_table(incidents: list[Incident], zone: str) -> pd.DataFrame:
    kinds: dict[Any, Any] = {
        bool: bool,
        int: "int64",
        float: "float64",
        pd.Timestamp: f"datetime64[us, {zone}]",
    }
    columns = {}
    for each in (each for each in fields(Incident) if each.name != "line"):
        text = object if each.type == list[str] else pd.StringDtype(na_value=np.nan)
        columns[each.name] = pd.Series(
            [getattr(x, each.name) for x in incidents], dtype=kinds.get(each.type, text)
        )
    return pd.DataFrame(columns)


@dataclass
class _Course:
    """An incident's findings so far."""

    findings: list[Finding]
    quiet: float = 0
    accepted: bool = False

    @property
    def is_confirmed(self) -> bool:
        return len(self.findings) > 1 or not self.findings[0].is_doubtful

    @property
    def is_open(self) -> bool:
        return self.quiet < (_QUIET_TO_END if self.is_confirmed else 1) and not self.accepted


def incidents_of(
    table: pd.DataFrame, layout: Layout, decisions: Decisions
) -> tuple[list[Incident], Array]:
    """The most serious first; and for each line of the table its incident's place, or -1."""
    courses = [each for each in _courses(table, layout, decisions) if each.is_confirmed]
    taken: Counter[str] = Counter()
    found = [(_incident(each, layout, decisions, taken), each) for each in courses]
    found.sort(key=lambda pair: _seriousness(pair[0]))
    owners = np.full(len(table), -1)
    for at, (_, course) in enumerate(found):
        owners[[x["number"] for each in course.findings for x in each.alerts + each.echoes]] = at
    return [incident for incident, _ in found], owners


def _courses(table: pd.DataFrame, layout: Layout, decisions: Decisions) -> list[_Course]:
    alerting = table.groupby(["start", "feature"])["alert"].transform("any")
    lines: dict[int, list[Line]] = {}
    some = table[alerting.astype(bool)].assign(number=lambda x: x.index).astype({"segment": object})
    for line in some.to_dict("records"):
        segment = line["segment"] if isinstance(line["segment"], str) else None
        lines.setdefault(line["start"], []).append(line | {"segment": segment})
    cells = table.loc[table["complete"] & (table["rows"] >= LEAST_ROWS), ["start", "segment"]]
    telling = set(cells.drop_duplicates().fillna("").itertuples(index=False, name=None))
    courses: list[_Course] = []
    ongoing: dict[tuple[str, bool], _Course] = {}
    for start in table.loc[~table["thin"], "start"].unique().tolist():
        for course in ongoing.values():
            segments = course.findings[-1].segments or [""]
            course.quiet += 1 if any((start, each) in telling for each in segments) else _SILENT
        for finding in findings_of(lines.get(start, []), {feature for feature, _ in ongoing}):
            # An incident that began under a mute stays the same one when the mute runs out.
            apart = ongoing.get((finding.feature, True))
            since = apart.findings[0].lead["start"] if apart else start
            muted = decisions.muted_segments(layout.players.index(finding.feature), since)
            for key, part in _by_muting(finding, muted):
                if key not in ongoing:
                    courses.append(ongoing.setdefault(key, _Course([])))
                ongoing[key].findings.append(part)
                ongoing[key].quiet = 0
        for player, since in decisions.accepted:
            for key, course in ongoing.items():
                began = course.findings[0].lead["start"]
                course.accepted |= key[0] == layout.players[player] and began <= since <= start
        ongoing = {key: course for key, course in ongoing.items() if course.is_open}
    _accept_ahead(ongoing, layout, decisions, table)
    return courses


def _accept_ahead(
    ongoing: dict[tuple[str, bool], _Course],
    layout: Layout,
    decisions: Decisions,
    table: pd.DataFrame,
) -> None:
    """A change that is accepted from today on has no window yet."""
    for player, since in decisions.accepted if len(table) else ():
        coming = window_ends(
            table["start"].to_numpy()[-1:], layout.window or "day", layout.timezone
        )
        for (feature, _), course in ongoing.items():
            course.accepted |= feature == layout.players[player] and since == coming[0]


def _by_muting(finding: Finding, muted: set[str | None]) -> list[tuple[tuple[str, bool], Finding]]:
    """A muted segment has an incident of its own, so that it cannot hide a fault elsewhere."""
    inside = [each for each in finding.segments if each in muted]
    if len(inside) in (0, len(finding.segments)):
        return [((finding.feature, bool(inside)), finding)]
    own = [each for each in finding.alerts if each["segment"] in inside]
    rest = [each for each in finding.alerts if each["segment"] not in inside]
    outside = [each for each in finding.segments if each not in muted]
    return [
        (
            (finding.feature, False),
            Finding(finding.feature, outside, rest, rest[0]["mean_shift"], finding.echoes),
        ),
        ((finding.feature, True), Finding(finding.feature, inside, own, own[0]["mean_shift"])),
    ]


def _incident(
    course: _Course, layout: Layout, decisions: Decisions, taken: Counter[str]
) -> Incident:
    findings, feature = course.findings, course.findings[0].feature
    first, last = findings[0].lead, findings[-1].lead
    segments = _usual_segments(findings)
    typical = [each for each in findings if bool(each.segments) == bool(segments)]
    lead = max(typical, key=lambda each: each.lead["score"]).lead
    alike = [each for each in typical if each.lead["output_name"] == lead["output_name"]]
    effect = max(each.effect for each in typical)
    player = layout.players.index(feature)
    whys = [decisions.why_muted(player, each, last["start"]) for each in segments or [ALL_ROWS]]
    name = f"{feature}\n{first['start']}"
    taken[name] += 1
    outputs = {line["output_name"] for each in findings for line in each.alerts}
    echoes = Counter(x for each in findings for x in {line["feature"]: 0 for line in each.echoes})
    return Incident(
        id=hashlib.sha256(f"{name}\n{taken[name]}".encode()).hexdigest()[:12],
        feature=feature,
        outputs=[each for each in layout.outputs if each in outputs],
        segments=segments,
        first_window=first["window"],
        last_window=last["window"],
        status="open" if course.is_open else "ended",
        # An effect that could not be measured may be any size.
        severity="high" if effect >= _HIGH or np.isnan(lead["mean_shift"]) else "low",
        signal=lead["signal"],
        value=lead["value"],
        threshold=lead["threshold"],
        output_shift=float(np.nan_to_num([each.shift for each in alike]).mean()),
        echoes=[name for name, _ in echoes.most_common()],
        muted=all(whys),
        reason=lead["reason"],
        why_muted=whys[0] if all(whys) else None,
        windows=len(findings),
        effect=effect,
        line=lead["number"],
    )


def _usual_segments(findings: list[Finding]) -> list[str]:
    """Not those that a single window of many happened to name."""
    confined = [each for each in findings if each.segments]
    if 2 * len(confined) < len(findings):
        return []
    counts = Counter(segment for each in confined for segment in each.segments)
    return sorted(segment for segment, count in counts.items() if 3 * count > max(counts.values()))


def _seriousness(incident: Incident) -> tuple[Any, ...]:
    lately = (
        0
        if incident.status == "open" or pd.isna(incident.last_window)
        else incident.last_window.value
    )
    return (
        incident.status != "open",
        incident.muted,
        incident.severity != "high",
        -lately,
        -incident.effect,
    )
