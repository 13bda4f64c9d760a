"""Values of the response or the loss, from a structured method's raw ones. See `anchors`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.structured.anchors import Curve, anchors, chord
from daskshap.explainers.structured.base import Structured
from daskshap.models.rows import Rows


class Rescaled(Method):
    def __init__(self, game: Game, kind: type[Structured[Any]]) -> None:
        super().__init__(game)
        assert game.background is not None
        self.weights = game.background.weights
        self.raw = kind(game)
        self.of_outputs = [self.raw]
        if len(game.outputs) > 1:
            self.of_outputs = [kind(replace(game, outputs=[each])) for each in game.outputs]
        design = self.raw.design(game.background.rows)
        self.margins = self.raw.predict(design)
        labels = (0.0, 1.0) if game.options.scale == "loss" else (0.0,)
        curves: list[Curve] = [partial(self._curve, np.array(label), None) for label in labels]
        shifted = game.options.offset is not None
        self.relative = 1e-8 if shifted else self.relative
        self.anchors = [
            [
                (anchor, method.reference_for(design[:, weights != 0], weights[weights != 0]))
                for anchor, weights in anchors(curves, margins, self.weights, shifted)
            ]
            for method, margins in zip(self.of_outputs, self.margins, strict=True)
        ]
        self.cost = self.raw.cost * max(map(len, self.anchors))
        self.batch_rows = self.raw.rows_that_fit(self.cost)
        self.exact = self.raw.exact
        spread = max(float(np.abs(curve(self.margins)).max()) for curve in curves)
        self.slack = 1e-8 * spread + self.raw.slack

    def __reduce__(self) -> tuple[Any, ...]:
        return Rescaled, (self.game, type(self.raw))

    def explain_batch(self, rows: Rows) -> Explained:
        raw, values = self._mixed(rows, pairs=False)
        nodes = max(method.nodes for method in self.of_outputs)
        output = self._curve(rows.target, rows.offset, raw)
        return Explained(values, self._base(rows), output, nodes=nodes)

    def pair_index(self) -> Array:
        return self.raw.pair_index()

    def pairs(self, rows: Rows) -> Array:
        return self._mixed(rows, pairs=True)[1]

    def library_rounding(self, rows: Rows, raw: Array) -> float:
        return self.raw.library_rounding(rows, raw)

    def facts(self) -> dict[str, Any]:
        return {
            "scale_rule": "Each background row's raw values are multiplied by the slope of the "
            "scale between that row's output and this row's, then averaged. They add up exactly."
        }

    def _curve(self, target: Array | None, offset: Array | None, raw: Array) -> Array:
        return self.game.scaled(raw[None], target, offset)[0]

    def _mixed(self, rows: Rows, pairs: bool) -> tuple[Array, Array]:
        """The raw outputs, and the sum over the anchors of raw values times slopes."""
        design = self.raw.design(rows)
        raw = self.raw.predict(design)
        curve = partial(self._curve, rows.target, rows.offset)
        width = self.pair_index().shape[1] if pairs else self.players
        mixed = np.zeros((len(raw), width, len(rows)))
        for output, method in enumerate(self.of_outputs):
            places = self._pair_places(method) if pairs else slice(None)
            compute = method.pair_values if pairs else method.values
            for anchor, reference in self.anchors[output]:
                slope = chord(curve, raw[output], anchor)
                mixed[output, places] += compute(design, reference)[0] * slope
        return raw, mixed

    def _pair_places(self, method: Method) -> Array:
        """Where one output's pairs stand among those of all outputs."""
        every, own = (each.pair_index().T @ [self.players, 1] for each in (self.raw, method))
        return np.asarray(every.searchsorted(own))

    def _base(self, rows: Rows) -> Array:
        """The mean over the background. It depends on a row's label and offset, if it has any."""
        link = self.game.model.link
        if rows.offset is not None:
            return self.game.background_means(self.margins, rows)
        if self.game.options.scale == "response":
            means = self._curve(None, None, self.margins) @ self.weights
            return np.repeat(means[:, None], len(rows), axis=1)
        assert rows.target is not None and link.response is not None
        if link.classifies:  # log loss is linear in the label
            at_zero = self._curve(np.array(0), None, self.margins) @ self.weights
            at_one = self._curve(np.array(1), None, self.margins) @ self.weights
            return np.asarray(at_zero[:, None] + (at_one - at_zero)[:, None] * rows.target)
        predicted = link.response(self.margins[0])
        mean = predicted @ self.weights
        return np.asarray((rows.target - mean) ** 2 + (predicted - mean) ** 2 @ self.weights)[None]
