"""A structured method for each margin that a composed game needs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.game import Game
from daskshap.explainers.structured.base import Structured
from daskshap.explainers.structured.kinds import kind_of
from daskshap.explainers.structured.terms import Leaf, Place, Term, leaves, margins_of, widths_of
from daskshap.models.rows import Rows

Margins = dict[Place, Array]


class LeafMethods:
    def __init__(self, game: Game, terms: list[Term]) -> None:
        self.game = game
        # Anchors weigh background rows by both signs, and such sums cancel.
        precision = "float64" if any(term.bends for term in terms) else game.options.precision
        options = game.options.model_copy(update={"scale": "raw", "precision": precision})
        needed = {(term.place, term.output) for term in terms}
        background = game.background
        self._methods: dict[Place, dict[int, Structured[Any]]] = {}
        for leaf in self.leaves(background.rows if background else Rows.none(game.model.schema)):
            players = replace(game.players, of_feature=game.players.of_feature[leaf.features])
            rows = background and replace(background, rows=leaf.rows)
            outputs = (at for at in range(len(leaf.model.outputs)) if (leaf.place, at) in needed)
            self._methods[leaf.place] = {
                at: kind_of(leaf.model)(
                    Game(leaf.model, players, [at], rows, options, sharers=len(needed))
                )
                for at in outputs
            }

    def __iter__(self) -> Iterator[Structured[Any]]:
        return (method for own in self._methods.values() for method in own.values())

    def __getitem__(self, term: Term) -> Structured[Any]:
        return self._methods[term.place][term.output]

    def leaves(self, rows: Rows) -> Iterator[Leaf]:
        return leaves(Leaf((), self.game.model, np.arange(len(rows.columns)), rows))

    def design(self, leaf: Leaf) -> Any:
        """None for a part that the chosen outputs do not need."""
        method = next(iter(self._methods[leaf.place].values()), None)
        return method and method.design(leaf.rows)

    def raw(self, leaf: Leaf, design: Any, found: dict[int, Array]) -> Array:
        """The leaf's outputs, of which some may have been `found` already."""
        raw = np.zeros((len(leaf.model.outputs), len(leaf.rows)))
        for output, method in self._methods[leaf.place].items():
            raw[output] = found[output] if output in found else method.predict(design)
        return raw

    def margins(self, of_leaves: Margins) -> Margins:
        margins = margins_of(self.game.model, of_leaves)
        if not np.isfinite(margins[()][self.game.outputs]).all():
            raise InputError(
                f"this {self.game.model.kind} gives NaN or infinity for some rows. Leave them out."
            )
        return margins

    def margins_for(self, rows: Rows) -> Margins:
        return self.margins({x.place: self.raw(x, self.design(x), {}) for x in self.leaves(rows)})

    def background_margins(self) -> Margins:
        """Without a background, the leaves' base values stand in for one row."""
        if self.game.background:
            return self.margins_for(self.game.background.rows)
        known = {}
        for leaf in self.leaves(Rows.none(self.game.model.schema)):
            known[leaf.place] = np.zeros((len(leaf.model.outputs), 1))
            for output, method in self._methods[leaf.place].items():
                known[leaf.place][output] = method.base
        return self.margins(known)

    def rounding(self, rows: Rows, raw: Array) -> Array | float:
        known, widths = {}, {}
        for leaf in self.leaves(rows):
            known[leaf.place] = self.raw(leaf, self.design(leaf), {})
            own = (
                each.library_rounding(leaf.rows, raw) for each in self._methods[leaf.place].values()
            )
            widths[leaf.place] = max(own, default=0.0)
        return widths_of(self.game.model, margins_of(self.game.model, known), widths)
