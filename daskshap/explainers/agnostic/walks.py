"""Walks from background rows to a row, one player at a time, and the values that they estimate.

What a step changes, in the mean over all starts and orders, is its player's Shapley value. Each
order is also walked backwards, and the two together are exact for interactions of two players.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.background import Background
from daskshap.explainers.game import Game
from daskshap.explainers.surrogates.surrogate import Surrogate
from daskshap.explainers.surrogates.terms import weighted
from daskshap.kernels import hashing
from daskshap.kernels.mixing import walk
from daskshap.models.rows import Rows, concatenate


@dataclass(frozen=True)
class Destinations:
    """The rows that walks lead to."""

    rows: Rows
    output: Array  # (outputs, rows), on the game's scale
    positions: Array  # for the surrogate
    weights: Array | None  # of its terms

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Array) -> Destinations:
        weights = None if self.weights is None else self.weights[:, chosen]
        positions = self.positions[:, chosen]
        return Destinations(self.rows[chosen], self.output[:, chosen], positions, weights)


class Walker:
    """It walks the model less its surrogate, whose steps vary far less than the model's own."""

    def __init__(
        self, game: Game, background: Background, raw: Array, surrogate: Surrogate, call_rows: int
    ) -> None:
        self._game, self._background, self._raw = game, background, raw
        self._surrogate = surrogate
        self._edges = np.cumsum(background.weights)
        self._walks_per_call = max(1, call_rows // calls_of_a_walk(game))
        self._steps_per_call = call_rows // 2  # on a wide table, even one walk is too large

    def gains(self, to: Destinations, first: int, last: int) -> Array:
        """(outputs, rows, walks, players), for each row's walks with those numbers."""
        players, hashes = len(self._game.players), to.rows.hashes(self._game.options.seed)
        gains = np.empty((*to.output.shape, last - first, players))
        for some in slices(len(to), self._walks_per_call // (last - first)):
            for walks in slices(last - first, self._walks_per_call):
                count, number = walks.stop - walks.start, first + walks.start
                starts = self._starts(hashes[some], count, number)
                rank = hashing.orders(hashes[some], players, count, number)
                gains[:, some, walks] = self._gains(to[some], starts, rank)
        return gains

    def _starts(self, hashes: Array, count: int, first: int) -> Array:
        """(rows, walks): background rows, drawn by their weights."""
        draws = (hashing.stream(~hashes, count, first) >> np.uint64(11)) * 2.0**-53
        return np.asarray(self._edges.searchsorted(draws * self._edges[-1], "right"))

    def _gains(self, to: Destinations, starts: Array, rank: Array) -> Array:
        surrogate = self._surrogate
        start_positions = surrogate.background.take(starts.ravel(), axis=1)
        between = self._between(to, starts, start_positions, rank.reshape(starts.size, -1))
        start = self._rest(to, self._raw[:, starts], surrogate.background_trees[:, starts])
        end = to.output - weighted(surrogate.trees.predict(to.positions), to.weights)
        total = (end[..., None] - start)[..., None]
        leads = np.concatenate([-total, between[..., 0, :] - between[..., 1, :], total], axis=3)
        gains = np.take_along_axis(np.diff(leads, axis=3) / 2, rank[None], axis=3)

        # A curve's step is the same wherever it comes in a walk.
        at_starts = surrogate.effects(start_positions).reshape(-1, *rank.shape)
        of_curves = surrogate.effects(to.positions)[:, :, None] - at_starts
        return np.asarray(gains - weighted(of_curves, to.weights))

    def _between(self, to: Destinations, starts: Array, positions: Array, orders: Array) -> Array:
        """`_rest` at each step, as (outputs, rows, walks, 2, steps)."""
        game, surrogate = self._game, self._surrogate
        both = concatenate([to.rows, self._background.rows[starts.ravel()]])
        own, theirs = both.columns[:, : len(to)].copy(), both.columns[:, len(to) :].copy()
        between = np.empty((*to.output.shape, starts.shape[1], 2, len(game.players) - 1))
        for steps in slices(between.shape[-1], self._steps_per_call):
            ends = steps.start, steps.stop
            mixed = walk(own, theirs, orders, game.players.of_feature, *ends)
            raw = game.model.predict(replace(both, columns=mixed, target=None, offset=None))
            mixed = walk(to.positions.copy(), positions, orders, surrogate.player_of, *ends)
            rest = self._rest(to, raw, surrogate.trees.predict(mixed))
            between[..., steps] = rest.reshape(*between.shape[:-1], -1)
        return between

    def _rest(self, to: Destinations, raw: Array, of_trees: Array) -> Array:
        """(outputs, rows, n): the model's output less the trees', for n mixed rows of each row."""
        game, rows = self._game, to.rows
        target = None if rows.target is None else rows.target[:, None]
        offset = None if rows.offset is None else rows.offset[:, None]
        scaled = game.chosen(game.scaled(raw.reshape(len(raw), len(to), -1), target, offset))
        control = weighted(of_trees.reshape(len(of_trees), len(to), -1), to.weights)
        return np.asarray(scaled - control)


def calls_of_a_walk(game: Game) -> int:
    return 2 * (len(game.players) - 1)


def estimate(gains: Array, total: Array) -> tuple[Array, Array]:
    """Values that add up to each (output, row)'s total, and their standard errors.

    A walk's steps add up to its own start's total. Its gap to the whole background's goes to the
    players whose steps vary most. That is judged on the other half of the walks, or it would bias.
    """
    halves = gains[:, :, 0::2], gains[:, :, 1::2]
    gains = gains.copy()
    for first, other in enumerate(reversed(halves)):
        own = gains[:, :, first::2]
        shares = other.var(axis=2, keepdims=True)
        steady = np.abs(other[:, :, :1]) + 1e-300  # for when nothing varies
        shares = np.where(shares.any(axis=3, keepdims=True), shares, steady)
        gaps = total[..., None, None] - own.sum(axis=3, keepdims=True)
        own += gaps * (shares / shares.sum(axis=3, keepdims=True))
    return gains.mean(axis=2), gains.std(axis=2, ddof=1) / np.sqrt(gains.shape[2])
