"""The model of every series: level + season + noise, of variance τ² + σ² / rows.

σ² / rows is what sampling does, and is close to normal. τ² is what moves a whole window, as weather
does, and has heavy tails. A value beyond the bound that these give is a break. The level then stays
where it was, and the series is *held* until its values come back to it.

- One model runs without a season and one for each period, and they are mixed by their errors.
- A slower level follows too, and anything between the two is expected, as at the end of a sale.
- A part of a window, with a share f of its rows, may differ from the whole by σ √(1/f − 1).
"""

from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring.bounds import RECENT, TAILS, Allowance, Bounds
from daskshap.monitoring.readings import Reading, angle
from daskshap.monitoring.series import Series

GAIN = 0.5  # of the level: within a third of the least variance for steady and wandering series
SEASONS = 6  # that make the season
MEMORY = 120  # windows, over which the noise is learnt and a large error fades
BLIP = 2  # windows: a break that ends so soon was perhaps the tail of the noise
RUN = 3  # windows that are also judged together, so that a small step breaks if it lasts
RUN_SWING = 0.6  # at least, of one window's, since weather averages out less than sampling does
SHUFFLED = 0.15  # of a relation's swing, if no correlation at all is left

_UNDONE = (
    "level",
    "lag",
    "noise",
    "worst",
    "wandering",
)  # what a run's first windows must not have taught


class Verdict(NamedTuple):
    expected: Array
    error: Array
    bound: Array
    is_broken: Array
    is_step: Array  # whether it has broken only as a run
    swing: Array
    excess: Array  # of the run's squared error, over what sampling gives

    @property
    def score(self) -> Array:
        """From 1 on, a break."""
        ratio = np.fmax(np.abs(self.error / self.bound), 0)
        return np.where(self.is_broken, np.maximum(ratio, 1), np.minimum(ratio, 0.999))


