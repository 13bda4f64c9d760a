"""Values of sums and curves of models, from their parts' raw values. See `terms` and `anchors`.

A plain model's response or loss is the simplest case: one part, and one curve.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.explained import Explained
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method, nudged
from daskshap.explainers.structured.anchors import Anchors, Curve, Level, anchors, chord
from daskshap.explainers.structured.base import Blend
from daskshap.explainers.structured.leaf_methods import LeafMethods, Margins
from daskshap.explainers.structured.terms import (
    Bend,
    Leaf,
    Place,
    Term,
    bent,
    terms_of,
)
from daskshap.models import links
from daskshap.models.model import Sum
from daskshap.models.rows import Rows

_RULE = (
    "The values are rescaled: those against each background row are multiplied by the slope of the "
    "link between that row's output and this row's, then averaged. They add up exactly."
)
_CORNERED = {"least": 1e-11, "span": 1e-7}  # a chord that is moved could cross a corner


class Passes(NamedTuple):
    """What a term with bends needs: a call of its kernel for each anchor."""

    anchors: Anchors
    blend: Blend


def _count(passes: Passes | None) -> int:
    return len(passes.anchors.margins) if passes else 1


class Composed(Method):
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        every = terms_of(game.model) if game.is_raw else bent(terms_of(game.model), (), ())
        chosen = (replace(term, weights=term.weights[game.outputs]) for term in every)
        terms = [term for term in chosen if term.weights.any()]
        self.terms: dict[Place, list[Term]] = defaultdict(list)
        for term in terms:
            self.terms[term.place].append(term)
        self.bends = [bend for term in terms for bend in term.bends]
        # An isotonic step can magnify float32's rounding a thousandfold.
        steep = any(link.steep or not link.smooth for bend in self.bends for link in bend.links)
        self.magnifies = steep and game.model.epsilon > 1e-9
        self.methods = LeafMethods(game, terms)
        self.weights = game.background.weights if game.background else np.ones(1)
        self.margins = self.methods.background_margins()
        self.passes: dict[Place, list[Passes | None]] = {}
        if self.bends and game.background:
            for leaf in self.methods.leaves(game.background.rows):
                self.passes[leaf.place] = self._passes(leaf)
        self._set_limits()

    def explain_batch(self, rows: Rows) -> Explained:
        raw, values = self._mixed(rows, pairs=False)
        output = self.game.scaled(raw, rows.target, rows.offset)
        if self.magnifies:
            theirs = self.game.scaled(self._librarys(rows, raw), rows.target, rows.offset)
            values, output = nudged(values, theirs - output), theirs
        nodes = max((method.nodes for method in self.methods), default=0)
        return Explained(values, self._base(rows), output, nodes=nodes)

    def outputs_for(self, rows: Rows) -> Array:
        raw = self.methods.margins_for(rows)[()][self.game.outputs]
        raw = self._librarys(rows, raw) if self.magnifies else raw
        return self.game.scaled(raw, rows.target, rows.offset)

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pair_keys, self.players))

    def pairs(self, rows: Rows) -> Array:
        return self._mixed(rows, pairs=True)[1]

    def library_rounding(self, rows: Rows, raw: Array) -> Array | float:
        return self.methods.rounding(rows, raw)

    def facts(self) -> dict[str, Any]:
        facts = {key: fact for each in self.methods for key, fact in each.facts().items()}
        return facts | ({"scale_rule": _RULE} if self.bends else {})

    def advice(self) -> str:
        most = max((_count(each) for own in self.passes.values() for each in own), default=0)
        if most <= 200:
            return ""
        return (
            f"This {self.game.model.kind} has a curve that is not smooth, such as an isotonic one, "
            f"so each row takes a pass for each of {most:,} background rows. Set "
            "background_rows or background_clusters to 100 or fewer."
        )

    def _librarys(self, rows: Rows, raw: Array) -> Array:
        """The library's own raw outputs, wherever rounding explains how they differ from ours."""
        theirs, outputs = self.game.model.predict(rows), self.game.outputs
        allowed = np.broadcast_to(self.library_rounding(rows, theirs), theirs.shape)
        return np.where(np.abs(theirs[outputs] - raw) <= allowed[outputs], theirs[outputs], raw)

    def _passes(self, leaf: Leaf) -> list[Passes | None]:
        """For each of the leaf's terms."""
        design, found = self.methods.design(leaf), list[Passes | None]()
        for term in self.terms[leaf.place]:
            own = term.bends and anchors([self._level(bend) for bend in term.bends], self.weights)
            blend = own and self.methods[term].blend_for(design, own.weights)
            found.append(Passes(own, blend) if own and blend else None)
        return found

    def _level(self, bend: Bend) -> Level:
        options, margins = self.game.options, self.margins[bend.place][bend.output]
        labels = (0.0, 1.0) if options.scale == "loss" and not bend.links else (0.0,)
        curves = [self._curve(bend, np.array(label), None) for label in labels]
        return Level(curves, margins, self._smooth(bend), bool(options.offset and not bend.links))

    def _smooth(self, bend: Bend) -> bool:
        if bend.links:
            return all(link.smooth for link in bend.links)
        # Calibration takes probabilities to just beside 0 and 1, where the loss is cut off.
        model = self.game.model
        return not (isinstance(model.form, Sum) and model.link is links.PROBABILITY)

    def _curve(self, bend: Bend, target: Array | None, offset: Array | None) -> Curve:
        if bend.links:
            return partial(links.through, bend.links)
        return lambda raw: self.game.scaled(raw[None], target, offset)[0]

    def _set_limits(self) -> None:
        self.cost, self.slack, self.exact = 100.0, 0.0, True
        for place, terms in self.terms.items():
            for at, term in enumerate(terms):
                method = self.methods[term]
                self.cost += method.cost * (_count(self.passes[place][at]) if term.bends else 1)
                self.slack += method.slack * max(1, np.abs(term.weights).max())
                self.exact &= method.exact
                if term.bends:
                    level = self._level(term.bends[-1])
                    spread = max(np.abs(curve(level.margins)).max() for curve in level.curves)
                    self.slack += 1e-8 * spread * np.abs(term.weights).max()
        self.relative = 1e-8 if self.game.options.offset and self.bends else self.relative
        # Each pass builds its tables anew, so many passes are no reason for shorter batches.
        fitting = (each.batch_rows for each in self.methods)
        most = 2**22 // (self.players * len(self.game.outputs))
        passes = max((_count(each) for own in self.passes.values() for each in own), default=1)
        most = min(most, 2**22 // passes)  # whose slopes are all held at once
        self.batch_rows = max(1, min(most, Method.batch_rows, *fitting))

    def _mixed(self, rows: Rows, pairs: bool) -> tuple[Array, Array]:
        """The raw outputs, and the sum of every term's values."""
        width = len(self._pair_keys) if pairs else self.players
        mixed = np.zeros((len(self.game.outputs), width, len(rows)))
        add = partial(self._add, mixed, rows, pairs)
        known, waiting = {}, set()
        for leaf in self.methods.leaves(rows):
            design = self.methods.design(leaf)
            known[leaf.place] = self.methods.raw(
                leaf, design, self._add_straight(mixed, leaf, design, pairs)
            )
            bends = (bend for term in self.terms[leaf.place] for bend in term.bends)
            if any(bend.place != leaf.place for bend in bends):
                waiting.add(leaf.place)  # for the sum that it is part of
            elif self.bends:
                add(leaf.place, design, known)
        margins = self.methods.margins(known)
        for leaf in self.methods.leaves(rows) if waiting else ():
            if leaf.place in waiting:
                add(leaf.place, self.methods.design(leaf), margins)
        return margins[()][self.game.outputs], mixed

    def _add_straight(self, mixed: Array, leaf: Leaf, design: Any, pairs: bool) -> dict[int, Array]:
        """Add the terms without bends. Returns the raw outputs that this found on the way."""
        found = {}
        for term in (term for term in self.terms[leaf.place] if not term.bends):
            method = self.methods[term]
            if pairs:
                values = method.pair_values(design, method.reference)
            else:
                values, found[term.output] = method.values_and_output(design, method.reference)
            self._add_term(mixed, term, values[0], pairs)
        return found

    def _add(
        self, mixed: Array, rows: Rows, pairs: bool, place: Place, design: Any, margins: Margins
    ) -> None:
        """Add the terms with bends: over their anchors, raw values times slopes."""
        for term, passes in zip(self.terms[place], self.passes[place], strict=True):
            if passes is None:
                continue
            slopes = np.ones((len(passes.anchors.margins), len(rows)))
            for bend, theirs in zip(term.bends, passes.anchors.margins.T, strict=True):
                curve = self._curve(bend, rows.target, rows.offset)
                care = {} if self._smooth(bend) else _CORNERED
                slopes *= chord(curve, margins[bend.place][bend.output], theirs[:, None], **care)
            method = self.methods[term]
            compute = method.blended_pairs if pairs else method.blended
            values = compute(design, passes.blend, passes.anchors.shares(slopes.T))
            self._add_term(mixed, term, values[0], pairs)

    def _add_term(self, mixed: Array, term: Term, values: Array, pairs: bool) -> None:
        lines: Any = slice(None)
        if pairs:
            lines = self._pair_keys.searchsorted(self._keys(self.methods[term]))
        for output in np.flatnonzero(term.weights):
            mixed[output, lines] += term.weights[output] * values

    @cached_property
    def _pair_keys(self) -> Array:
        return np.unique(np.concatenate([np.empty(0, int), *map(self._keys, self.methods)]))

    def _keys(self, method: Method) -> Array:
        return np.asarray(method.pair_index().T @ [self.players, 1])

    def _base(self, rows: Rows) -> Array:
        """The mean over the background. It depends on a row's label and offset, if it has any."""
        game, margins = self.game, self.margins[()][self.game.outputs]
        link, scaled = game.model.link, partial(game.scaled, margins, offset=None)
        if rows.offset is not None and not game.is_raw:
            return game.background_means(margins, rows)
        if game.options.scale != "loss":
            offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
            return np.asarray((scaled(None) @ self.weights)[:, None] + offset)
        assert rows.target is not None and link.response is not None
        if link.classifies:  # log loss is linear in the label
            at_zero, at_one = (scaled(np.array(label)) @ self.weights for label in (0, 1))
            return np.asarray(at_zero[:, None] + (at_one - at_zero)[:, None] * rows.target)
        predicted = link.response(margins[0])
        mean = predicted @ self.weights
        return np.asarray((rows.target - mean) ** 2 + (predicted - mean) ** 2 @ self.weights)[None]
