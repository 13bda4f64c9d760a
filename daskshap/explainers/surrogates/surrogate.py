"""A fitted surrogate's exact values, against the whole background."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from daskshap.arrays import Array, slices
from daskshap.explainers.background import Background
from daskshap.explainers.game import Game
from daskshap.explainers.structured.trees import TreeShap
from daskshap.explainers.surrogates.fitting import Fit
from daskshap.models.rows import Rows
from daskshap.models.schema import Schema


class Surrogate:
    """It works on the positions of `Knots`, and gives each of its `Terms` on the first axis."""

    def __init__(self, game: Game, background: Background, fit: Fit) -> None:
        self.curves = fit.curves
        self.player_of = game.players.of_feature[fit.curves.knots.features]
        self.background = self.positions(background.rows)
        schema = Schema.of(None, len(self.player_of))
        own = Game(
            replace(game.model, schema=schema, form=fit.trees, design=Rows.known, source=None),
            replace(game.players, of_feature=self.player_of),
            list(range(len(fit.trees.intercept))),
            replace(background, rows=Rows(schema, self.background)),
            game.options.model_copy(update={"precision": "float64"}),
        )
        self.trees = TreeShap(own)
        self.background_trees = self.trees.predict(self.background)
        features = np.arange(len(self.player_of))
        self._members = sparse.csr_array(
            (np.ones(len(features)), (self.player_of, features)), (len(game.players), len(features))
        )
        self._mean_effects: Any = sum(
            background.weights[some] @ self.effects(self.background[:, some])
            for some in slices(len(background), self.trees.batch_rows)
        )

    def positions(self, rows: Rows) -> Array:
        return self.curves.knots.positions(rows)

    def effects(self, positions: Array) -> Array:
        """(terms, rows, players), of the curves alone."""
        return np.array([(self._members @ term).T for term in self.curves.effects(positions)])

    def values(self, positions: Array) -> Array:
        """(terms, rows, players)"""
        of_trees = self.trees.values(positions, self.trees.reference).swapaxes(1, 2)
        return np.asarray(of_trees + self.effects(positions) - self._mean_effects[:, None])
