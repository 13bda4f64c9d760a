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
from daskshap.reducers.cases import Cases, case_hashes
from daskshap.reducers.errors import Errors, losses
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Outcomes, keys_of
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
        pairs = (
            pair for x in reversed(self.layouts) for pair in zip(x.features, x.labels, strict=True)
        )
        return dict(pairs)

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
        pairs = list(zip(outcomes, self.layouts, strict=True))
        old, new = (
            losses(Outcomes(x.scores[:, known], x.labels[known]), layout) for x, layout in pairs
        )
        own = weights[known]
        terms = np.array(
            [np.ones(len(own)), own, own**2, own * old, own * new, own * (new - old) ** 2]
        )
        sums = np.zeros((count, len(SUMS)))
        for places in segments:
            sums += np.array([np.bincount(places[known], each, count) for each in terms]).T
        summaries = [
            summarise(Batch(None, layout, *side, pa.table({}), outcome, weights), [Errors, Scores])
            for side, (outcome, layout) in zip(sides, pairs, strict=True)
        ]
        columns = {
            name: column
            for side, layout in reversed(list(zip(sides, self.layouts, strict=True)))
            for name, column in zip(layout.features, keys_of(side.rows), strict=True)
        }
        keys, hashes = np.array(list(columns.values())).T, case_hashes(sides[0].rows.hashes(0))
        cases = Cases.of(
            np.full(len(known), NO_TIME), hashes[known], keys[known], np.c_[own, old, new]
        )
        return sums, Contest([summaries[0].with_state(cases), summaries[1]])
