"""KernelSHAP: one design for all rows, with the players relabelled at random for each.

One design keeps the fit a single matrix product. The relabelling, drawn from the seed and the
row's content, keeps one row's error from repeating in the next.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.agnostic.coalitions import Agnostic, budgeted, stages
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.kernels import hashing, regression
from daskshap.models.rows import Rows


class KernelShap(Agnostic):
    sampled = True

    def __init__(self, game: Game) -> None:
        players, options = len(game.players), game.options
        every = 2**players - 2
        pairs = min(budgeted(game, min(2 * players + 8, every)), every) // 2
        super().__init__(game, 2 * pairs)
        self.design = regression.draw(players, pairs, options.seed)
        sizes = stages(max(4 * players, 32), pairs, options.tolerance)
        self.fits = [regression.Fit(self.design[:size]) for size in sizes]

    def explain_batch(self, rows: Rows) -> Explained:
        options = self.game.options
        base, output = self.ends(rows)
        role = hashing.orders(rows.hashes(options.seed), self.players, 1)[:, 0]
        values, stderr = np.empty((2, self.outputs, len(rows), self.players))
        unsure, halves = np.arange(len(rows)), np.empty((self.outputs, len(rows), 0))
        for fit in self.fits:
            present = self.design[halves.shape[2] : fit.pairs][:, role[unsure]].swapaxes(0, 1)
            worths = self.worths(rows[unsure], np.hstack([present, ~present]))
            inside, outside = np.split(worths, 2, axis=2)
            halves = np.concatenate([halves, (inside - outside) / 2], axis=2)
            values[:, unsure], stderr[:, unsure] = fit(halves, (output - base)[:, unsure])
            again = stderr[:, unsure].max(axis=(0, 2)) > (options.tolerance or np.inf)
            unsure, halves = unsure[again], halves[:, again]
            if not len(unsure):
                break
        values, stderr = (np.take_along_axis(each, role[None], axis=2) for each in (values, stderr))
        if options.max_features and options.max_features < self.players:
            values, stderr = _largest(values, stderr, options.max_features)
        return Explained(values.swapaxes(1, 2), base, output, stderr.swapaxes(1, 2))

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"samples": 2 * len(self.design)}


def _largest(values: Array, stderr: Array, count: int) -> tuple[Array, Array]:
    """Refit on the largest values alone: under the Shapley kernel they share the rest equally."""
    kept = np.argsort(-np.abs(values), axis=2).argsort(axis=2) < count
    dropped = np.where(kept, 0, values).sum(axis=2, keepdims=True)
    variance = np.where(kept, 0, stderr**2).sum(axis=2, keepdims=True)
    widened = np.sqrt(stderr**2 + variance / count**2)
    return np.where(kept, values + dropped / count, 0), np.where(kept, widened, 0)
