"""What every figure is drawn from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.monitoring.calendar import complete_windows, thin_windows
from daskshap.monitoring.incidents import Incident
from daskshap.monitoring.monitor import Monitor
from daskshap.quality.coverage import Coverage
from daskshap.quality.table import metrics_by_window
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.segments import grouping_of
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.versions import Version, Versions
from daskshap.report.terms import Term, terms_of
from daskshap.times import microseconds, stamps, window_name

MISSING = "(missing)"
Made = TypeVar("Made")


@dataclass(frozen=True)
class PlotData:
    """One output of some results."""

    summary: Summary  # of one model version's rows
    versions: Versions
    manifest: dict[str, Any]
    monitor: Monitor | None
    version: int  # that one
    output: int = 0
    points: int = 800  # of the sample, in a scatter plot
    shows_rows: bool = True  # else no figure holds a whole row, or points that join into one
    segment: str = ALL_ROWS  # of the figures over time, like the period
    period: Array | None = None  # its windows
    _made: dict[str, Any] = field(default_factory=dict)  # which all its copies share

    @classmethod
    def of(cls, versions: Versions, manifest: dict[str, Any], monitor: Monitor | None) -> PlotData:
        return cls(versions.latest.summary, versions, manifest, monitor, versions.latest.number)

    def of_version(self, version: Version) -> PlotData:
        return replace(self, summary=version.summary, version=version.number)

    def of_window(self, window: pd.Timestamp) -> PlotData:
        """As the model that judged the window sees the table."""
        assert self.monitor is not None
        return replace(self, summary=self.monitor.drift.view(microseconds(window)))

    def narrowed(self, segment: str, period: Array | None) -> PlotData:
        """Its summary has only those rows, of the latest version of the model that has any."""
        data = replace(self, segment=segment, period=period)
        if not segment and period is None:
            return data
        for version in reversed(self.versions.each):
            own = version.summary
            if data.holds(own.windows[own.segments.get(segment, [])]).any():
                # The extreme rows would be too large a part of what is left of the sample.
                own = own.with_state(own[Sample].uniform(own.layout.sampled_rows))
                own = own if period is None else own.of_windows(period).without([Dependence])
                own = own.of_segment(segment) if segment else own
                return replace(data, summary=own, version=version.number)
        raise InputError(f"{segment} has no row in that period.")

    def holds(self, starts: Array) -> Array:
        """Which of these windows are in its period."""
        return np.ones(len(starts), bool) if self.period is None else np.isin(starts, self.period)

    @property
    def whole(self) -> Summary:
        """Of all rows, for what is drawn over time."""
        return self.versions.whole

    def of_output(self, output: int, points: int | None = None) -> PlotData:
        return replace(self, output=output, points=points or self.points)

    @property
    def layout(self) -> Layout:
        return self.summary.layout

    @property
    def name(self) -> str:
        """The job's. Other results have only their model's."""
        return str(self.manifest.get("name") or self.manifest["model"]["kind"])

    @property
    def time_span(self) -> pd.DatetimeIndex:
        """The times of the oldest and the newest row; empty if no row has one."""
        times = self.whole.total.distributions[0, -1]
        ends = [times.low, times.high] if times.low <= times.high else []
        return stamps(np.array(ends, np.int64), self.layout.timezone)

    @property
    def newest_row(self) -> pd.Timestamp | None:
        return max(self.time_span, default=None)

    @property
    def unit(self) -> str:
        return str(self.manifest["unit"])

    @property
    def series(self) -> Array:
        """Where this output's attributions are among a summary's series."""
        return self.output * len(self.layout.players) + np.arange(len(self.layout.players))

    @cached_property
    def importance(self) -> Array:
        return np.asarray(self.summary.total.distributions.mean_abs[0, self.series])

    @cached_property
    def ranked(self) -> list[int]:
        return list(np.argsort(-self.importance, kind="stable").tolist())

    @property
    def kept_rows(self) -> Sample:
        """The whole sample, with the most extreme rows."""
        return self.summary[Sample]

    @property
    def interactions(self) -> Interactions:
        return self.summary[Interactions]

    @cached_property
    def sample(self) -> Sample:
        return self.summary[Sample].uniform(min(self.points, self.layout.sample_rows))

    @property
    def drift_table(self) -> pd.DataFrame:
        assert self.monitor is not None
        table, name = self.monitor.table, self.layout.outputs[self.output]
        return self._once(f"drift of {name}", lambda: table[table["output_name"] == name])

    @property
    def is_judged(self) -> bool:
        """Whether its period has a window outside the reference."""
        if self.monitor is None:
            return False
        return bool(self.holds(self.monitor.drift.reference.judged).any() and len(self.drift_table))

    @property
    def metrics(self) -> pd.DataFrame:
        broken = (
            self.monitor.broken if self.monitor and self.layout.label else np.empty(0, np.int64)
        )
        return self._once("metrics", lambda: metrics_by_window(self.versions, broken))

    @property
    def coverage(self) -> Coverage:
        return self._once("coverage", lambda: Coverage(self.versions))

    @property
    def terms(self) -> list[Term]:
        return self._once("terms", lambda: terms_of(self.versions))

    @property
    def incidents(self) -> list[Incident]:
        return self.monitor.incidents if self.monitor else []

    @property
    def complete(self) -> Array:
        return self._once("complete", lambda: np.setdiff1d(complete_windows(self.whole), self.thin))

    @property
    def thin(self) -> Array:
        return self._once("thin", lambda: thin_windows(self.versions))

    def _once(self, name: str, make: Callable[[], Made]) -> Made:
        if name not in self._made:
            self._made[name] = make()
        return self._made[name]

    def feature_of(self, player: int) -> int | None:
        """None for a group of several."""
        members = np.flatnonzero(np.equal(self.layout.player_of, player))
        return int(members[0]) if len(members) == 1 else None

    def input(self, sample: Sample, player: int) -> Array | None:
        """Numbers, or labels as objects."""
        feature = self.feature_of(player)
        if feature is None:
            return None
        name = f"feature {self.layout.features[feature]}"
        if name in sample.texts.column_names:
            return np.array(sample.texts[name].fill_null(MISSING).to_numpy(), object)
        return sample.inputs[:, feature]

    def largest_segments(self, most: int, grouping: str | None = None) -> tuple[list[str], Tallies]:
        """The names of those of a grouping, or of all, and each one's tallies over all time."""
        tallies = self.summary.tallies
        own = {
            x: cells
            for x, cells in self.summary.segments.items()
            if x and grouping in (None, grouping_of(x, self.layout.by))
        }
        names = sorted(own, key=lambda name: -tallies.rows[own[name]].sum())[:most]
        return names, tallies.pooled([own[name] for name in names])

    def start_name(self, start: pd.Timestamp) -> str:
        return self.window_name(start).removeprefix("week of ")

    def window_name(self, start: pd.Timestamp) -> str:
        return window_name(start, self.layout.window)
