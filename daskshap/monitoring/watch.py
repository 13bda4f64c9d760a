"""Judge windows one after the other, and tell which series broke together."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring import calendar
from daskshap.monitoring.forecast import Forecaster, State, Verdict
from daskshap.monitoring.readings import FEW_ROWS, Reading, read
from daskshap.monitoring.relations import Relations
from daskshap.monitoring.series import TABLE, Series
from daskshap.monitoring.windows import Window
from daskshap.reducers.layout import Layout

LEAST_SEGMENT_ROWS = 20  # a segment is watched from its first window with so many
_NEARLY_WHOLE = 0.9  # of its usual rows
_ANCHOR = 2  # the windows that a reference of another time is worth
_MOST_CULPRITS = 20  # features that are tried, one by one, as the cause of lost relations


class Watch:
    def __init__(self, series: Series, settings: DriftSection) -> None:
        self.series, self.periods = series, calendar.periods_of(settings.season, series.layout)
        self.forecaster = Forecaster(series, self.periods, settings)
        self.relations = Relations(series.layout)
        self.state: State = {
            "cause": np.zeros(len(series), np.int64),  # of a held series: its incident's start
            "was_constant": np.zeros(len(series), bool),
        }
        self.closed_days = np.empty(0, "M8[D]")
        self._is_table = series.feature == TABLE
        self._is_of_values = ~self._is_table & (series.of != "faults")
        self._relation = series["relation"] & (series.segment == 0)

    def step(self, window: Window) -> tuple[Reading, Verdict]:
        """Judge the window, and learn from it."""
        forecaster = self.forecaster
        reading = self.reading(window)
        self._follow_the_calendar(window)
        watched = self._watched(window)
        verdict = forecaster.judge(reading, window.phases, watched)
        part = self._part(window, reading, verdict)
        columns = self.relations.columns(self._keys(window))
        verdict = self._with_relations(window, reading, watched, part, columns)

        is_fair = np.where(self._is_table, window.progress == 1, part == 1)
        is_fair &= window.is_complete | ~np.isnan(forecaster.state["level"][0, 0])
        self._note_causes(window, verdict)
        forecaster.learn(reading, window.phases, verdict, is_fair)
        if is_fair[-1]:
            self.relations.learn(columns, self.series.features_with(verdict.is_broken))
        if verdict.error[0] < -verdict.bound[0]:
            self.closed_days = np.union1d(self.closed_days, [window.day])
        return reading, verdict

    def reading(self, window: Window) -> Reading:
        reading = read(self.series, window.tallies, window.rows, window.glimpses, window.start)
        is_new = np.isnan(self.forecaster.state["spread"][self.series["segment"]])
        is_waiting = np.r_[False, (is_new & (window.rows < LEAST_SEGMENT_ROWS))[1:]]
        reading.value[is_waiting[self.series.segment]] = np.nan
        if window.is_thin:
            reading.value[1:] = np.nan  # all but the count of its rows
        return reading

    def learn(self, earlier: Iterable[Window]) -> None:
        """From the windows of another table, whose size says nothing of this one's."""
        for window in earlier:
            self.step(window._replace(is_normal=True))
        self.forecaster.forget(self._is_table)
        self.closed_days = self.closed_days[:0]

    def anchor(self, reference: Window, everything: bool) -> None:
        """Compare the next window with all rows of a reference: in every series, or the new ones."""
        chosen = ~self._is_table & (everything | np.isnan(self.forecaster.state["level"][0]))
        if self.series.layout.window:  # one window's values are far more alike than a whole table's
            chosen &= np.isin(self.series.of, ("faults", "numbers"))
        worth = _ANCHOR if self.series.layout.window else 2 * _ANCHOR
        self.forecaster.anchor(self.reading(reference), chosen, worth)

    def change_model(self, old: Layout, new: Layout) -> None:
        """Inputs are the same for every model, but which labels are unseen is not."""
        before, after = (dict(zip(x.features, x.labels, strict=True)) for x in (old, new))
        features = self.series.layout.features
        is_gone = np.array([name not in after for name in features])
        is_relabelled = np.array([before.get(name) != after.get(name) for name in features])
        self.forecaster.forget(self.series.of_features(is_gone))
        self.forecaster.forget(self.series.of_features(is_relabelled) & self.series["unseen"])

    def accept(self, player: int) -> None:
        """End the player's incident, with all that is in it, and take what comes next as normal."""
        series, cause, held = self.series, self.state["cause"], self.forecaster.is_held
        alike = self._is_table == (player == TABLE)
        ending = held & alike & np.isin(cause, cause[held & (series.player == player)])
        chosen = np.isin(series.player, [player, *series.player[ending]])
        self.forecaster.restart(chosen)
        if player != TABLE:
            self.relations.forget(series.features_with(chosen))
            self.forecaster.forget(series["relation"] & ~self.forecaster.is_held)

    def saved(self) -> State:
        parts = {"series": self.forecaster.state | self.state, "relations": self.relations.state}
        found = {f"{part}.{x}": own[x].copy() for part, own in parts.items() for x in own}
        return found | {"closed_days": self.closed_days}

    def restore(self, saved: State, series_names: list[str], column_names: list[str]) -> None:
        """The names are those that the state had, since features and segments come and go."""
        self.closed_days = saved["closed_days"]
        ours, theirs = _shared(self.series.names, series_names)
        for name, array in (self.forecaster.state | self.state).items():
            array[..., ours] = saved[f"series.{name}"][..., theirs]
        ours, theirs = _shared(self.relations.names, column_names)
        for name, array in self.relations.state.items():
            source = saved[f"relations.{name}"]
            array[np.ix_(*[ours] * array.ndim)] = source[np.ix_(*[theirs] * array.ndim)]

    def _keys(self, window: Window) -> Array:
        keys = window.glimpses.keys[window.glimpses.rows_of(window.start)]
        is_blank = window.is_thin or not len(keys)
        return np.full((1, len(self.series.layout.features)), np.nan) if is_blank else keys

    def _follow_the_calendar(self, window: Window) -> None:
        """A feature with one value for a whole window, such as the month, may step with the month."""
        series, state = self.series, self.state
        if window.begins_month:
            is_held = series.of_features(series.features_with(self.forecaster.is_held))
            self.forecaster.forget(state["was_constant"] & ~is_held)
        inputs = window.tallies.distributions[0, series.layout.inputs]
        is_constant = series.of_features(inputs.low == inputs.high) & self._is_of_values
        is_known = series.of_features(inputs.count > 1)
        state["was_constant"] = np.where(is_known, is_constant, state["was_constant"])

    def _watched(self, window: Window) -> Array:
        series, forecaster = self.series, self.forecaster
        is_counted = series["rows"] | series["segment"]
        # Until a whole season has passed, a step in these may be the season's own.
        is_early = forecaster.state["errors"][0] + 1 < self.periods[-1]
        watched = ~(is_early & (is_counted | self.state["was_constant"]))
        watched &= ~series["segment"] | (window.rows == 0)[series.segment] | (window.rows[0] == 0)
        watched &= ~series["segment"] | (window.progress == 1) | forecaster.is_held
        if np.isin(window.year_before, self.closed_days).any():
            watched &= ~is_counted | forecaster.is_held
        return np.asarray(watched & (not window.is_normal))

    def _part(self, window: Window, reading: Reading, verdict: Verdict) -> float:
        """The share of its usual rows that the window has, if they may be no fair sample of them."""
        vanished = self.series["segment"] & verdict.is_broken & ~np.isnan(reading.value)
        part = min(window.progress, 1 - (np.sin(verdict.expected[vanished]) ** 2).sum())
        if not window.is_complete or verdict.is_broken[0] or verdict.error[0] < -verdict.bound[0]:
            expected = np.exp(verdict.expected[0]) - FEW_ROWS
            part = min(part, window.rows[0] / expected if expected > 1 else 1)
        if window.progress < 1:  # the rest of its rows may yet come, at another pace than usual
            low = np.log(np.exp(verdict.expected[0]) * window.progress**2)
            if reading.value[0] < verdict.expected[0]:
                reading.value[0] = verdict.expected[0] + min(reading.value[0] - low, 0)
        return 1.0 if part >= _NEARLY_WHOLE and window.progress == 1 else max(float(part), 1e-6)

    def _with_relations(
        self, window: Window, reading: Reading, watched: Array, part: float, columns: Array
    ) -> Verdict:
        """A broken feature also misleads the predictions of others, so the worst is left out first."""
        forecaster, own = self.forecaster, self._relation
        verdict = forecaster.judge(reading, window.phases, watched, part)
        broken = self.series.features_with(verdict.is_broken)
        for _ in range(_MOST_CULPRITS):
            for whole, errors in zip(reading, self.relations.errors(columns, broken), strict=True):
                whole[own] = errors
            verdict = forecaster.judge(reading, window.phases, watched, part)
            suspects = verdict.is_broken[own] & ~broken
            if not suspects.any():
                break
            rise = np.expm1(reading.value[own]) - np.expm1(verdict.expected[own])
            broken[np.where(suspects, rise, -np.inf).argmax()] = True
        return verdict

    def _note_causes(self, window: Window, verdict: Verdict) -> None:
        """What breaks in one window has one cause, unless its feature was broken already."""
        cause, players = self.state["cause"], self.series.player
        lasting = self.forecaster.is_held & verdict.is_broken
        of_players = np.full(len(self.series.layout.players) + 1, window.start)
        np.minimum.at(of_players, players[lasting & ~self._is_table], cause[lasting & ~self._is_table])
        self.state["cause"] = np.where(lasting, cause, of_players[players])


def _shared(ours: list[str], theirs: list[str]) -> tuple[Array, Array]:
    places = pd.Index(theirs, dtype=object).get_indexer(pd.Index(ours, dtype=object))
    return np.flatnonzero(places >= 0), places[places >= 0]
