"""Play a form's game on bound rows, on any scale, and check it against the library."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, RunError
from daskshap.explainers.method import Explained, Method, Question
from daskshap.explainers.structured import rescaling
from daskshap.explainers.structured.game import Game
from daskshap.explainers.structured.linear import LinearGame
from daskshap.explainers.structured.networks import NetworkGame
from daskshap.explainers.structured.product_kernels import ProductGame
from daskshap.explainers.structured.trees import TreeGame
from daskshap.models import forms
from daskshap.models.rows import Rows

_GAMES: dict[type, Any] = {
    forms.Trees: TreeGame,
    forms.ProductKernel: ProductGame,
    forms.Linear: LinearGame,
    forms.Network: NetworkGame,
}


def _game(question: Question, outputs: list[int]) -> Game[Any]:
    form = question.model.form
    assert form is not None
    return _GAMES[type(form)](form.select(outputs), question)


class Structured(Method):
    """Values of the raw output."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self.game = _game(question, question.outputs)
        self.cost = self.game.cost
        self._prepare()
        self.exact = self.game.exact
        self.slack += self.game.slack
        columns = max(len(self.game.player_of), len(question.players) * len(question.outputs))
        self.batch_rows = int(np.clip(min(2**22 // columns, 4e9 / self.cost), 1, Method.batch_rows))

    def _prepare(self) -> None:
        background = self.question.background
        if background is None:
            self.reference = self.game.reference(None, np.ones(1))
            self.base = self.game.own_base
        else:
            design = self._design(background.rows)
            self.reference = self.game.reference(design, background.weights)
            self.base = self.game.predict(design) @ background.weights

    def explain(self, rows: Rows) -> Explained:
        design = self._design(rows)
        values, output = self.game.values_and_output(design, self.reference)
        return Explained(
            values, np.broadcast_to(self.base[:, None], output.shape), output, nodes=self.game.nodes
        )

    def pair_index(self) -> Array:
        return (
            super().pair_index() if isinstance(self.game, NetworkGame) else self.game.pair_index()
        )

    def pairs(self, rows: Rows) -> Array:
        return self.game.pairs(self._design(rows), self.reference)

    def check(self, rows: Rows) -> float:
        model, design = self.question.model, self._design(rows)
        ours, theirs = self.game.predict(design), model.predict(rows)[self.question.outputs]
        worst = np.unravel_index(np.abs(ours - theirs).argmax(), ours.shape)
        difference = float(abs(ours[worst] - theirs[worst]))
        if not difference <= max(16 * model.epsilon, 1e-8) * self.game.magnitude(design):
            raise RunError(
                f"daskshap reads this {model.kind} model as predicting {ours[worst]:.9g} for a row "
                f"where {model.library} predicts {theirs[worst]:.9g}, so the values would be off. "
                "Please report this; method = 'kernelshap' explains the library's own predictions."
            )
        return difference

    def facts(self) -> dict[str, Any]:
        form = self.game.form
        by_cover = isinstance(form, forms.Trees) and self.question.background is None
        return {"cover": form.cover} if by_cover else {}

    def _design(self, rows: Rows) -> Array:
        model = self.question.model
        design = model.design(rows)
        if not self.game.takes_missing and not np.isfinite(design).all():
            column = int(np.isfinite(design).all(axis=1).argmin())
            name = rows.schema.names[column if model.source is None else model.source[column]]
            raise InputError(
                f"column {name!r} has missing, unseen or infinite values, which this "
                f"{model.kind} cannot predict with. Fill them as in training."
            )
        return design


class Rescaled(Structured):
    """Values of the response or the loss."""

    def _prepare(self) -> None:
        question, background = self.question, self.question.background
        assert background is not None
        design = self._design(background.rows)
        self.margins = self.game.predict(design)
        labels = (0.0, 1.0) if question.options.scale == "loss" else (0.0,)
        curves: list[rescaling.Curve] = [partial(self._curve, np.array(label)) for label in labels]
        self.games = (
            [self.game]
            if len(question.outputs) == 1
            else [_game(question, [each]) for each in question.outputs]
        )
        self.anchors = [
            [
                (anchor, game.reference(design[:, weights != 0], weights[weights != 0]))
                for anchor, weights in rescaling.anchors(curves, margins, background.weights)
            ]
            for game, margins in zip(self.games, self.margins, strict=True)
        ]
        self.cost *= max(map(len, self.anchors))
        spread = max(float(np.abs(curve(self.margins)).max()) for curve in curves)
        self.slack = 1e-8 * spread

    def explain(self, rows: Rows) -> Explained:
        raw, values = self._mixed(rows, "values")
        nodes = max(game.nodes for game in self.games)
        return Explained(values, self._base(rows), self._curve(rows.target, raw), nodes=nodes)

    def pairs(self, rows: Rows) -> Array:
        return self._mixed(rows, "pairs")[1]

    def facts(self) -> dict[str, Any]:
        return {
            "scale_rule": "Each background row's raw values are multiplied by the slope of the "
            "scale between that row's output and this row's, then averaged. They add up exactly."
        }

    def _curve(self, target: Array | None, raw: Array) -> Array:
        return self.question.scaled(raw[None], target)[0]

    def _mixed(self, rows: Rows, what: str) -> tuple[Array, Array]:
        design = self._design(rows)
        raw, curve = self.game.predict(design), partial(self._curve, rows.target)
        width = self.game.players if what == "values" else self.pair_index().shape[1]
        mixed = np.zeros((len(raw), width, len(rows)))
        for output, (game, anchors) in enumerate(zip(self.games, self.anchors, strict=True)):
            places = slice(None) if what == "values" else self._places(game)
            for anchor, reference in anchors:
                slope = rescaling.chord(curve, raw[output], anchor)
                mixed[output, places] += getattr(game, what)(design, reference)[0] * slope
        return raw, mixed

    def _places(self, game: Game[Any]) -> Array:
        """Where one output's pairs stand among those of all outputs."""
        every, own = (each.pair_index().T @ [game.players, 1] for each in (self.game, game))
        return np.asarray(every.searchsorted(own))

    def _base(self, rows: Rows) -> Array:
        """The mean over the background. For a loss it depends on the row's label."""
        assert self.question.background is not None
        weights, link = self.question.background.weights, self.question.model.link
        if self.question.options.scale == "response":
            return np.repeat(
                (self._curve(None, self.margins) @ weights)[:, None], len(rows), axis=1
            )
        assert rows.target is not None and link.response is not None
        if link.classifies:  # log loss is linear in the label
            at_zero, at_one = (
                self._curve(np.array(label), self.margins) @ weights for label in (0, 1)
            )
            return np.asarray(at_zero[:, None] + (at_one - at_zero)[:, None] * rows.target)
        predicted = link.response(self.margins[0])
        mean = predicted @ weights
        return np.asarray((rows.target - mean) ** 2 + (predicted - mean) ** 2 @ weights)[None]
