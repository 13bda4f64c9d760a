"""The model of every series: level + season + noise, of variance τ² + σ² / rows.

σ² / rows is what sampling does, and is close to normal. τ² is what moves a whole window, as weather
does, and has heavy tails. A value beyond the bound that these give is a break. The level then stays
where it was, and the series is *held* until its values come back to it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.readings import Reading, angle
from daskshap.monitoring.series import Series

GAIN = 0.5  # of the level: within a third of the least variance for steady and wandering series
RECENT = 14  # windows, which make the slower level and the usual σ
SEASONS = 6  # that make the season
MEMORY = 120  # windows, over which the noise is learnt and a large error fades
TAILS = 1.3  # a whole window's moves reach this many times as far as normal ones
SURPRISE = 1.6  # the next large error may be this many times the largest so far
DOUBT = 6  # noise that is learnt from only this many errors counts double
PRIOR = 4  # the first bound, in σ; it falls as 1 / windows
LUMP = 2  # in σ: the most that a series takes over from the noise of its feature's others
BLIP = 2  # windows: a break that ends so soon was perhaps the tail of the noise
SHUFFLED = 0.15  # of a relation's swing, if no correlation at all is left
SEGMENT = 1.3  # times the bound of all rows; a fault in a segment is looked for in many places

State = dict[str, Array]  # each has the series as its last axis


class Verdict(NamedTuple):
    expected: Array
    error: Array
    bound: Array
    is_broken: Array

    @property
    def score(self) -> Array:
        """From 1 on, a break."""
        ratio = np.fmax(np.abs(self.error / self.bound), 0)
        return np.where(self.is_broken, np.maximum(ratio, 1), np.minimum(ratio, 0.999))


class Forecaster:
    """It runs one model for each period, and mixes them by how little each has erred."""

    def __init__(self, series: Series, periods: list[int], settings: DriftSection) -> None:
        self.series, self._false_alarms = series, settings.false_alarm_rate
        self._firsts = np.cumsum([0, *periods[:-1]])
        self._is_seasonal = np.array(periods)[:, None] > 1
        self._caution = np.where(series.segment > 0, SEGMENT, 1)
        self._floor = series.floor * settings.min_effect * self._caution + 1e-9
        models, phases = len(periods), sum(periods)
        self._unknown = {
            "level": np.full(models, np.nan),
            "noise": np.zeros(models),  # τ², which chance may leave below 0
            "worst": np.zeros(models),  # the square of the largest error that sampling leaves
            "loss": np.zeros(models),  # the mean square error, that of breaks included
            "errors": np.zeros(models),  # how many were learnt from
            "season": np.zeros(phases),
            "visits": np.zeros(phases),
            "windows": np.array(0.0),  # since the level began
            "lag": np.array(0.0),  # from the level to the slower one
            "spread": np.array(np.nan),  # σ
            "sampling": np.array(np.nan),  # σ² / rows, in a usual window
            "stray": np.array(np.nan),  # how far from the level a held series is
            "jump": np.array(np.nan),  # and how far it was in its first windows
            "age": np.array(0.0),  # windows for which it has been held
        }
        self.state = {x: own[..., None].repeat(len(series), -1) for x, own in self._unknown.items()}

    @property
    def is_held(self) -> Array:
        return np.asarray(self.state["age"] > 0)

    def forget(self, chosen: Array) -> None:
        for name, unknown in self._unknown.items():
            self.state[name][..., chosen] = unknown[..., None]

    def anchor(self, reading: Reading, chosen: Array, worth: int) -> None:
        """Begin the level at rows of another time, which are trusted like so many windows."""
        self.state["level"][:, chosen] = reading.value[chosen]
        self.state["spread"][chosen] = reading.spread[chosen]
        self.state["windows"][chosen] = worth

    def restart(self, chosen: Array) -> None:
        """Take the level from the next window. The season and the noise stay."""
        for name in ("level", "lag", "age", "windows"):
            self.state[name][..., chosen] = self._unknown[name][..., None]

    def judge(self, reading: Reading, phases: Array, watched: Array, part: float = 1) -> Verdict:
        """`part` is the share of its usual rows that the window has, if they are no fair sample."""
        state, series, is_held = self.state, self.series, self.is_held
        weights = self._weights(phases)
        expected = (weights * self._forecasts(phases)).sum(axis=0)
        spread = np.fmax(reading.spread, state["spread"])
        sampling, sigmas = _sampling(spread, reading.rows), self._sigmas(reading)
        swing = self._swing(weights, sigmas, reading)
        usual_spread = np.where(series.is_share, np.abs(np.sin(2 * expected)) / 2, state["spread"])
        prior = PRIOR * np.where(series["rows"], 1, usual_spread) / np.maximum(state["windows"], 1)
        floor = self._floors(expected, spread)
        bound = np.maximum(np.sqrt(sigmas**2 * sampling + swing + prior**2), floor)

        # Anything between the two levels is expected, so that a passing rise may end at once.
        miss, lag = reading.value - expected, state["lag"]
        miss -= np.minimum(np.maximum(miss, np.minimum(lag, 0)), np.maximum(lag, 0))
        error = miss if part == 1 else self._beyond(expected + miss, expected, part)
        error = np.where(series.only_rises, np.maximum(error, 0), error)
        is_broken = np.abs(error) > bound
        if is_held.any():
            # A series is back if it is nearer to its old level than to its new one, and either at
            # the old one or has undone its jump; or if the two levels have met.
            stray = state["stray"]
            is_nearer = (np.abs(miss) < np.abs(miss - stray)) & (stray**2 > 9 * sampling)
            is_undone = np.abs(miss - stray + state["jump"]) < bound
            is_near = (np.abs(miss) < bound) | is_undone | (series.only_rises & (miss < 0))
            usual_bound = np.maximum(np.sqrt(sigmas**2 * state["sampling"] + swing), floor)
            have_met = np.maximum(np.abs(stray), np.abs(miss)) < usual_bound / 2
            is_broken = np.where(is_held, ~((is_nearer & is_near) | have_met), is_broken)
        return Verdict(expected, np.where(is_held, miss, error), bound, is_broken & watched)

    def learn(self, reading: Reading, phases: Array, verdict: Verdict, is_fair: Array) -> None:
        """Only from the series for which the window is a fair sample."""
        state, was_held = self.state, self.is_held
        is_seen = ~np.isnan(reading.value) & is_fair
        self._learn_unheld(reading, phases, verdict, is_seen & ~was_held)
        miss, stray = reading.value - verdict.expected, state["stray"]
        if (mended := was_held & ~verdict.is_broken & is_seen).any():
            state["level"][:, mended] += (miss * (1 - GAIN ** state["age"]))[mended]
            is_blip = mended & (state["age"] <= BLIP)
            blips = np.where(is_blip, np.fmin(np.abs(stray), verdict.bound), 0)
            state["worst"] = np.fmax(state["worst"], blips**2)
        followed = np.where(is_seen, stray + GAIN * (miss - stray), stray)
        state["stray"] = np.where(was_held, followed, miss)
        state["jump"] = np.where(state["age"] < BLIP, state["stray"], state["jump"])
        state["age"] = np.where(verdict.is_broken, state["age"] + 1, 0)

    def _learn_unheld(self, now: Reading, phases: Array, verdict: Verdict, chosen: Array) -> None:
        state, slots = self.state, self._firsts + phases
        is_first = chosen & np.isnan(state["level"][0])
        state["level"] = np.where(is_first, now.value - state["season"][slots], state["level"])
        errors = np.where(chosen, now.value - self._forecasts(phases), 0)
        visits = state["visits"][slots]
        is_new_phase = chosen & self._is_seasonal & (visits == 0)
        # A table may begin broken, as with a column that its first day lacks.
        is_start_up = self.series.only_rises & (state["windows"] < 3) & (errors < -verdict.bound)
        state["level"] += errors * (is_start_up & ~is_new_phase)
        season_step = errors * is_new_phase

        # An error counts for no more than the bound, and a break does not widen the next bounds.
        telling = chosen & ~is_first & ~is_new_phase & ~is_start_up
        errors = np.where(telling, np.fmin(np.fmax(errors, -verdict.bound), verdict.bound), 0)
        rate = telling / np.minimum(state["errors"] + 1, MEMORY)
        state["loss"] += rate * (errors**2 - state["loss"])
        ordinary = chosen & ~verdict.is_broken
        sampling = np.fmax(_sampling(np.fmax(now.spread, state["spread"]), now.rows), 1e-12)
        telling, errors = telling & ordinary, errors * ordinary
        state["errors"] += telling
        state["noise"] += rate * ordinary * (errors**2 - sampling - state["noise"])
        faded = state["worst"] * (1 - telling / MEMORY)
        state["worst"] = np.maximum(faded, errors**2 - 4 * sampling)  # less two standard errors

        state["windows"] += ordinary
        newest = ordinary / np.maximum(np.minimum(state["windows"], RECENT), 1)
        precision = np.fmin(state["sampling"] / sampling, 1)  # a small window counts for less
        step = np.maximum(GAIN * precision, 1 / np.maximum(state["windows"], 1)) * errors
        state["level"] += step
        state["lag"] = (state["lag"] - (self._weights(phases) * step).sum(axis=0)) * (1 - newest)
        season_step += self._is_seasonal * precision * errors / np.minimum(visits + 1, SEASONS)
        state["season"][slots] += season_step
        state["visits"][slots] += chosen
        for name, value in (("spread", now.spread), ("sampling", sampling)):
            usual = np.where(np.isnan(state[name]), value, state[name])
            state[name] = np.where(ordinary, usual + newest * (value - usual), state[name])

    def _forecasts(self, phases: Array) -> Array:
        return np.asarray(self.state["level"] + self.state["season"][self._firsts + phases])

    def _weights(self, phases: Array) -> Array:
        """A model that errs a fifth less than another has six times its weight."""
        state = self.state
        variance = np.fmax(state["loss"], state["sampling"]) + 1e-12
        variance *= 1 + 2 / np.maximum(state["errors"], 0.1)
        is_ready = ~self._is_seasonal | (state["visits"][self._firsts + phases] > 0)
        weights = is_ready * np.square(np.square(variance[0] / variance))
        return np.asarray(weights / weights.sum(axis=0))

    def _sigmas(self, reading: Reading) -> Array:
        """The false alarms are shared among the series that show anything.

        Some are few, and their worst faults are not far out, so they have a share of their own.
        """
        series, shows = self.series, np.abs(reading.value) > 0
        is_few = series["relation"] | series["segment"]
        tests = [max(shows.sum(), 20), max(shows[is_few].sum(), 10), 3]
        shared, of_few, of_rows = -ndtri(self._false_alarms / 2 / np.array(tests))
        return np.where(series["rows"], of_rows, np.where(is_few, of_few, shared * self._caution))

    def _swing(self, weights: Array, sigmas: Array, reading: Reading) -> Array:
        """The square of how far a whole window may move."""
        state, series = self.state, self.series
        swings = np.maximum((TAILS * sigmas) ** 2 * state["noise"], SURPRISE**2 * state["worst"])
        swings *= 1 + DOUBT / np.maximum(state["errors"], 1)
        swings = np.maximum(swings, swings[0] * np.exp2(-state["errors"]))  # a season is unproven
        swing = (weights * swings).sum(axis=0) * series.tails
        # Chance seldom puts a correlation just where a shuffle does.
        is_shuffled = series["relation"] & ((reading.value - 1) ** 2 * reading.rows < 9)
        swing = np.where(is_shuffled, SHUFFLED * swing, swing)
        spread = np.fmax(reading.spread, state["spread"])
        # Rows that come in lumps, as those of one storm do, move all statistics of their feature.
        lumps = series.largest_of_feature(np.fmax(swing / (state["spread"] ** 2 + 1e-9), 0)) / 2
        youth = np.minimum(RECENT / np.maximum(state["windows"], 1), 1) ** 2
        lumps = np.minimum(lumps, LUMP**2) * np.where(
            series["nulls"], youth**2, series.is_of_values
        )
        return np.asarray(np.fmax(swing, lumps * spread**2))

    def _floors(self, expected: Array, spread: Array) -> Array:
        """A narrow feature can break by less, and a relation only by losing half its strength."""
        series, floor = self.series, self._floor
        floor = np.where(series["scale"], np.fmin(floor, 3 * spread + floor / 20), floor)
        return np.where(series["relation"], np.fmax(floor, (1 - expected) / 2), floor)

    def _beyond(self, value: Array, expected: Array, part: float) -> Array:
        """How far a value lies outside what any such part of a usual window could show."""
        share, slack = np.sin(expected) ** 2, self.state["spread"] * np.sqrt(1 / part - 1)
        low = np.where(self.series.is_share, angle(1 - (1 - share) / part), expected - slack)
        high = np.where(self.series.is_share, angle(share / part), expected + slack)
        nearest = np.where(self.series.is_of_table, expected, value.clip(low, high))
        return np.asarray(value - nearest)


def _sampling(spread: Array, rows: Array) -> Array:
    """The variance that sampling gives to an error. The forecast's own adds a third."""
    return np.asarray(4 / 3 * spread**2 / np.maximum(rows, 1))
