"""What a surrogate learns, so that one fit serves rows with any label or offset.

A loss is a sum of *terms* that depend on the prediction alone, with weights that depend on the
label alone. Without a label or an offset, the terms are simply the outputs.
"""

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.game import Game
from daskshap.explainers.structured.anchors import chord
from daskshap.models.rows import Rows


class Terms:
    def __init__(self, game: Game, background_raw: Array) -> None:
        self._game, self._link = game, game.model.link
        self._centre = background_raw.mean(axis=1, keepdims=True)
        self._is_shifted = bool(game.options.offset) and not game.is_raw
        self._classes = np.arange(max(len(background_raw), 2))

    def of(self, raw: Array) -> Array:
        """(terms, rows)"""
        game = self._game
        if self._is_shifted:
            return raw
        if game.options.scale != "loss":
            return game.scaled(raw, None, None)[game.outputs]
        if self._link.classifies:
            return np.concatenate([self._link.loss(raw, label) for label in self._classes[:, None]])
        distance = self._from_centre(self._response(raw))
        return np.concatenate([distance**2, distance])

    def weights(self, rows: Rows, raw: Array) -> Array | None:
        """(terms, rows), where the terms make up one output."""
        game = self._game
        if self._is_shifted:  # no such sum exists, and the margin's slope stands in
            return chord(lambda x: game.scaled(x, rows.target, rows.offset), raw, self._centre)
        if game.options.scale != "loss":
            return None
        assert rows.target is not None
        if self._link.classifies:  # a label between two classes is a share of each
            return np.maximum(1 - np.abs(rows.target - self._classes[:, None]), 0)
        return np.vstack([np.ones(len(rows)), -2 * self._from_centre(rows.target)])

    def plausible_labels(self, raw: Array) -> Array:
        """For trials on the background, which has none: what the model says of the next row."""
        response = np.roll(self._response(raw), 1, axis=1)
        if len(response) > 1:
            return np.asarray(response.argmax(axis=0), float)
        return np.asarray(response[0].round() if self._link.classifies else response[0])

    def _from_centre(self, predicted: Array) -> Array:
        return np.asarray(predicted - self._response(self._centre))

    def _response(self, raw: Array) -> Array:
        assert self._link.response is not None
        return self._link.response(raw)


def weighted(terms: Array, weights: Array | None) -> Array:
    """From (terms, rows, ...) to (outputs, rows, ...)."""
    return terms if weights is None else np.einsum("tr...,tr->r...", terms, weights)[None]
