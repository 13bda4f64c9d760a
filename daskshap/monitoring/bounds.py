"""How far a statistic may lie from its forecast, in an ordinary window."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.readings import Reading
from daskshap.monitoring.series import Series, State

RECENT = 14  # windows, which make the slower level and the usual σ
TAILS = 1.3  # a whole window's moves reach this many times as far as normal ones
SURPRISE = 1.6  # the next large error may be this many times the largest so far
DOUBT = 6  # noise that is learnt from only this many errors counts double
PRIOR = 4  # the first bound, in σ; it falls as 1 / windows
LUMP = 2  # in σ: the most that a series takes over from the noise of its feature's others
SEGMENT = 1.3  # times the bound of all rows; a fault in a segment is looked for in many places


class Allowance(NamedTuple):
    """The parts of a bound that do not depend on the window's rows."""

    sigmas: Array
    swing: Array  # the square of how far a whole window may move
    prior: Array
    floor: Array

    def bound(self, sampling: Array) -> Array:
        squared = self.sigmas**2 * sampling + self.swing + self.prior**2
        return np.asarray(np.maximum(np.sqrt(squared), self.floor))


class Bounds:
    def __init__(self, series: Series, settings: DriftSection) -> None:
        self.series, self._false_alarms = series, settings.false_alarm_rate
        self._caution = np.where(series.segment > 0, SEGMENT, 1)
        self._floor = series.floor * settings.min_effect * self._caution + 1e-9

    def allowance(self, state: State, weights: Array, now: Reading, expected: Array) -> Allowance:
        series, sigmas = self.series, self._sigmas(now)
        spread = np.fmax(now.spread, state["spread"])
        usual_spread = np.where(series.is_share, np.abs(np.sin(2 * expected)) / 2, state["spread"])
        prior = PRIOR * np.where(series["rows"], 1, usual_spread) / np.maximum(state["windows"], 1)
        swing = self._swing(state, weights, sigmas, spread)
        return Allowance(sigmas, swing, prior, self._floors(expected, spread))

    def _sigmas(self, reading: Reading) -> Array:
        """The false alarms are shared among the series that show anything.

        Some are few, and their worst faults are not far out, so they have a share of their own.
        """
        series, shows = self.series, np.abs(reading.value) > 0
        is_few = (
            series["relation"] | series["segment"] | (series.is_of_outcomes & (series.segment == 0))
        )
        tests = [max(shows.sum(), 20), max(shows[is_few].sum(), 10), 3]
        shared, of_few, of_rows = -ndtri(self._false_alarms / 2 / np.array(tests))
        return np.where(series["rows"], of_rows, np.where(is_few, of_few, shared * self._caution))

    def _swing(self, state: State, weights: Array, sigmas: Array, spread: Array) -> Array:
        series = self.series
        worst = state["worst"] * ~series.is_absence  # which has one size, and no tail
        swings = np.maximum((TAILS * sigmas) ** 2 * state["noise"], SURPRISE**2 * worst)
        swings *= 1 + DOUBT / np.maximum(state["errors"], 1)
        swings = np.maximum(swings, swings[0] * np.exp2(-state["errors"]))  # a season is unproven
        swing = (weights * swings).sum(axis=0) * series.tails
        # Rows that come in lumps, as those of one storm do, move all statistics of their feature.
        lumps = series.largest_of_feature(np.fmax(swing / (state["spread"] ** 2 + 1e-9), 0)) / 2
        youth = np.minimum(RECENT / np.maximum(state["windows"], 1), 1) ** 2
        share = np.where(series["nulls"], youth**2, series.is_of_values)
        return np.asarray(np.fmax(swing, np.minimum(lumps, LUMP**2) * share * spread**2))

    def _floors(self, expected: Array, spread: Array) -> Array:
        """A narrow feature can break by less, and a relation only by losing half its strength."""
        series, floor = self.series, self._floor
        floor = np.where(series["scale"], np.fmin(floor, 3 * spread + floor / 20), floor)
        floor = np.where(series["label_mean"], floor * spread + 1e-9 * np.abs(expected), floor)
        halved = np.arctanh(np.tanh(expected) / 2) - expected
        return np.where(series["relation"], np.fmax(floor, halved), floor)
