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

GAIN = 0.5  # of the level: within a third of the best error for steady and for wandering series
SEASON_MEMORY = 6  # seasons
MEMORY = 120  # windows, over which the noise is learnt and a large error fades
TAILS = 1.3  # a whole window's moves reach this many times as far as normal ones
SURPRISE = 1.6  # the next large error may be this many times the largest so far
PRIOR = 4  # the first bound, in the rows' standard deviations; it falls as 1 / windows
KIN = 0.5
LUMP = 2
ROWS = 0.6
REL = 0.3
SLOW = 14
POWER = 1
SEGMENTS = 1.3
TABLE_TESTS = 3
BLIP = 2
DOUBT = 6  # windows: noise that is learnt from this many counts double

State = dict[str, Array]  # each has the series as its last axis


class Verdict(NamedTuple):
    expected: Array
    error: Array
    bound: Array
    is_broken: Array

    @property
    def score(self) -> Array:
        """From 1 on, a break."""
        ratio = np.abs(np.nan_to_num(self.error / self.bound))
        return np.where(self.is_broken, np.maximum(ratio, 1), np.minimum(ratio, 0.999))


class Forecaster:
    """It runs one model for each period, and mixes them by how little each has erred."""

    def __init__(self, series: Series, periods: list[int], settings: DriftSection) -> None:
        self.series, self.settings = series, settings
        self._firsts = np.cumsum([0, *periods[:-1]])
        self._is_seasonal = np.array(periods)[:, None] > 1
        models, phases = len(periods), sum(periods)
        self.unknown = {
            "level": np.full(models, np.nan),
            "noise": np.zeros(models),  # τ², which chance may leave below 0
            "worst": np.zeros(models),  # the square of the largest error that sampling leaves
            "loss": np.zeros(models),  # the mean square error, with that of breaks
            "errors": np.zeros(models),  # how many were learnt from
            "season": np.zeros(phases),
            "visits": np.zeros(phases),
            "windows": np.array(0.0),  # since the level began
            "lag": np.array(0.0),  # from the level to the one of the longer past
            "spread": np.array(np.nan),  # σ
            "sampling": np.array(np.nan),  # σ² / rows, in a usual window
            "stray": np.array(np.nan),  # how far from the level a held series is
            "age": np.array(0.0),  # windows for which it has been held
        }
        self.state = {x: own[..., None].repeat(len(series), -1) for x, own in self.unknown.items()}

    @property
    def is_held(self) -> Array:
        return np.asarray(self.state["age"] > 0)

    def forget(self, chosen: Array) -> None:
        for name, unknown in self.unknown.items():
            self.state[name][..., chosen] = unknown[..., None]

    def anchor(self, reading: Reading, chosen: Array, worth: int) -> None:
        """Begin the level at rows of another time, which are trusted like so many windows."""
        self.state["level"][:, chosen] = reading.value[chosen]
        self.state["spread"][chosen] = reading.spread[chosen]
        self.state["windows"][chosen] = worth

    def restart(self, chosen: Array) -> None:
        """Take the level from the next window. The season and the noise stay."""
        self.state["level"][:, chosen] = np.nan
        self.state["lag"][chosen] = self.state["age"][chosen] = self.state["windows"][chosen] = 0

    def judge(self, reading: Reading, phases: Array, watched: Array, part: float = 1) -> Verdict:
        """`part` is the share of its usual rows that the window has, if those are no fair sample."""
        state, series = self.state, self.series
        weights = self._weights(phases)
        expected = (weights * self._forecasts(phases)).sum(axis=0)
        sampling, sigmas = self._sampling(reading), self._sigmas(reading)
        swing = (weights * self._swings(sigmas)).sum(axis=0)
        lumps = series.largest_of_kin(np.nan_to_num(swing / (state["spread"] ** 2 + 1e-9)))
        spread = np.nan_to_num(np.fmax(reading.spread, state["spread"]))
        swing = np.maximum(swing, np.minimum(KIN * lumps, LUMP**2) * spread**2)
        swing = swing * np.where(series["rows"], ROWS, np.where(series["relation"], REL, 1))
        bound = self._bound(sigmas**2 * sampling + swing, expected, spread)
        # The end of a passing rise, which the level has followed, is no break.
        miss, lag = reading.value - expected, state["lag"]
        miss -= miss.clip(np.minimum(lag, 0), np.maximum(lag, 0))
        error = np.where(series.is_of_table, miss, self._beyond(expected + miss, expected, part))
        error = np.where(series.only_rises, error.clip(0), error)

        # A series is back if it is nearer to the old level than to the new one, and no further than
        # it might have wandered since; or if the two levels have met.
        usual_bound = self._bound(sigmas**2 * state["sampling"] + swing, expected, spread)
        is_nearer = np.abs(miss) < np.abs(miss - state["stray"])
        can_tell = state["stray"] ** 2 > 9 * sampling
        reach = np.sqrt(bound**2 + state["age"] * swing)
        is_near = (np.abs(miss) < reach) | (series.only_rises & (miss < 0))
        have_met = np.fmax(np.abs(state["stray"]), np.abs(miss)) < usual_bound / 2
        is_back = (is_nearer & can_tell & is_near) | have_met
        is_broken = np.where(self.is_held, ~is_back, np.abs(error) > bound) & watched
        return Verdict(expected, np.where(self.is_held, miss, error), bound, is_broken)

    def learn(self, reading: Reading, phases: Array, verdict: Verdict, is_fair: Array) -> None:
        """Only from the series for which the window is a fair sample."""
        state, was_held = self.state, self.is_held
        is_seen = ~np.isnan(reading.value) & is_fair
        miss = reading.value - verdict.expected
        self._learn_ordinary(reading, phases, is_seen & ~was_held, verdict)

        mended = was_held & ~verdict.is_broken & is_seen
        state["level"][:, mended] += (miss * (1 - GAIN ** state["age"]))[mended]
        # A brief and slight break was likely the tail of the noise.
        is_blip = mended & (state["age"] <= BLIP)
        state["worst"] = np.fmax(state["worst"], np.where(is_blip, np.fmin(state["stray"] ** 2, verdict.bound**2), 0))
        followed = np.where(is_seen, state["stray"] + GAIN * (miss - state["stray"]), state["stray"])
        state["stray"] = np.where(was_held, followed, miss)
        state["age"] = np.where(verdict.is_broken, state["age"] + 1, 0)

    def _learn_ordinary(self, now: Reading, phases: Array, chosen: Array, verdict: Verdict) -> None:
        state, slots = self.state, self._firsts + phases
        is_first = chosen & np.isnan(state["level"][0])
        state["level"][:, is_first] = (now.value - state["season"][slots])[:, is_first]
        sampling, visits = self._sampling(now), state["visits"][slots]
        errors = np.where(chosen, now.value - self._forecasts(phases), 0)
        is_new_phase = chosen & self._is_seasonal & (visits == 0)
        state["season"][slots] += np.where(is_new_phase, errors, 0)
        state["visits"][slots] += chosen

        # An error counts for no more than the bound, so that one bad day does not blind the rest.
        is_start_up = self.series.only_rises & (state["windows"] < 3) & (errors < -verdict.bound)
        telling = chosen & ~is_first & ~is_new_phase & ~is_start_up
        state["level"] += np.where(is_start_up & ~is_new_phase, errors, 0)
        errors = np.where(telling, errors.clip(-verdict.bound, verdict.bound), 0)
        state["loss"] += telling * (errors**2 - state["loss"]) / (state["errors"] + 1).clip(1, MEMORY)
        telling &= ~verdict.is_broken
        state["errors"] += telling
        rate = telling / state["errors"].clip(1, MEMORY)
        state["noise"] += rate * np.nan_to_num(errors**2 - sampling - state["noise"])
        excess = telling * (errors**2 - 4 * sampling)
        state["worst"] = np.fmax(state["worst"] * (1 - telling / MEMORY), excess)

        ordinary = chosen & ~verdict.is_broken
        precision = np.fmin((state["sampling"] + 1e-12) / (sampling + 1e-12), 1)
        gain = ordinary * np.maximum(GAIN * precision, 1 / (state["windows"] + 1))
        state["level"] += gain * errors
        step = (self._weights(phases) * gain * errors).sum(axis=0)
        state["lag"] = (state["lag"] - step) * (1 - ordinary / (state["windows"] + 1).clip(1, SLOW))
        season_gain = ordinary * self._is_seasonal / (visits + 1).clip(1, SEASON_MEMORY)
        state["season"][slots] += season_gain * precision * errors
        state["windows"] += ordinary
        for name, value in (("spread", now.spread), ("sampling", sampling)):
            moved = state[name] + (value - state[name]) / state["windows"].clip(1, 2 * DOUBT)
            state[name] = np.where(ordinary, np.where(np.isnan(moved), value, moved), state[name])

    def _forecasts(self, phases: Array) -> Array:
        return np.asarray(self.state["level"] + self.state["season"][self._firsts + phases])

    def _weights(self, phases: Array) -> Array:
        state = self.state
        variance = np.fmax(state["loss"], state["sampling"]) + 1e-12
        variance = variance * (1 + DOUBT / 3 / state["errors"].clip(0.1))
        is_ready = ~self._is_seasonal | (state["visits"][self._firsts + phases] > 0)
        weights = is_ready * (variance[0] / variance) ** 4
        return np.asarray(weights / weights.sum(axis=0))

    def _sampling(self, reading: Reading) -> Array:
        """The variance that sampling gives to the window's error, its forecast's included."""
        spread = np.fmax(reading.spread, self.state["spread"])
        return np.asarray(4 / 3 * spread**2 / reading.rows.clip(1))

    def _sigmas(self, reading: Reading) -> Array:
        """The false alarms are shared among all series that have a value."""
        series = self.series
        tests = max(np.count_nonzero(np.nan_to_num(reading.value)), 20)
        features, table = -ndtri(self.settings.false_alarm_rate / 2 / np.array([tests, TABLE_TESTS]))
        return np.where(series["rows"], table, features * np.where(series.segment, SEGMENTS, 1))

    def _swings(self, sigmas: Array) -> Array:
        """The square of how far each model may err when the whole window moves."""
        state = self.state
        doubt = 1 + DOUBT / state["errors"].clip(1)
        swings = np.maximum((TAILS * sigmas) ** 2 * state["noise"], SURPRISE**2 * state["worst"])
        return np.asarray(doubt * swings)

    def _bound(self, square: Array, expected: Array, own: Array) -> Array:
        series, spread = self.series, self._row_spread(expected)
        prior = PRIOR * spread / self.state["windows"].clip(1) ** POWER
        floor = series.floor * self.settings.min_effect * np.where(series.segment, SEGMENTS, 1)
        floor = np.where(series["scale"], np.fmin(floor, 3 * own + floor / 20), floor)
        floor = np.where(series["relation"], np.fmax(floor, (1 - expected) / 2), floor)
        return np.asarray(np.maximum(np.sqrt(square + prior**2), floor).clip(1e-9))

    def _row_spread(self, expected: Array) -> Array:
        spread = np.where(self.series["rows"], 1, self.state["spread"])
        return np.where(self.series.is_share, np.abs(np.sin(2 * expected)) / 2, spread)

    def _beyond(self, value: Array, expected: Array, part: float) -> Array:
        """How far a value lies outside what any such part of a usual window could show."""
        if part == 1:
            return np.asarray(value - expected)
        share, slack = np.sin(expected) ** 2, self.state["spread"] * np.sqrt(1 / part - 1)
        low = np.where(self.series.is_share, angle(1 - (1 - share) / part), expected - slack)
        high = np.where(self.series.is_share, angle(share / part), expected + slack)
        return np.asarray(value - value.clip(low, high))
