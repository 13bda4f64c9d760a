"""Mean marginal gains over random orders of the players, each order also walked backwards."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.agnostic.coalitions import Agnostic, budgeted, stages
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.kernels import hashing
from daskshap.models.rows import Rows


class Permutation(Agnostic):
    sampled = True

    def __init__(self, game: Game) -> None:
        per_order = 2 * max(len(game.players) - 1, 1)
        orders = budgeted(game, 2 * per_order) // per_order  # an error needs two
        self.samples = orders * per_order
        super().__init__(game, self.samples)
        self.stages = stages(12, orders, game.options.tolerance)

    def explain_batch(self, rows: Rows) -> Explained:
        options = self.game.options
        base, output = self.ends(rows)
        hashes = rows.hashes(options.seed)
        values, stderr = np.empty((2, self.outputs, len(rows), self.players))
        unsure, gains = np.arange(len(rows)), np.empty((self.outputs, len(rows), 0, self.players))
        for count in self.stages:
            drawn = gains.shape[2]
            rank = hashing.orders(hashes[unsure], self.players, count - drawn, drawn)
            more = self._gains(rows[unsure], rank, base[:, unsure], output[:, unsure])
            gains = np.concatenate([gains, more], axis=2)
            values[:, unsure] = gains.mean(axis=2)
            stderr[:, unsure] = gains.std(axis=2, ddof=1) / np.sqrt(count)
            again = stderr[:, unsure].max(axis=(0, 2)) > (options.tolerance or np.inf)
            unsure, gains = unsure[again], gains[:, again]
            if not len(unsure):
                break
        return Explained(values.swapaxes(1, 2), base, output, stderr.swapaxes(1, 2))

    def _gains(self, rows: Rows, rank: Array, base: Array, output: Array) -> Array:
        """(outputs, rows, orders, players): each player's mean gain in an order and its reverse."""
        present = rank[:, :, None, :] < np.arange(1, self.players)[:, None]
        both = np.stack([present, ~present], axis=1).reshape(len(rows), -1, self.players)
        worths = self.worths(rows, both).reshape(self.outputs, len(rows), 2, *present.shape[1:3])
        total = (output - base)[..., None, None]
        ends = np.broadcast_to(total, (*worths.shape[:2], rank.shape[1], 1))
        walk = np.concatenate([-ends, worths[:, :, 0] - worths[:, :, 1], ends], axis=3)
        return np.take_along_axis(np.diff(walk, axis=3) / 2, rank[None], axis=3)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"samples": self.samples}
