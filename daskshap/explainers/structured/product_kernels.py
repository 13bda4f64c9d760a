"""QuadraSHAP for kernel machines: one product game per support vector."""

from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.method import every_pair
from daskshap.explainers.structured.base import Structured
from daskshap.kernels import product, quadrature
from daskshap.models.forms import ProductKernel

DEFAULT_TOLERANCE = 1e-10
_CELLS = 2**16  # factors worked out at once; they stay in the L2 cache


class QuadraShap(Structured[ProductKernel]):
    def prepare(self) -> None:
        form, game = self.form, self.game
        options = game.options
        self.total = float(np.abs(form.weights).sum(axis=1).max())
        tolerance = options.tolerance or DEFAULT_TOLERANCE
        relative = tolerance / max(self.total, tolerance)
        self.rules = product.rules(self.players, relative, options.nodes)
        self.exact = not options.nodes or options.nodes >= quadrature.exact_nodes(self.players)
        self.slack = tolerance + 1e-15 * (self.players + 100) * self.total
        self.base = form.intercept + form.weights.sum(axis=1)
        self.cost = 4.0 * form.support.size * (len(game.background) if game.background else 1)
        # Whole vectors of games: the last support vector is repeated, with no weight.
        spare = -len(form.support) % product.LANES
        support = np.pad(form.support, ((0, spare), (0, 0)), mode="edge")
        weights = np.pad(form.weights, ((0, 0), (0, spare)))
        self.blocks = [
            (np.ascontiguousarray(support[games].T), np.ascontiguousarray(weights[:, games]))
            for games in slices(len(support), product.LANES)
        ]
        self.at_once = max(1, _CELLS // (len(self.player_of) * product.LANES))

    def magnitude(self, design: Array) -> float:
        return self.total + float(np.abs(self.form.intercept).max())

    def predict(self, design: Array) -> Array:
        from scipy.spatial.distance import cdist

        form = self.form
        metric = "sqeuclidean" if form.power == 2 else "cityblock"
        stretch = form.gamma ** (1 / form.power)
        centre = form.support.mean(axis=0)
        support = (form.support - centre) * stretch
        output = np.empty((len(form.weights), design.shape[1]))
        for rows in slices(design.shape[1], 16 * _CELLS // len(support)):
            distances = cdist(support, (design[:, rows].T - centre) * stretch, metric)
            output[:, rows] = form.weights @ np.exp(-distances) + form.intercept[:, None]
        return output

    def values(self, design: Array, reference: Any) -> Array:
        values = np.zeros((design.shape[1], len(self.base), self.players))
        for support, weights in self.blocks:
            for absent, shares in self._absent(reference, support, 16 * self.at_once):
                for rows in slices(len(values), self.at_once):
                    present = self._factors(design[:, rows], support)
                    nodes = product.add_values(
                        present, absent, shares, weights, self.rules, values[rows]
                    )
                    self.nodes = max(self.nodes, nodes)
        return values.transpose(1, 2, 0)

    def pair_index(self) -> Array:
        return every_pair(self.players)

    def pair_values(self, design: Array, reference: Any) -> Array:
        first, second = self.pair_index()
        pairs = np.zeros((len(self.base), len(first), design.shape[1]))
        for games in slices(len(self.form.support), _CELLS // len(self.player_of)):
            support, weights = self.form.support[games].T, self.form.weights[:, games]
            for [absent], [share] in self._absent(reference, support, 1):
                for row in range(design.shape[1]):
                    [present] = self._factors(design[:, row, None], support)
                    matrix = product.interactions(present, absent, weights * share, self.rules)
                    pairs[..., row] += matrix[:, first, second]
        return pairs

    def _absent(self, reference: Any, support: Array, at_once: int) -> Any:
        background, weights = reference
        if background is None:
            yield np.ones((1, self.players, support.shape[1])), np.ones(1)
            return
        for rows in slices(len(weights), at_once):
            yield self._factors(background[:, rows], support), weights[rows]

    def _factors(self, design: Array, support: Array) -> Array:
        """(rows, players, games), from (columns, games) support vectors."""
        logs = np.subtract(design.T[:, :, None], support, order="C")
        logs = np.square(logs, out=logs) if self.form.power == 2 else np.abs(logs, out=logs)
        logs *= -self.form.gamma[:, None]
        logs = self.by_player(logs)
        np.maximum(logs, np.log(product.SMALLEST_FACTOR), out=logs)
        return np.asarray(np.exp(logs, out=logs))
