"""Judge windows one after the other, and tell which series broke together."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring import calendar
from daskshap.monitoring.forecast import Forecaster, Verdict
from daskshap.monitoring.readings import FEW_ROWS, Reading, read
from daskshap.monitoring.relations import Relations
from daskshap.monitoring.series import NO_FEATURES, ROWS, Series, State
from daskshap.monitoring.windows import Window
from daskshap.reducers.layout import Layout

LEAST_SEGMENT_ROWS = 20  # a segment is watched from its first window with so many
_MISSED = 10  # rows: where fewer are expected, there may be none by chance
_NEARLY_WHOLE = 0.9  # of its usual rows
_WEEKS = 5  # in a month
_ANCHOR = 2  # the windows that a reference of another time is worth
_SURE = 9  # of a feature's guilt: three standard errors


class Watch:
    def __init__(self, series: Series, settings: DriftSection) -> None:
        self.series, self.periods = series, calendar.periods_of(settings.season, series.layout)
        self.forecaster = Forecaster(series, self.periods, settings)
        self.relations = Relations(series.layout)
        self.state: State = {
            "cause": np.zeros(len(series), np.int64),  # of a held series: its incident's start
            "has_varied": np.zeros(len(series), bool),  # within a window
        }
        self.closed_days = np.empty(0, "M8[D]")
        self._is_of_values = series.is_of_feature & (series.of != "faults")
        self._is_counted = series["rows"] | series.is_absence
        self._relation = series["relation"] & (series.segment == 0)

    def step(self, window: Window) -> tuple[Reading, Verdict]:
        """Judge the window, and learn from it."""
        series, forecaster = self.series, self.forecaster
        self._follow_the_calendar(window)
        reading = self._reading(window)
        watched = self._watched(window)
        columns = self._columns(window)
        were_broken = series.features_with(forecaster.is_held)
        self._read_relations(reading, columns, were_broken)
        verdict = forecaster.judge(reading, window.phases, watched)
        part = self._part(window, reading, verdict)
        mended = were_broken & ~series.features_with(verdict.is_broken & forecaster.is_held)
        if mended.any():
            self._read_relations(reading, columns, were_broken & ~mended)
        if part < 1 or window.progress < 1 or mended.any():
            verdict = forecaster.judge(reading, window.phases, watched, part)
        if (verdict.is_broken & self._relation & ~forecaster.is_held).any():
            self._clear_the_misled(reading, columns, verdict)
            verdict = forecaster.judge(reading, window.phases, watched, part)

        broken = series.features_with(verdict.is_broken)
        is_first_part = not window.is_complete and np.isnan(verdict.expected[ROWS])
        is_whole = part == 1 and not is_first_part
        is_fair = np.where(series.is_of_table, window.progress == 1 and not is_first_part, is_whole)
        if broken.any():  # and so predicts the others no more
            is_fair &= ~self._relation | verdict.is_broken | forecaster.is_held
        self._note_causes(window, verdict)
        forecaster.learn(reading, window.phases, verdict, is_fair)
        if is_whole:
            self.relations.learn(columns, broken)
        if _is_short(verdict) or not window.rows[0]:
            self.closed_days = np.union1d(self.closed_days, [window.day])
        return reading, verdict

    def learn(self, earlier: Iterable[Window]) -> None:
        """From the windows of another table, whose size says nothing of this one's."""
        for window in earlier:
            self.step(window._replace(is_normal=True))
        self.forecaster.forget(self.series.is_of_table)
        self.closed_days = self.closed_days[:0]

    def anchor(self, reference: Window, everything: bool) -> None:
        """Compare the next window with all rows of a reference, in every series or the new ones."""
        chosen = self.series.is_of_feature & (
            everything | np.isnan(self.forecaster.state["level"][0])
        )
        if self.series.layout.window:  # one window's values are far more alike than a whole table's
            chosen &= np.isin(self.series.of, ("faults", "numbers"))
        worth = _ANCHOR if self.series.layout.window else 2 * _ANCHOR
        self.forecaster.anchor(self._reading(reference), chosen, worth)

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
        alike = series.is_of_feature if player >= 0 else series.player == player
        ending = held & alike & np.isin(cause, cause[held & (series.player == player)])
        chosen = np.isin(series.player, [player, *series.player[ending]])
        self.forecaster.restart(chosen)
        if player >= 0:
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

    def _reading(self, window: Window) -> Reading:
        reading = read(self.series, window)
        is_new = np.isnan(self.forecaster.state["spread"][self.series["segment"]])
        is_waiting = is_new & (window.rows < LEAST_SEGMENT_ROWS)
        reading.value.reshape(self.series.shape)[1:][is_waiting[1:]] = np.nan
        if window.is_thin:
            reading.value[ROWS + 1 :] = np.nan
        for whole, own in zip(reading, window.outcomes or (), strict=False):
            whole[self.series.is_of_outcomes] = own
        return reading

    def _columns(self, window: Window) -> Array:
        keys = window.glimpses.keys[window.glimpses.rows_of(window.start)]
        is_blank = window.is_thin or not len(keys)
        keys = np.zeros((1, keys.shape[1])) if is_blank else keys
        has_varied = self.series.features_with(self.state["has_varied"])  # unlike a date
        return self.relations.columns(np.where(has_varied, keys, np.nan))

    def _read_relations(self, reading: Reading, columns: Array, broken: Array) -> None:
        for whole, own in zip(reading, self.relations.fit(columns, broken).lack, strict=True):
            whole[self._relation] = own

    def _clear_the_misled(self, reading: Reading, columns: Array, verdict: Verdict) -> None:
        """A broken feature spoils the predictions of others, so suspects are tried without it."""
        suspects = (verdict.is_broken & ~self.forecaster.is_held)[self._relation]
        is_suspect = self._relation & self.series.of_features(suspects)
        broken = self.series.features_with(verdict.is_broken & ~is_suspect)
        guilt = self.relations.fit(columns, broken | suspects).guilt
        is_guilty = guilt > _SURE
        if not broken.any():
            is_guilty |= guilt == guilt[suspects].max()
        reading.value[is_suspect & self.series.of_features(~is_guilty)] = np.nan

    def _follow_the_calendar(self, window: Window) -> None:
        """A feature with one value in each window, or with its dates, may step with the month."""
        series, inputs = self.series, window.tallies.distributions[0, self.series.layout.inputs]
        if window.is_at_turn_of_month:
            is_held = series.of_features(series.features_with(self.forecaster.is_held))
            self.forecaster.forget(self._is_of_values & ~self.state["has_varied"] & ~is_held)
        else:
            first_days = (window.day.astype(unit) for unit in ("M8[M]", "M8[Y]"))
            dates = np.array([1 + (window.day - first).astype(int) for first in first_days])[
                :, None
            ]
            is_date = (inputs.low == np.arcsinh(dates)) & (inputs.high < np.arcsinh(dates + 7))
            varies = (inputs.low < inputs.high) & ~is_date.any(axis=0)
            self.state["has_varied"] |= series.of_features(varies)

    def _watched(self, window: Window) -> Array:
        series, state, is_held = self.series, self.forecaster.state, self.forecaster.is_held
        is_stepwise = self._is_of_values & ~self.state["has_varied"]
        # Until a whole season has passed, a step in these may be the season's own.
        is_early = state["errors"][0] + 1 < np.where(
            is_stepwise, max(self.periods[-1], _WEEKS), self.periods[-1]
        )
        excused = is_early & (self._is_counted | is_stepwise) & ~is_held
        if (window.year_before[:, None] == self.closed_days).any():
            excused |= self._is_counted & ~is_held
        if window.progress < 1:
            excused |= series["segment"] & ~is_held
        usual = self._usual_rows()
        usual[1:] *= np.minimum(window.rows[0] / np.maximum(usual[0] - usual[1:], 1), 1)
        excused |= series.is_absence & ~(usual > _MISSED)[series.segment] & ~is_held
        excused |= series["rows"] & (series.segment > 0)  # only a segment's absence counts
        return np.asarray(~excused & (not window.is_normal))

    def _usual_rows(self) -> Array:
        """By segment, in the windows in which it has any."""
        return np.asarray(np.exp(self.forecaster.state["level"][0, self.series["rows"]]) - FEW_ROWS)

    def _part(self, window: Window, reading: Reading, verdict: Verdict) -> float:
        """The share of its usual rows that the window has, if they may be no fair sample."""
        expected = verdict.expected[ROWS]
        vanished = self.series["segment"] & verdict.is_broken & ~np.isnan(reading.value)
        usual = self._usual_rows()
        lost = (usual[self.series.segment[vanished]] / max(usual[0], 1)).sum()
        part = min(window.progress, 1 - lost if lost < 0.9 else 1)  # if all went, they were renamed
        is_odd = not window.is_complete or verdict.is_broken[ROWS] or _is_short(verdict)
        if is_odd and (usual_rows := np.exp(expected) - FEW_ROWS) > 1:
            part = min(part, window.rows[0] / usual_rows)
        if window.progress < 1 and reading.value[ROWS] < expected:
            # The rest of its rows may yet come, and at another pace than usual.
            reading.value[ROWS] = min(reading.value[ROWS] - 2 * np.log(window.progress), expected)
        return 1.0 if part >= _NEARLY_WHOLE and window.progress == 1 else max(float(part), 1e-6)

    def _note_causes(self, window: Window, verdict: Verdict) -> None:
        """What breaks in one window has one cause, unless its feature was broken already."""
        cause, players = self.state["cause"], self.series.player
        lasting = self.forecaster.is_held & verdict.is_broken
        of_features = lasting & ~self.series.is_of_table
        of_players = np.full(len(self.series.layout.players) + len(NO_FEATURES), window.start)
        np.minimum.at(of_players, players[of_features], cause[of_features])
        self.state["cause"] = np.where(lasting, cause, of_players[players])


def _is_short(verdict: Verdict) -> bool:
    return bool(verdict.error[ROWS] < -verdict.bound[ROWS])


def _shared(ours: list[str], theirs: list[str]) -> tuple[Array, Array]:
    places = pd.Index(theirs, dtype=object).get_indexer(pd.Index(ours, dtype=object))
    return np.flatnonzero(places >= 0), places[places >= 0]
