"""Shapley values by their definition, from every coalition."""

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.agnostic.coalitions import Agnostic
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import every_pair
from daskshap.kernels import enumeration
from daskshap.models.rows import Rows

MOST_PLAYERS = 20


class Exact(Agnostic):
    def __init__(self, game: Game) -> None:
        if len(game.players) > MOST_PLAYERS:
            raise InputError(
                f"exact tries every coalition, so it takes at most {MOST_PLAYERS} players, not "
                f"{len(game.players)}. Use sampling, or join columns into groups."
            )
        super().__init__(game, 2 ** len(game.players) - 2)

    def explain_batch(self, rows: Rows) -> Explained:
        worths = self._every_worth(rows)
        values = enumeration.values(worths, self.players).swapaxes(0, 1)
        return Explained(values, worths[..., 0].copy(), worths[..., -1].copy())

    def pair_index(self) -> Array:
        return every_pair(self.players)

    def pairs(self, rows: Rows) -> Array:
        return enumeration.pairs(self._every_worth(rows), self.players).swapaxes(0, 1)

    def _every_worth(self, rows: Rows) -> Array:
        present = enumeration.every_coalition(self.players)[1:-1]
        base, output = self.ends(rows)
        between = self.worths(rows, np.broadcast_to(present, (len(rows), *present.shape)))
        return np.concatenate([base[..., None], between, output[..., None]], axis=2)
