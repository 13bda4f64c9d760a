"""Linear models: a feature's value is its weight times its distance from the background's mean."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.structured.base import Structured
from daskshap.models.forms import Linear


class LinearShap(Structured[Linear]):
    def prepare(self) -> None:
        self.cost = 1000.0

    def magnitude(self, design: Array) -> float:
        terms = np.abs(self.form.weights) @ np.abs(design)
        return float(terms.max() + np.abs(self.form.intercept).max())

    def predict(self, design: Array) -> Array:
        return np.asarray(self.form.weights @ design + self.form.intercept[:, None])

    def reference_for(self, background: Array | None, weights: Array) -> Any:
        assert background is not None
        self.slack = max(self.slack, 1e-13 * self.magnitude(background))
        return background @ weights, weights.sum()

    def values(self, design: Array, reference: Any) -> Array:
        mean, total = reference
        moves = total * design - mean[:, None]
        return np.array([self.by_player(own[:, None] * moves) for own in self.form.weights])

    def pair_index(self) -> Array:
        return np.empty((2, 0), np.int64)

    def pair_values(self, design: Array, reference: Any) -> Array:
        return np.empty((len(self.form.weights), 0, design.shape[1]))
