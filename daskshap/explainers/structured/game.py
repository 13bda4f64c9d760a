"""A form's Shapley game, on design arrays of (columns, rows)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.method import Question, every_pair

Shape = TypeVar("Shape")


class Game(ABC, Generic[Shape]):
    """Values are linear in the background's weights, which may have any sign and sum."""

    takes_missing = False
    exact = True
    slack = 0.0
    nodes = 0  # the most quadrature nodes used so far
    own_base: Array  # of the game without a background, where there is one
    cost: float  # nanoseconds per row against one reference

    def __init__(self, form: Shape, question: Question) -> None:
        self.form, self.question = form, question
        source = question.model.source
        self.player_of = question.players.of_feature[slice(None) if source is None else source]
        self.players = len(question.players)

    @abstractmethod
    def predict(self, design: Array) -> Array:
        """(outputs, rows)"""

    @abstractmethod
    def magnitude(self, design: Array) -> float:
        """The size of the terms that a prediction adds up."""

    def reference(self, background: Array | None, weights: Array) -> Any:
        """Whatever `values` and `pairs` need to know of a background, prepared once."""
        return background, weights

    @abstractmethod
    def values(self, design: Array, reference: Any) -> Array:
        """(outputs, players, rows)"""

    def values_and_output(self, design: Array, reference: Any) -> tuple[Array, Array]:
        return self.values(design, reference), self.predict(design)

    def pair_index(self) -> Array:
        return every_pair(self.players)

    def pairs(self, design: Array, reference: Any) -> Array:
        """(outputs, pairs, rows)"""
        raise NotImplementedError

    def by_player(self, terms: Array) -> Array:
        """Sum (..., columns, n) terms to (..., players, n)."""
        if np.array_equal(self.player_of, np.arange(self.players)):
            return terms
        order = np.argsort(self.player_of, kind="stable")
        playing, starts = np.unique(self.player_of[order], return_index=True)
        sums = np.zeros((*terms.shape[:-2], self.players, terms.shape[-1]))
        sums[..., playing, :] = np.add.reduceat(terms[..., order, :], starts, axis=-2)
        return sums
