"""Trees that split on combinations of columns, such as CatBoost's target statistics.

Each combination is one player, whose value its columns then share equally.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from daskshap.arrays import Array
from daskshap.explainers.players import Players
from daskshap.explainers.structured.base import Blend, Structured
from daskshap.explainers.structured.trees import TreeShap
from daskshap.models.forms import Trees

_RULE = (
    "The model splits on statistics of categories, alone or combined. Each combination plays as "
    "one, and its categorical columns share its value equally, as in CatBoost."
)


class CombinedTreeShap(Structured[Trees]):
    takes_missing = True

    def prepare(self) -> None:
        game = self.game
        members = [frozenset(self.player_of[list(each)]) for each in self.form.combines or []]
        number = {each: at for at, each in enumerate(dict.fromkeys(members))}
        self.shares = np.zeros((self.players, len(number)))
        for combination, at in number.items():
            self.shares[list(combination), at] = 1 / len(combination)
        players = Players(list(map(str, number.values())), np.array([number[x] for x in members]))
        model = replace(game.model, source=None)
        self.trees = TreeShap(replace(game, model=model, players=players))
        self.base, self.cost, self.slack = self.trees.base, self.trees.cost, self.trees.slack
        self.exact, self.nodes = self.trees.exact, self.trees.nodes

    def rows_that_fit(self, cost: float) -> int:
        return max(self.trees.rows_that_fit(cost), min(4096, super().rows_that_fit(cost)))

    def predict(self, design: Array) -> Array:
        return self.trees.predict(design)

    def magnitude(self, design: Array) -> float:
        return self.trees.magnitude(design)

    def reference_for(self, background: Array | None, weights: Array) -> Any:
        return self.trees.reference_for(background, weights)

    def values(self, design: Array, reference: Any) -> Array:
        return np.asarray(self.shares @ self.trees.values(design, reference))

    def values_and_output(self, design: Array, reference: Any) -> tuple[Array, Array]:
        values, output = self.trees.values_and_output(design, reference)
        return self.shares @ values, output

    def blended(self, design: Array, blend: Blend, shares: Array) -> Array:
        return np.asarray(self.shares @ self.trees.blended(design, blend, shares))

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pairs[0], self.players))

    def pair_rows(self) -> int:
        return min(super().pair_rows(), self.trees.pair_rows())

    def pair_values(self, design: Array, reference: Any) -> Array:
        _, of_values, of_pairs = self._pairs
        values, pairs = (
            self.trees.values(design, reference),
            self.trees.pair_values(design, reference),
        )
        return np.array([of_values @ a + of_pairs @ b for a, b in zip(values, pairs, strict=True)])

    def facts(self) -> dict[str, Any]:
        return self.trees.facts() | {"combination_rule": _RULE}

    @cached_property
    def _pairs(self) -> tuple[Array, Any, Any]:
        """The pairs of players, and their shares in the combinations' values and pairs.

        The combinations' matrix is shared out along both axes. Its diagonal is each one's value
        less its pairs.
        """
        first, second = self.trees.pair_index()
        count, shares = self.trees.players, sparse.csc_array(self.shares)
        cells = sparse.kron(shares, shares, "csc")
        diagonal = cells[:, np.arange(count) * (count + 1)]
        of_pairs = cells[:, first * count + second] + cells[:, second * count + first]
        keys = np.unique(np.r_[diagonal.indices, of_pairs.indices]).astype(np.int64)
        keys = keys[keys // self.players < keys % self.players]
        of_pairs = of_pairs - diagonal[:, first] - diagonal[:, second]
        return keys, diagonal.tocsr()[keys], of_pairs.tocsr()[keys]
