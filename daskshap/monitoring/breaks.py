"""Take the watch through a table's windows, from the first that has changed since last night."""

import zlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from daskshap import __version__
from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.kernels.histograms import MEAN
from daskshap.monitoring.calendar import Calendar, complete_windows, ends_of
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.drift import EFFECTS
from daskshap.monitoring.findings import Alert, alerts_in, nearest
from daskshap.monitoring.memory import Memory, is_worth_keeping
from daskshap.monitoring.performance import Performance
from daskshap.monitoring.references import in_period
from daskshap.monitoring.series import NO_FEATURES, Series, State
from daskshap.monitoring.watch import LEAST_SEGMENT_ROWS, Watch
from daskshap.monitoring.windows import Window, as_one_window, windows_in
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import texts
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions
from daskshap.times import NO_TIME

_ADJOINING = 7  # windows: a reference that ends no earlier gives the table's first level


class Breaks:
    """Its `alerts` and `scores` are of the windows from `since` on."""

    def __init__(
        self,
        versions: Versions,
        calendar: Calendar,
        settings: DriftSection,
        decisions: Decisions,
        memory: Memory,
    ) -> None:
        self.calendar, self.settings, self.summary = calendar, settings, versions.whole
        self.series = Series(self.summary.layout, _watched_segments(self.summary))
        self.watch = Watch(self.series, settings)
        self._accepted = decisions.accepted
        self._complete, self._thin = set(calendar.complete.tolist()), set(calendar.thin.tolist())
        self._performance = None
        if self.series.is_of_outcomes.any():
            self._performance = Performance(
                self.summary, calendar.coverage, self._complete, self.series
            )
        self._versions = {each.number: each for each in versions.each}
        self._owners = (
            versions.owners.reindex(calendar.starts).ffill().bfill().fillna(versions.latest.number)
        )
        self._normal = self._declared_normal()
        rules = self.watch.periods, settings.false_alarm_rate, settings.min_effect
        self.key = repr((__version__, list(EFFECTS), *rules))  # stored alerts have their effects
        self.digests = self._digests()
        self.since = NO_TIME
        self.checkpoints: dict[int, State] = {}
        self._steps = 0
        if self.digests and memory.keys.get("breaks") == self.key:
            self._resume(memory)
        self.alerts, self.scores = self._judge(calendar.starts[calendar.starts >= self.since])

    @property
    def names(self) -> tuple[list[str], list[str]]:
        return self.series.names, self.watch.relations.names

    @property
    def ongoing(self) -> set[tuple[int, str]]:
        """The cause and the feature of all that is still broken."""
        held, names = self.watch.forecaster.is_held, [*self.series.layout.players, *NO_FEATURES]
        pairs = zip(self.watch.state["cause"][held].tolist(), self.series.player[held], strict=True)
        return {(cause, names[player]) for cause, player in pairs}

    def _resume(self, memory: Memory) -> None:
        changed = memory.first_change(self.digests)
        changed = min(max(self.digests), max(self.digests) if changed is None else changed)
        for start, saved in sorted(memory.checkpoints.items()):
            if start <= changed:
                if memory.names != self.names:
                    self.watch.restore(saved, *memory.names)
                    saved = saved | self.watch.saved()
                self.since, self.checkpoints[start] = start, saved
        if self.checkpoints:
            saved = self.checkpoints[self.since]
            self.watch.restore(saved, *self.names)
            self._steps = int(saved["step"])

    def _judge(self, starts: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
        watch, steps = self.watch, self._steps + len(starts)
        kept = self.checkpoints.items()
        self.checkpoints = {x: own for x, own in kept if is_worth_keeping(int(own["step"]), steps)}
        alerts, scores = list[Alert](), []
        owners_before = self._owners.shift(fill_value=-1)
        for step, window in enumerate(self._windows(starts), self._steps):
            if is_worth_keeping(step, steps):
                self.checkpoints[window.start] = watch.saved() | {"step": np.array(step)}
            if (before := owners_before[window.start]) != (owner := self._owners[window.start]):
                self._take_over(self._versions.get(before), self._versions[owner], step, window)
            reading, verdict = watch.step(window)
            alerts += alerts_in(window, self.series, reading, verdict, watch.state["cause"])
            best = nearest(self.series, verdict)
            scores.append((best, np.abs(verdict.error[best]), verdict.bound[best]))
            self._accept(window.start)
        for coming in ends_of(starts[-1:], self.series.layout).tolist():
            self._accept(coming)  # a change that is accepted from today on has no window yet
        types = {name: {str: "str"}.get(kind, kind) for name, kind in Alert.__annotations__.items()}
        return pd.DataFrame(alerts, columns=list(types)).astype(types), self._table(starts, scores)

    def _windows(self, starts: Array) -> Iterator[Window]:
        calendar, periods = self.calendar, self.watch.periods
        complete, thin = self._complete, self._thin
        for window in windows_in(self.summary, starts, self.series.segments, periods):
            start = window.start
            window.rows[0] = calendar.rows[start] if start in thin else window.rows[0]
            yield window._replace(
                is_complete=start in complete or not window.rows[0] or start in thin,
                progress=calendar.progress(periods[-1]) if start == starts[-1] else 1,
                is_thin=start in thin,
                is_normal=start in self._normal,
                outcomes=self._performance.reading(start) if self._performance else None,
            )

    def _take_over(self, old: Version | None, new: Version, step: int, window: Window) -> None:
        """A reference is the history of the first model, and of a later one's new features."""
        layout, segments = self.series.layout, self.series.segments
        if old:
            self.watch.change_model(old.summary.layout, new.summary.layout)
        if new.reference is None or (new.sampled and not step):
            return
        reference, is_adjoining = inputs_as(new.reference, layout), True
        if not step and layout.window and reference.layout.window == layout.window:
            starts = complete_windows(reference)
            self.watch.learn(windows_in(reference, starts, segments, self.watch.periods))
            length = ends_of(np.array([window.start]), layout)[0] - window.start
            is_adjoining = bool(np.any(np.abs(window.start - starts[-1:]) <= _ADJOINING * length))
        self.watch.anchor(as_one_window(reference, segments), everything=not is_adjoining)

    def _accept(self, start: int) -> None:
        places = {name: at for at, name in enumerate(NO_FEATURES, -len(NO_FEATURES))}
        places |= {name: at for at, name in enumerate(self.series.layout.players)}
        for subject in self._accepted.get(start, []):
            self.watch.accept(places[subject])

    def _declared_normal(self) -> set[int]:
        reference, starts = self.settings.reference, self.calendar.starts
        if not (reference and (reference.start or reference.end)):
            return set()
        return set(starts[in_period(starts, reference, self.series.layout)].tolist())

    def _digests(self) -> dict[int, int]:
        summary, calendar, tallies = self.summary, self.calendar, self.summary.tallies
        contents = dict.fromkeys(calendar.starts.tolist(), 0)
        for at, (start, segment) in enumerate(summary.cells):
            if start in contents:
                means = tallies.moments[at, :, : MEAN + 1].astype(np.float32)
                contents[start] ^= zlib.crc32(means.tobytes(), zlib.crc32(segment.encode()))
        references = {
            number: own.reference and zlib.crc32(own.reference.total.moments.tobytes())
            for number, own in self._versions.items()
        }
        rows, owners = calendar.rows.to_dict(), self._owners.to_dict()

        def facts(start: int) -> tuple[object, ...]:
            marks: list[object] = [
                start in each for each in (self._complete, self._thin, self._normal)
            ]
            is_partial = start == calendar.starts[-1] and start not in self._complete
            marks += [is_partial, *self._accepted.get(start, [])]
            marks += self._performance.digest(start) if self._performance else ()
            return rows[start], owners[start], references[owners[start]], marks

        return {x: zlib.crc32(repr(facts(x)).encode(), own) for x, own in contents.items()}

    def _table(self, starts: Array, scores: list[tuple[Array, Array, Array]]) -> pd.DataFrame:
        """How near each window, segment and feature came to a break."""
        series = self.series
        best, value, threshold = (np.ravel([each[at] for each in scores]) for at in range(3))
        shape = len(starts), len(series.segments), len(series.layout.players)
        window, segment, player = np.indices(shape).reshape(3, -1)
        table = pd.DataFrame(
            {
                "start": starts[window],
                "segment": texts(series.segments, segment),
                "feature": texts(series.layout.players, player),
                "signal": texts(series.statistic.tolist(), best.astype(int)),
                "value": value,
                "threshold": threshold,
            }
        )
        return table.dropna(subset=["value", "threshold"])


def _watched_segments(summary: Summary) -> list[str]:
    rows = summary.tallies.rows
    return [
        name
        for name, cells in summary.segments.items()
        if name == ALL_ROWS or rows[cells].max() >= LEAST_SEGMENT_ROWS
    ]