class Forecaster:
    """It runs one model for each period, and mixes them by how little each has erred."""

    def __init__(self, series: Series, periods: list[int], settings: DriftSection) -> None:
        self.series, self._bounds = series, Bounds(series, settings)
        self._firsts = np.cumsum([0, *periods[:-1]])
        self._is_seasonal = np.array(periods)[:, None] > 1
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
            "wandering": np.array(0.0),  # τ² of runs, which is larger if steps tend to last
            "lag": np.array(0.0),  # from the level to the slower one
            "spread": np.array(np.nan),  # σ
            "sampling": np.array(np.nan),  # σ² / rows, in a usual window
            "stray": np.array(np.nan),  # how far from the level a held series is
            "jump": np.array(np.nan),  # and how far it was in its first windows
            "age": np.array(0.0),  # windows for which it has been held
        }
        of_run = {name: self._unknown[name] for name in (*_UNDONE, "sampling")}
        of_run |= {"value": np.full(models, np.nan), "swing": np.array(np.nan)}
        self._unknown |= {f"run {x}": np.stack([own] * (RUN - 1)) for x, own in of_run.items()}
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
        for name in ("level", "lag", "age", "windows", "run value"):
            self.state[name][..., chosen] = self._unknown[name][..., None]

    def judge(self, reading: Reading, phases: Array, watched: Array, part: float = 1) -> Verdict:
        """`part` is the share of its usual rows that the window has, if they are no fair sample."""
        state, series, is_held = self.state, self.series, self.is_held
        weights = self._weights(phases)
        expected = (weights * self._forecasts(phases)).sum(axis=0)
        allowed = self._bounds.allowance(state, weights, reading, expected)
        sampling = self._sampling(reading)
        bound = self._bound(allowed, reading.value[None], sampling[None], sampling)
        miss = _outside(reading.value - expected, state["lag"])
        error = miss if part == 1 else self._beyond(expected + miss, expected, part)
        error = np.where(series.only_rises, np.maximum(error, 0), error)
        is_broken = np.abs(error) > bound
        if is_held.any():
            usual_bound = allowed._replace(prior=np.array(0)).bound(state["sampling"])
            is_back = self._is_back(miss, sampling, bound, usual_bound)
            is_broken = np.where(is_held, ~is_back, is_broken)
            error = np.where(is_held, miss, error)

        run_error, run_bound, excess = self._run(reading, phases, weights, allowed)
        is_step = (np.where(series.only_rises, run_error, np.abs(run_error)) > run_bound) & watched
        is_step &= (run_error * error >= 0) & (state["windows"] >= RECENT) & (part == 1)
        is_step &= ~is_broken & ~is_held
        followed = (weights * (state["level"] - state["run level"][0])).sum(axis=0)
        return Verdict(
            expected=np.where(is_step, expected - followed, expected),
            error=np.where(is_step, run_error, error),
            bound=np.where(is_step, run_bound, bound),
            is_broken=is_broken & watched | is_step,
            is_step=is_step,
            swing=allowed.swing,
            excess=excess,
        )

    def _bound(self, allowed: Allowance, values: Array, samplings: Array, pooled: Array) -> Array:
        """Of some windows together. Chance seldom puts a correlation just where a shuffle does."""
        is_shuffled = self.series["relation"] & (values**2 < 7 * samplings).all(axis=0)
        swing = np.where(is_shuffled, SHUFFLED * allowed.swing, allowed.swing)
        return allowed._replace(swing=swing).bound(pooled)

    def _is_back(self, miss: Array, sampling: Array, bound: Array, usual_bound: Array) -> Array:
        """Nearer to its old level than to its new one, and either at it or with its jump undone.

        It is also back if the two levels have met.
        """
        stray = self.state["stray"]
        is_nearer = (np.abs(miss) < np.abs(miss - stray)) & (stray**2 > 9 * sampling)
        is_undone = np.abs(miss - stray + self.state["jump"]) < bound
        is_near = (np.abs(miss) < bound) | is_undone | (self.series.only_rises & (miss < 0))
        have_met = np.maximum(np.abs(stray), np.abs(miss)) < usual_bound / 2
        return np.asarray((is_nearer & is_near) | have_met)

    def _run(
        self, now: Reading, phases: Array, weights: Array, allowed: Allowance
    ) -> tuple[Array, Array, Array]:
        """The last few windows' mean error, its bound and its excess, by what was known before."""
        state = self.state
        values = np.r_[state["run value"], [now.value - self._seasons(phases)]]
        samplings = np.r_[state["run sampling"], [self._sampling(now)]]
        noise = np.maximum((weights * state["run noise"][0]).sum(axis=0), 1e-12)
        shares = 1 / (samplings + noise)
        shares /= shares.sum(axis=0)
        misses = (weights * (values - state["run level"][0])).sum(axis=1)
        error = _outside((shares * misses).sum(axis=0), state["run lag"][0])
        pooled, wandering = (shares**2 * samplings).sum(axis=0), state["run wandering"][0]
        swing = np.maximum(
            RUN_SWING * state["run swing"][0], (TAILS * allowed.sigmas) ** 2 * wandering
        )
        bound = self._bound(allowed._replace(swing=swing), values[:, 0], samplings, pooled)
        return error, bound, error**2 - pooled

    def learn(self, reading: Reading, phases: Array, verdict: Verdict, is_fair: Array) -> None:
        """Only from the series for which the window is a fair sample."""
        state, was_held = self.state, self.is_held
        is_seen = ~np.isnan(reading.value) & is_fair
        self._extend_runs(reading, phases, verdict, is_seen & ~was_held)
        self._learn_unheld(reading, phases, verdict, is_seen & ~was_held & ~verdict.is_step)
        miss, stray = reading.value - verdict.expected, state["stray"]
        if (mended := was_held & ~verdict.is_broken & is_seen).any():
            state["level"][:, mended] += (miss * (1 - GAIN ** state["age"]))[mended]
            is_blip = mended & (state["age"] <= BLIP)
            blips = np.where(is_blip, np.fmin(np.abs(stray), verdict.bound), 0)
            state["worst"] = np.fmax(state["worst"], blips**2)
        followed = np.where(is_seen, stray + GAIN * (miss - stray), stray)
        state["stray"] = np.where(was_held, followed, miss)
        state["jump"] = np.where(state["age"] < BLIP, state["stray"], state["jump"])
        state["age"] = verdict.is_broken * (state["age"] + np.where(verdict.is_step, RUN, 1))

    def _extend_runs(self, now: Reading, phases: Array, verdict: Verdict, chosen: Array) -> None:
        state = self.state
        for name in _UNDONE:
            state[name] = np.where(verdict.is_step, state[f"run {name}"][0], state[name])
        newest = {name: state[name] for name in _UNDONE} | {"swing": verdict.swing}
        newest |= {"value": now.value - self._seasons(phases), "sampling": self._sampling(now)}
        for name, value in newest.items():
            earlier = state[f"run {name}"]
            state[f"run {name}"] = np.where(chosen, np.r_[earlier[1:], [value]], earlier)
        state["run value"][..., verdict.is_broken] = np.nan
        change = np.where(chosen & ~verdict.is_broken, verdict.excess - state["wandering"], 0)
        state["wandering"] += np.nan_to_num(change) / state["errors"][0].clip(1, MEMORY)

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
        sampling = np.fmax(self._sampling(now), 1e-12)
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
        return np.asarray(self.state["level"] + self._seasons(phases))

    def _seasons(self, phases: Array) -> Array:
        return np.asarray(self.state["season"][self._firsts + phases])

    def _sampling(self, now: Reading) -> Array:
        """The variance that sampling gives to an error. The forecast's own adds a third."""
        spread = np.fmax(now.spread, self.state["spread"])
        return np.asarray(4 / 3 * spread**2 / np.maximum(now.rows, 1))

    def _weights(self, phases: Array) -> Array:
        """A model that errs a fifth less than another has six times its weight."""
        state = self.state
        variance = np.fmax(state["loss"], state["sampling"]) + 1e-12
        variance *= 1 + 2 / np.maximum(state["errors"], 0.1)
        is_ready = ~self._is_seasonal | (state["visits"][self._firsts + phases] > 0)
        weights = is_ready * np.square(np.square(variance[0] / variance))
        return np.asarray(weights / weights.sum(axis=0))

    def _beyond(self, value: Array, expected: Array, part: float) -> Array:
        """How far a value lies outside what any such part of a usual window could show."""
        share, slack = np.sin(expected) ** 2, self.state["spread"] * np.sqrt(1 / part - 1)
        low = np.where(self.series.is_share, angle(1 - (1 - share) / part), expected - slack)
        high = np.where(self.series.is_share, angle(share / part), expected + slack)
        nearest = np.where(self.series.is_of_table, expected, value.clip(low, high))
        return np.asarray(value - nearest)


def _outside(miss: Array, lag: Array) -> Array:
    """Anything between the two levels is expected, so that a passing rise may end at once."""
    return np.asarray(miss - miss.clip(np.minimum(lag, 0), np.maximum(lag, 0)))
