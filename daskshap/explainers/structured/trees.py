"""TreeSHAP: lanes or tables for the trees' own covers, and tables for a background."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.method import Question, slices
from daskshap.explainers.structured.game import Game
from daskshap.kernels.trees.cover_tables import CoverTables
from daskshap.kernels.trees.grove import pair_slots, plant
from daskshap.kernels.trees.lanes import Lanes
from daskshap.kernels.trees.predict import predict
from daskshap.kernels.trees.routing import padded, route
from daskshap.kernels.trees.tables import Budget, Tables
from daskshap.models.forms import Trees

Kernels = list[Lanes] | list[Tables]

_LEAST_TABLE_ROWS = 4096


class TreeGame(Game[Trees]):
    takes_missing = True

    def __init__(self, form: Trees, question: Question) -> None:
        super().__init__(form, question)
        groves = plant(form.trees, self.player_of)
        self.groves = [grove for grove in groves if len(grove.splits)]
        means = np.bincount(
            [each.output for each in groves], [each.mean for each in groves], len(form.intercept)
        )
        self.own_base = form.intercept + means
        self.cost = sum(len(grove.splits) * grove.depth / 6 for grove in self.groves) + 100
        self.budget = Budget(kept=question.budget // 2, passing=question.budget // 4)
        self._magnitude = form.magnitude()
        self.slack = np.finfo(question.options.precision).eps * 8 * self._magnitude
        questions = max((len(grove.questions.feature) for grove in self.groves), default=1)
        self._most_rows = max(64, 8 * self.budget.passing // questions)  # whose answers fit

    def magnitude(self, design: Array) -> float:
        return self._magnitude * (1 + np.sqrt(len(self.form.trees) / len(self.own_base)) / 8)

    def predict(self, design: Array) -> Array:
        output = np.repeat(self.own_base[:, None], design.shape[1], axis=1)
        for rows, index, answers in self._answers(design, Lanes.rows_at_once):
            grove = self.groves[index]
            output[grove.output, rows] += predict(grove, answers, rows.stop - rows.start)
        return output

    def reference(self, background: Array | None, weights: Array) -> Kernels:
        options = self.question.options
        if background is not None:
            # Other scales weigh background rows by both signs, and such sums cancel.
            dtype = options.precision if options.scale == "raw" else "float64"
            columns = padded(background)
            return [Tables(grove, columns, weights, self.budget, dtype) for grove in self.groves]
        most = options.nodes if options.method == "quadrashap" else None
        kernels = [Lanes(grove, options.precision, most) for grove in self.groves]
        self.exact = all(kernel.exact for kernel in kernels)
        self.nodes = max((int(kernel.nodes.max()) for kernel in kernels), default=0)
        return kernels

    def values(self, design: Array, reference: Kernels) -> Array:
        return self.values_and_output(design, reference)[0]

    def values_and_output(self, design: Array, reference: Kernels) -> tuple[Array, Array]:
        """Both from one routing of the rows."""
        kernels = self._fastest(reference, design.shape[1])
        values = np.zeros((len(self.own_base), self.players, design.shape[1]))
        output = np.repeat(self.own_base[:, None], design.shape[1], axis=1)
        for rows, index, answers in self._answers(
            design, kernels[0].rows_at_once if kernels else 1
        ):
            grove, count = self.groves[index], rows.stop - rows.start
            values[grove.output, grove.players, rows] += kernels[index].values(answers, count)
            output[grove.output, rows] += predict(grove, answers, count)
        return values, output

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pairs[0], self.players))

    def pairs(self, design: Array, reference: Kernels) -> Array:
        every, of_grove = self._pairs
        pairs = np.zeros((len(self.own_base), len(every), design.shape[1]))
        for rows, index, answers in self._answers(
            design, reference[0].rows_at_once if reference else 1
        ):
            slot, places = of_grove[index]
            found = reference[index].pairs(answers, rows.stop - rows.start, slot)
            pairs[self.groves[index].output, places, rows] += found
        return pairs

    def _fastest(self, reference: Kernels, rows: int) -> Kernels | list[CoverTables]:
        """Without a background, tables replace lanes where enough rows repay building them."""
        rows = min(rows, CoverTables.rows_at_once, self._most_rows)
        lanes = [kernel for kernel in reference if isinstance(kernel, Lanes)]
        if not lanes or not self.exact or rows < _LEAST_TABLE_ROWS:
            return reference
        by_tables = sum(kernel.nanoseconds(rows) for kernel in self._cover_tables)
        return (
            self._cover_tables
            if by_tables < sum(kernel.nanoseconds() for kernel in lanes)
            else reference
        )

    @cached_property
    def _cover_tables(self) -> list[CoverTables]:
        return [CoverTables(grove, self.question.options.precision) for grove in self.groves]

    @cached_property
    def _pairs(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """All pairs that share a path; and each grove's own numbering, and its places in all."""
        numbered = [pair_slots(grove) for grove in self.groves]
        keys = [pairs[0] * self.players + pairs[1] for _, pairs in numbered]
        every = np.unique(np.concatenate([np.empty(0, np.int64), *keys]))
        return every, [
            (slot, every.searchsorted(key)) for (slot, _), key in zip(numbered, keys, strict=True)
        ]

    def _answers(self, design: Array, at_once: int) -> Iterator[tuple[slice, int, Any]]:
        for rows in slices(design.shape[1], min(at_once, self._most_rows)):
            columns = padded(design[:, rows])
            for index, grove in enumerate(self.groves):
                yield rows, index, route(grove.questions, columns)
