"""Deep SHAP's rescale rule: each activation becomes its chord between a row and a background row.

The values add up exactly, but they only approximate Shapley values.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.structured.anchors import chord
from daskshap.explainers.structured.base import Structured
from daskshap.models.forms import Network


class DeepShap(Structured[Network]):
    def prepare(self) -> None:
        form, game = self.form, self.game
        assert game.background is not None
        self.cost = len(game.background) * (200.0 + sum(layer.size for layer in form.weights))
        self.slack = 1e-9 * float(np.abs(form.weights[-1]).sum())

    def magnitude(self, design: Array) -> float:
        sizes = np.abs(design.T)
        for weights, bias in zip(self.form.weights, self.form.biases, strict=True):
            sizes = np.maximum(sizes, 1) @ np.abs(weights) + np.abs(bias)
        return float(sizes.max())

    def predict(self, design: Array) -> Array:
        return self.form.layers(design.T)[-1].T

    def values(self, design: Array, reference: Any) -> Array:
        form, (background, shares) = self.form, reference
        theirs = form.layers(background.T)[:-1]
        values = np.empty((len(form.biases[-1]), len(design), design.shape[1]))
        widest = max(max(layer.shape) for layer in form.weights)
        for rows in slices(design.shape[1], 2**18 // (len(shares) * widest)):
            own = form.layers(design[:, rows].T)[:-1]
            slopes = [
                chord(form.activation, a[:, None], b, 1e-10)
                for a, b in zip(own, theirs, strict=True)
            ]
            moves = design[:, rows].T[:, None] - background.T
            for output, multipliers in enumerate(form.weights[-1].T):
                for slope, weights in zip(slopes[::-1], form.weights[-2::-1], strict=True):
                    multipliers = (multipliers * slope) @ weights.T
                values[output, :, rows] = (shares @ (multipliers * moves)).T
        return self.by_player(values)
