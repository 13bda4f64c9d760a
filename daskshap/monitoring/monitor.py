"""A table's breaks, drift, performance and freshness, as incidents and as the drift table."""

import time
from functools import cached_property

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.blame import Blame, with_blame
from daskshap.monitoring.breaks import Breaks
from daskshap.monitoring.calendar import Calendar
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.drift import EFFECTS, Drift
from daskshap.monitoring.drift_alerts import can_drift, drift_alerts
from daskshap.monitoring.findings import Alert
from daskshap.monitoring.freshness import Freshness
from daskshap.monitoring.incidents import Incident, incidents_of
from daskshap.monitoring.label_delays import delay_alerts, delays_after
from daskshap.monitoring.memory import Delay, Memory
from daskshap.monitoring.series import NO_FEATURES, PERFORMANCE
from daskshap.reducers.versions import MODEL_VERSION, Versions
from daskshap.times import NO_TIME, stamps

_LINE = ["start", "segment", "feature"]
_VERDICT = ["signal", "value", "threshold"]
_TEXT = pd.StringDtype(na_value=np.nan)


class Monitor:
    """`now` is in microseconds. Nothing is judged until it is asked for."""

    def __init__(
        self,
        versions: Versions,
        settings: DriftSection,
        before: Memory | None = None,
        now: int | None = None,
    ) -> None:
        self.versions, self.settings, self.before = versions, settings, before or Memory()
        self.layout, self.now = versions.whole.layout, now or time.time_ns() // 1000
        self.decisions = Decisions.of(settings, self.layout)
        self._first = int(versions.owners.index[0])

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.versions, self.now)

    @property
    def incidents(self) -> list[Incident]:
        """The most serious first."""
        return self._gathered[0]

    @cached_property
    def alerts(self) -> pd.DataFrame:
        """Of all kinds, each with its incident."""
        owners = self._gathered[1]
        ids, muted = [each.id for each in owners], np.array([each.muted for each in owners], bool)
        alerts = self._all_alerts.assign(incident=pd.array(ids, _TEXT), muted=muted)
        return alerts.assign(feature=alerts["feature"].mask(alerts["kind"] == "performance", ""))

    @cached_property
    def broken(self) -> Array:
        """The windows in which a feature is broken, and not muted."""
        alerts, why_muted = self._break_alerts, self.decisions.why_muted
        lines = alerts[alerts["is_placed"] & ~alerts["feature"].isin(NO_FEATURES)].itertuples()
        return np.array(
            [x.start for x in lines if not why_muted(x.feature, x.segment, x.start)], np.int64
        )

    @property
    def can_drift(self) -> bool:
        return can_drift(self._may_drift(), self.layout.window)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A line shows its alert, or else whichever signal came nearest to one."""
        table, alerts = self._measures.drop(columns=["effect", "reason"]), self.alerts
        verdict = table[_VERDICT].assign(score=(table["value"] / table["threshold"]).fillna(0))
        near = table[_LINE].merge(self._scores, "left", _LINE)[_VERDICT]
        near = near.assign(score=near["value"] / near["threshold"])
        verdict = verdict.mask(near["score"] > verdict["score"].clip(upper=0.999), near)
        own = table[_LINE].merge(alerts.drop_duplicates(_LINE), "left", _LINE)
        is_alert, is_break = own["kind"].notna(), own["kind"] == "break"
        verdict = verdict.assign(score=verdict["score"].clip(upper=0.999))
        score = (1 + own["score"]).where(is_break, 2 - 1 / own["score"])
        verdict = verdict.mask(is_alert, own[_VERDICT].assign(score=score))
        table = table.assign(
            **verdict.astype({"signal": _TEXT}),
            **own[["kind", "reason", "incident"]].astype(_TEXT),
            alert=is_alert,
            muted=own["muted"].eq(True),
            complete=table["start"].isin(np.setdiff1d(self.calendar.complete, self.calendar.thin)),
        )
        table = table.sort_values(["start", "score"], ascending=[True, False], ignore_index=True)
        table = self.as_shown(table)
        return table if self.versions.numbered else table.drop(columns=MODEL_VERSION)

    def as_shown(self, lines: pd.DataFrame) -> pd.DataFrame:
        windows = stamps(lines["start"].to_numpy(), self.layout.timezone)
        names = {x: lines[x].astype(_TEXT).mask(lines[x] == "") for x in ("segment", "feature")}
        return lines.assign(start=windows, **names).rename(columns={"start": "window"})

    @cached_property
    def drift(self) -> Drift:
        return Drift(self.versions, self.settings, self._break_alerts, self.broken)

    @cached_property
    def memory(self) -> Memory:
        breaks = self._breaks
        return Memory(
            keys={"breaks": breaks.key, "measures": self._measures_key},
            digests=breaks.digests,
            checkpoints=breaks.checkpoints,
            names=breaks.names,
            tables={
                "alerts": self._with_effects,
                "scores": self._scores,
                "measures": self._measures,
            },
            arrivals=self._freshness.arrivals,
            stalls=self._freshness.stalls,
            delays=self._delays,
        )

    @cached_property
    def _breaks(self) -> Breaks:
        return Breaks(self.versions, self.calendar, self.settings, self.decisions, self.before)

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.before.carried("scores", self._first, self._breaks.since, [self._breaks.scores])

    @cached_property
    def _break_alerts(self) -> pd.DataFrame:
        """Less those of incidents whose windows have all expired."""
        alerts = self.before.carried("alerts", NO_TIME, self._breaks.since, [self._breaks.alerts])
        last = alerts.groupby("cause")["start"].transform("max")
        is_ongoing = alerts["cause"].isin([cause for cause, _ in self._breaks.ongoing])
        return alerts[is_ongoing | (last >= self.calendar.starts.min(initial=self.now))]

    @cached_property
    def _with_effects(self) -> pd.DataFrame:
        alerts = self._break_alerts
        is_new = alerts["start"] >= self._breaks.since
        new = alerts[is_new].assign(**self.drift.effects(alerts[is_new]))
        return pd.concat([alerts[~is_new], new], ignore_index=True) if (~is_new).any() else new

    @cached_property
    def _measures_key(self) -> str:
        reference, digests = self.drift.reference, self._breaks.digests
        fixed = [] if reference.last else [digests.get(x) for x in reference.windows.tolist()]
        return repr((self.settings.reference, self.decisions.mutes, fixed))

    @cached_property
    def _measures(self) -> pd.DataFrame:
        is_current = self.before.keys.get("measures") == self._measures_key
        since = self._breaks.since if is_current else NO_TIME
        table = self.before.carried(
            "measures", self._first, since, list(self.drift.measures(since))
        )
        table = table[table["start"].isin(self.drift.reference.judged)]
        names = dict.fromkeys(("segment", "signal", "reason"), _TEXT)
        return table.astype(names).sort_values(
            ["start", "segment"], kind="stable", ignore_index=True
        )

    @cached_property
    def _freshness(self) -> Freshness:
        return Freshness(self.calendar, self.before, self.now, self.settings.max_age)

    @cached_property
    def _delays(self) -> list[Delay]:
        is_watched = self.layout.label and self.layout.window
        return delays_after(self.before.delays, self.calendar.coverage) if is_watched else []

    @cached_property
    def _gathered(self) -> tuple[list[Incident], list[Incident]]:
        return incidents_of(self._all_alerts, self.layout, self.settings)

    @cached_property
    def _all_alerts(self) -> pd.DataFrame:
        breaks, ongoing = _without_renamed_segments(self._with_effects), self._breaks.ongoing
        is_open = [each in ongoing for each in zip(breaks["cause"], breaks["feature"], strict=True)]
        kinds = breaks["feature"].map({"": "table", PERFORMANCE: "performance"}).fillna("break")
        breaks = breaks.reindex(columns=[*Alert._fields, *EFFECTS]).assign(
            kind=kinds, is_open=np.array(is_open, bool)
        )
        of_features = breaks[breaks["kind"] == "break"]
        breaks = with_blame(breaks, Blame(self.versions, self.calendar.coverage.fair, of_features))
        drift = drift_alerts(
            self._measures, of_features, self._may_drift(), self._is_accepted(), self.layout.window
        )
        drift = drift.assign(output=pd.Index(self.layout.outputs).get_indexer(drift["output_name"]))
        parts = [
            each.reindex(columns=breaks.columns)
            for each in (
                breaks,
                self._freshness.alerts(),
                delay_alerts(self._delays, self.layout.window),
                drift,
            )
        ]
        alerts = pd.concat([each for each in parts if len(each)] or [breaks], ignore_index=True)
        echoes = [[] if x is None or isinstance(x, float) else list(x) for x in alerts["echoes"]]
        return alerts.assign(echoes=pd.Series(echoes, dtype=object))

    def _may_drift(self) -> Array:
        reference = self.drift.reference
        windows = np.intersect1d(reference.judged, self.calendar.complete)
        windows = np.setdiff1d(windows, self.calendar.thin)
        return windows if reference.last else np.setdiff1d(windows, reference.windows)

    def _is_accepted(self) -> pd.Series:
        """The lines whose reference still has windows from before a change that is accepted."""
        lines, reference = self._measures, self.drift.reference
        is_accepted = pd.Series(False, lines.index)
        for since, features in self.decisions.accepted.items():
            later = reference.judged[reference.judged >= since]
            if reference.last:
                later = later[
                    reference.windows.searchsorted(later) - reference.windows.searchsorted(since)
                    < reference.last
                ]
            is_accepted |= lines["feature"].isin(features) & lines["start"].isin(later)
        return is_accepted


def _without_renamed_segments(alerts: pd.DataFrame) -> pd.DataFrame:
    """Segments also vanish when their own column breaks, which is one cause and so one incident."""
    lines = alerts[["cause", "feature", "segment", "signal"]].to_numpy().tolist()
    broken = {
        (cause, feature) for cause, feature, _, signal in lines if signal in ("nulls", "unseen")
    }
    is_echo = [
        signal == "segment" and (cause, segment.partition("=")[0]) in broken
        for cause, _, segment, signal in lines
    ]
    return alerts[~np.array(is_echo, bool)]
