"""How two models fare against the labels of the same rows, in a form that merges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.comparing.top_rows import Side
from daskshap.config.sections import DataSection, ReduceSection
from daskshap.errors import InputError
from daskshap.explainers.method import Method
from daskshap.explainers.scoring import goal_of, require_goal
from daskshap.reducers.cases import Cases, case_hashes, drawn
from daskshap.reducers.errors import Errors, losses
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, keys_of
from daskshap.reducers.scores import Scores
from daskshap.reducers.summary import Summary, merge, summarise
from daskshap.times import NO_TIME

# Of the labelled rows. The change is a row's new loss less its old one.
SUMS = ROWS, WEIGHT, SQUARED_WEIGHT, OLD, NEW, SQUARED_CHANGE = range(6)


@dataclass(frozen=True)
class Contest:
    sides: list[Summary]  # each model's, of all rows. The old one has the cases of both.

    def merged(self, other: Contest) -> Contest:
        return Contest([merge(each) for each in zip(self.sides, other.sides, strict=True)])


@dataclass(frozen=True)
class Referee:
    layouts: Sequence[Layout]

    @classmethod
    def of(cls, methods: Sequence[Method], label: str | None) -> Referee | None:
        if not label:
            return None
        for method in methods:
            require_goal(method.game)
        goals = {goal_of(method.game) for method in methods}
        if None in goals:  # a loss may be explained all the same
            return None
        data = DataSection(path="rows", label=label)
        layouts = [Layout.of(each, data, ReduceSection()) for each in methods]
        if len(goals) > 1 and ("binary" not in goals or "classes" in goals):
            raise InputError(
                "the two models predict different kinds of things, so the labels cannot tell which "
                "is better. Leave the labels out."
            )
        # A probability is also a number, and also has a sign.
        [goal] = goals - {"binary"} or goals
        return cls([replace(each, goal=goal) for each in layouts])

    @property
    def features(self) -> dict[str, list[str] | None]:
        """Those of both models, with their labels."""
        found: dict[str, list[str] | None] = {}
        for layout in reversed(self.layouts):
            found |= zip(layout.features, layout.labels, strict=True)
        return found

    def judge(
        self,
        sides: Sequence[Side],
        outcomes: Sequence[Any],
        weights: Array,
        segments: Array,
        count: int,
    ) -> tuple[Array, Contest]:
        """The (segments, sums), and the rest. `segments` is (ways to divide the rows, rows)."""
        known = np.flatnonzero(~np.isnan(outcomes[0].labels))
        summaries, row_losses = [], []
        for side, outcome, layout in zip(sides, outcomes, self.layouts, strict=True):
            batch = Batch(None, layout, *side, pa.table({}), outcome, weights)
            summaries.append(summarise(batch, [Errors, Scores]))
            row_losses.append(losses(outcome, layout))
        old, new = row_losses
        windows, keys = np.full(len(weights), NO_TIME), self._keys(sides)
        hashes = case_hashes(sides[0].rows.hashes(0))
        chosen = known[drawn(windows[known], hashes[known], len(keys))]
        cases = Cases(windows, hashes, keys, np.array([weights, old, new]))[chosen]
        sums = _sums(weights[known], old[known], new[known], segments[:, known], count)
        return sums, Contest([summaries[0].with_state(cases), summaries[1]])

    def _keys(self, sides: Sequence[Side]) -> Array:
        """(features, rows)"""
        columns: dict[str, Array] = {}
        for side, layout in zip(reversed(sides), reversed(self.layouts), strict=True):
            columns |= zip(layout.features, keys_of(side.rows), strict=True)
        return np.array(list(columns.values()))


def _sums(weights: Array, old: Array, new: Array, segments: Array, count: int) -> Array:
    terms = {
        ROWS: np.ones(len(weights)),
        WEIGHT: weights,
        SQUARED_WEIGHT: weights**2,
        OLD: weights * old,
        NEW: weights * new,
        SQUARED_CHANGE: weights * (new - old) ** 2,
    }
    sums = np.zeros((count, len(SUMS)))
    for places in segments:
        for at, term in terms.items():
            sums[:, at] += np.bincount(places, term, count)
    return sums
