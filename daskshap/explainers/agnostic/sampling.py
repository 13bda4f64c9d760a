"""Unbiased values of any model: a surrogate's exact ones, and walks for what it leaves out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.agnostic.coalitions import Agnostic, stages
from daskshap.explainers.agnostic.exact import MOST_PLAYERS, Exact
from daskshap.explainers.agnostic.walks import Destinations, Walker, calls_of_a_walk, estimate
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.surrogates.fitting import Effort, Fit, fit, no_fit
from daskshap.explainers.surrogates.surrogate import Surrogate
from daskshap.explainers.surrogates.terms import Terms, weighted
from daskshap.models.importers import NO_EXACT_METHOD
from daskshap.models.rows import Rows

LEAST_TRIAL_ROWS = 8
_CALLS = 4096  # for one row, at most and by default
_CALLS_FOR_TOLERANCE = 2**18
_AIM = 0.06  # the default error, relative to the values
_LEAST_WALKS = 4  # an error needs two in each half
_USUAL_WALKS = 16  # at least, by default: fewer give rough standard errors
_TRIAL_ROWS = 128
_TRIAL_WALKS = 8
_TRIAL_CALLS = 2**19
_MISS = 4  # times the usual gap between the model and its surrogate


class Trial(NamedTuple):
    """Root mean squares over background rows that the surrogate did not learn from."""

    size: float  # of the values
    noise: Array  # (outputs, players), of one walk
    error: Array  # likewise, of the surrogate's values
    gap: Array  # (outputs,), between the model's output and the surrogate's


class Learnt(NamedTuple):
    fit: Fit
    trial: Trial | None  # a small background has no rows to spare


class Enumerated(Exact):
    """`sampling`, where every coalition against every background row costs less than walks."""

    sampled = True

    def explain_batch(self, rows: Rows) -> Explained:
        explained = super().explain_batch(rows)
        return replace(explained, stderr=np.zeros_like(explained.values))


def unless_enumerated(kind: type[Method], game: Game) -> Method:
    assert game.background is not None
    players = len(game.players)
    calls = (2**players - 2) * len(game.background) if players <= MOST_PLAYERS else np.inf
    return Enumerated(game) if calls <= (game.options.samples or _CALLS) else kind(game)


class Sampling(Agnostic):
    sampled = True
    effort = Effort(rows=2**17, rounds=300, least_gain=0.03)  # each tree slows each walk

    def __init__(self, game: Game) -> None:
        super().__init__(game, 0)
        options, order = game.options, self.background.order()
        # In an order of their own, so that the order in which they were read does not matter.
        self._pool, self._pool_raw = self.background[order], self.background_raw[:, order]
        self._terms = Terms(game, self._pool_raw)
        learnt = game.learnt or self._learn()
        self.game = replace(game, learnt=learnt)  # and so it travels to the workers
        self._use(learnt.fit)
        self.trial: Trial | None = learnt.trial

        calls = options.samples or (_CALLS_FOR_TOLERANCE if options.tolerance else _CALLS)
        self.most_walks = max(_LEAST_WALKS, calls // calls_of_a_walk(game))
        self.walks = self._usual_walks()
        self.calls_per_row = self.walks * calls_of_a_walk(game) + 1
        self.cost = 400.0 * self.calls_per_row + self.surrogate.trees.cost
        self.batch_rows = int(np.clip(2e9 / self.cost, 1, self.surrogate.trees.batch_rows))

    def explain_batch(self, rows: Rows) -> Explained:
        to, base, values, gap = self.guess(rows)
        stderr = np.empty_like(values)
        missed = self.missed(gap)
        for chosen, walks in ((~missed, self.walks), (missed, self.most_walks)):
            rest, stderr[:, chosen] = self.walked(to[chosen], gap[:, chosen], walks)
            values[:, chosen] += rest
        return Explained(values.swapaxes(1, 2), base, to.output, stderr.swapaxes(1, 2))

    def guess(self, rows: Rows) -> tuple[Destinations, Array, Array, Array]:
        """With the base, the surrogate's (outputs, rows, players), and what their sum lacks."""
        game, raw = self.game, self.game.model.predict(rows)
        output = game.chosen(game.scaled(raw, rows.target, rows.offset))
        base = game.chosen(game.background_means(self.background_raw, rows))
        to = Destinations(
            rows, output, self.surrogate.positions(rows), self._terms.weights(rows, raw)
        )
        values = weighted(self.surrogate.values(to.positions), to.weights)
        return to, base, values, output - base - values.sum(axis=2)

    def missed(self, gap: Array) -> Array:
        """The rows on which the surrogate is far off, as it is on those unlike the background."""
        if self.trial is None:
            return np.zeros(gap.shape[1], bool)
        usual = self.trial.gap + 1e-6 * self.trial.size
        return np.asarray((np.abs(gap) > _MISS * usual[:, None]).any(axis=0))

    def walked(self, to: Destinations, gap: Array, walks: int) -> tuple[Array, Array]:
        """What the surrogate's values lack, and its standard errors. A tolerance sets the walks."""
        tolerance = self.game.options.tolerance
        counts = stages(_USUAL_WALKS, self.most_walks, tolerance) if tolerance else [walks]
        return self._walked(to, gap, counts)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"samples": self.most_walks * calls_of_a_walk(self.game)}

    def shortcuts(self) -> list[str]:
        fewer = self.calls_per_row // 4
        is_network = self.game.method_reason == NO_EXACT_METHOD.why
        return [
            "explainer.method = 'surrogate' calls the model once a row",
            f"explainer.samples = {fewer} takes a quarter of the time, for twice the error",
            *(["explainer.method = 'deep' approximates a network's values"] if is_network else []),
        ]

    def _walked(self, to: Destinations, gap: Array, counts: list[int]) -> tuple[Array, Array]:
        values, stderr = np.empty((2, *gap.shape, self.players))
        row_bytes = 32 * self.outputs * self.players * counts[-1]
        for some in slices(len(to), self.game.budget // 2 // row_bytes):
            unsure = np.arange(some.start, some.stop)
            gains = np.empty((self.outputs, len(unsure), 0, self.players))
            for count in counts:
                more = self._walker.gains(to[unsure], gains.shape[2], count)
                gains = np.concatenate([gains, more], axis=2)
                values[:, unsure], stderr[:, unsure] = estimate(gains, gap[:, unsure])
                again = stderr[:, unsure].max(axis=(0, 2)) > (self.game.options.tolerance or np.inf)
                unsure, gains = unsure[again], gains[:, again]
                if not len(unsure):
                    break
        return values, stderr

    def _usual_walks(self) -> int:
        """They are set ahead: to stop once a row's own walks look good enough would bias it."""
        options, trial = self.game.options, self.trial
        if trial is None or (options.samples and not options.tolerance):
            return self.most_walks
        if options.tolerance:
            needed = (trial.noise.max() / options.tolerance) ** 2
        else:
            needed = np.mean(trial.noise**2) / max(_AIM * trial.size, 1e-150) ** 2
        return int(min(max(needed, _USUAL_WALKS), self.most_walks))

    def _use(self, fitted: Fit) -> None:
        self.surrogate = Surrogate(self.game, self._pool, fitted)
        self._walker = Walker(self.game, self._pool, self._pool_raw, self.surrogate, self.call_rows)

    def _learn(self) -> Learnt:
        affordable = _TRIAL_CALLS // (_TRIAL_WALKS * calls_of_a_walk(self.game))
        count = int(np.clip(affordable, LEAST_TRIAL_ROWS, _TRIAL_ROWS))
        candidates = np.flatnonzero(self._pool.weights)
        spared = min(count, len(candidates) // 5)
        spared = spared if spared >= LEAST_TRIAL_ROWS else 0
        features = self._features_in_use(self._trial_rows(np.resize(candidates, count)))
        fitted = fit(self.game, self._pool[candidates[spared:]], features, self._ask, self.effort)
        self._use(fitted)
        return Learnt(
            fitted, self._tried(self._trial_rows(candidates[:spared])) if spared else None
        )

    def _ask(self, rows: Rows) -> Array:
        return self._terms.of(self.game.model.predict(rows))

    def _trial_rows(self, chosen: Array) -> Rows:
        rows, options = self._pool.rows[chosen], self.game.options
        if options.scale == "loss":
            rows = replace(rows, target=self._terms.plausible_labels(self._pool_raw[:, chosen]))
        return replace(rows, offset=np.zeros(len(rows))) if options.offset else rows

    def _features_in_use(self, rows: Rows) -> Array:
        """The surrogate leaves the others alone, so that their values are zero, and not noise."""
        self._use(no_fit(len(self._terms.of(self._pool_raw[:, :1]))))
        sizes = np.abs(self._walker.gains(self.guess(rows)[0], 0, 2)).max(axis=(0, 1, 2))
        return np.flatnonzero(sizes[self.game.players.of_feature] > 1e-9 * sizes.max())

    def _tried(self, rows: Rows) -> Trial:
        to, _, values, gap = self.guess(rows)
        rest, stderr = self._walked(to, gap, [_TRIAL_WALKS])
        variance = np.mean(stderr**2, axis=1)
        return Trial(
            size=np.sqrt(max(np.mean((values + rest) ** 2) - variance.mean(), 0)),
            noise=np.sqrt(variance * _TRIAL_WALKS),
            error=np.sqrt(np.maximum(np.mean(rest**2, axis=1) - variance, 0)),
            gap=np.sqrt(np.mean(gap**2, axis=1)),
        )
