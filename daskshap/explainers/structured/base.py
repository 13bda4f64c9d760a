"""What the methods that read a model's form share. They work on designs of (columns, rows)."""

from abc import abstractmethod
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.models.rows import Rows

Form = TypeVar("Form")


@dataclass(frozen=True)
class Blend:
    """Reweightings of one background, of which each row takes its own shares."""

    background: Array
    weights: Any  # sparse, with a line for each
    references: list[Any]
    kept: dict[Any, Any] = field(default_factory=dict)  # for the method's own use


class Structured(Method, Generic[Form]):
    """Raw values. They are linear in the background's weights, which may have any sign and sum."""

    takes_missing = False
    nodes = 0  # the most quadrature nodes used so far
    base: Array  # `prepare` sets that of the game without a background, where there is one
    form: Form

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        form: Any = game.model.form
        self.form = form.select(game.outputs)
        source = game.model.source
        self.player_of = game.players.of_feature[slice(None) if source is None else source]
        self.prepare()
        self.batch_rows = self.rows_that_fit(self.cost)
        if game.background is None:
            self.reference = self.reference_for(None, np.ones(1))
        else:
            design = self.design(game.background.rows)
            self.reference = self.reference_for(design, game.background.weights)
            self.base = self.predict(design) @ game.background.weights

    @abstractmethod
    def prepare(self) -> None:
        """Lay the form out for its kernel, and set `cost`."""

    @abstractmethod
    def predict(self, design: Array) -> Array:
        """(outputs, rows)"""

    @abstractmethod
    def magnitude(self, design: Array) -> float:
        """The size of the terms that a prediction adds up."""

    def reference_for(self, background: Array | None, weights: Array) -> Any:
        """Whatever `values` and `pair_values` need to know of a background, prepared once."""
        return background, weights

    @abstractmethod
    def values(self, design: Array, reference: Any) -> Array:
        """(outputs, players, rows)"""

    def values_and_output(self, design: Array, reference: Any) -> tuple[Array, Array]:
        return self.values(design, reference), self.predict(design)

    def pair_values(self, design: Array, reference: Any) -> Array:
        """(outputs, pairs, rows)"""
        raise NotImplementedError

    def blend_for(self, background: Array, weights: Any) -> Blend:
        lines = (slice(*ends) for ends in pairwise(weights.indptr))
        parts = ((background[:, weights.indices[x]], weights.data[x]) for x in lines)
        return Blend(background, weights, [self.reference_for(*part) for part in parts])

    def blended(self, design: Array, blend: Blend, shares: Array) -> Array:
        """`values`, for (rows, reweightings) shares."""
        pairs = zip(blend.references, shares.T, strict=True)
        return np.asarray(sum(self.values(design, each) * share for each, share in pairs))

    def blended_pairs(self, design: Array, blend: Blend, shares: Array) -> Array:
        pairs = zip(blend.references, shares.T, strict=True)
        return np.asarray(sum(self.pair_values(design, each) * share for each, share in pairs))

    def explain_batch(self, rows: Rows) -> Explained:
        values, output = self.values_and_output(self.design(rows), self.reference)
        base = np.broadcast_to(self.base[:, None], output.shape)
        if rows.offset is not None:
            base, output = base + rows.offset, output + rows.offset
        return Explained(values, base, output, nodes=self.nodes)

    def outputs_for(self, rows: Rows) -> Array:
        output = self.predict(self.design(rows))
        return output if rows.offset is None else output + rows.offset

    def pairs(self, rows: Rows) -> Array:
        return self.pair_values(self.design(rows), self.reference)

    def library_rounding(self, rows: Rows, raw: Array) -> float:
        return max(16 * self.game.model.epsilon, 1e-8) * self.magnitude(self.design(rows))

    def rows_that_fit(self, cost: float) -> int:
        """A batch holds about 32 MB of values, and takes a few seconds at most."""
        columns = max(len(self.player_of), self.players * len(self.game.outputs))
        return int(np.clip(min(2**22 // columns, 4e9 / cost), 1, Method.batch_rows))

    def design(self, rows: Rows) -> Array:
        model = self.game.model
        design = model.design(rows)
        if not self.takes_missing and not np.isfinite(design).all():
            column = int(np.isfinite(design).all(axis=1).argmin())
            name = rows.schema.names[column if model.source is None else model.source[column]]
            raise InputError(
                f"column {name!r} has missing, unseen or infinite values, which this "
                f"{model.kind} cannot predict with. Fill them as in training."
            )
        return design

    def by_player(self, terms: Array) -> Array:
        """Sum (..., columns, n) terms to (..., players, n)."""
        if np.array_equal(self.player_of, np.arange(self.players)):
            return terms
        order = np.argsort(self.player_of, kind="stable")
        playing, starts = np.unique(self.player_of[order], return_index=True)
        sums = np.zeros((*terms.shape[:-2], self.players, terms.shape[-1]))
        sums[..., playing, :] = np.add.reduceat(terms[..., order, :], starts, axis=-2)
        return sums
