"""TreeSHAP: lanes or tables for the trees' own covers, and tables for a background."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.structured.base import Structured
from daskshap.kernels.trees.background_tables import BackgroundTables, Budget
from daskshap.kernels.trees.cover_tables import CoverTables
from daskshap.kernels.trees.ensemble import ensembles_of, pair_slots
from daskshap.kernels.trees.lanes import Lanes
from daskshap.kernels.trees.predict import predict
from daskshap.kernels.trees.routing import padded, route
from daskshap.models.forms import Trees

Kernels = list[Lanes] | list[BackgroundTables]

_LEAST_TABLE_ROWS = 4096


class TreeShap(Structured[Trees]):
    takes_missing = True

    def prepare(self) -> None:
        form, game = self.form, self.game
        ensembles = ensembles_of(form.trees, self.player_of)
        self.ensembles = [ensemble for ensemble in ensembles if len(ensemble.splits)]
        outputs = [each.output for each in ensembles]
        means = np.bincount(outputs, [each.mean for each in ensembles], len(form.intercept))
        self.base = self.mean = form.intercept + means
        self.cost = sum(len(each.splits) * each.depth / 6 for each in self.ensembles) + 100
        self.budget = Budget(kept=game.budget // 2, passing=game.budget // 4)
        self._magnitude = form.magnitude()
        self.slack = np.finfo(game.options.precision).eps * 8 * self._magnitude
        questions = max((len(each.questions.feature) for each in self.ensembles), default=1)
        self._most_rows = max(64, 8 * self.budget.passing // questions)  # whose answers fit

    def magnitude(self, design: Array) -> float:
        return self._magnitude * (1 + np.sqrt(len(self.form.trees) / len(self.mean)) / 8)

    def predict(self, design: Array) -> Array:
        output = np.repeat(self.mean[:, None], design.shape[1], axis=1)
        for rows, index, answers in self._answers(design, []):
            ensemble = self.ensembles[index]
            output[ensemble.output, rows] += predict(ensemble, answers, rows.stop - rows.start)
        return output

    def reference_for(self, background: Array | None, weights: Array) -> Kernels:
        options = self.game.options
        if background is not None:
            # Other scales weigh background rows by both signs, and such sums cancel.
            dtype = options.precision if options.scale == "raw" else "float64"
            columns = padded(background)
            settings = (columns, weights, self.budget, dtype)
            return [BackgroundTables(each, *settings) for each in self.ensembles]
        most = options.nodes if options.method == "quadrashap" else None
        kernels = [Lanes(ensemble, options.precision, most) for ensemble in self.ensembles]
        self.exact = all(kernel.exact for kernel in kernels)
        self.nodes = max((int(kernel.nodes.max()) for kernel in kernels), default=0)
        return kernels

    def values(self, design: Array, reference: Kernels) -> Array:
        return self.values_and_output(design, reference)[0]

    def values_and_output(self, design: Array, reference: Kernels) -> tuple[Array, Array]:
        """Both from one routing of the rows."""
        kernels = self._fastest(reference, design.shape[1])
        values = np.zeros((len(self.mean), self.players, design.shape[1]))
        output = np.repeat(self.mean[:, None], design.shape[1], axis=1)
        for rows, index, answers in self._answers(design, kernels):
            ensemble, count = self.ensembles[index], rows.stop - rows.start
            values[ensemble.output, ensemble.players, rows] += kernels[index].values(answers, count)
            output[ensemble.output, rows] += predict(ensemble, answers, count)
        return values, output

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pairs[0], self.players))

    def pair_values(self, design: Array, reference: Kernels) -> Array:
        every, of_ensemble = self._pairs
        pairs = np.zeros((len(self.mean), len(every), design.shape[1]))
        for rows, index, answers in self._answers(design, reference):
            slot, places = of_ensemble[index]
            found = reference[index].pairs(answers, rows.stop - rows.start, slot)
            pairs[self.ensembles[index].output, places, rows] += found
        return pairs

    def facts(self) -> dict[str, Any]:
        return {"cover": self.form.cover} if self.game.background is None else {}

    def _fastest(self, reference: Kernels, rows: int) -> Kernels | list[CoverTables]:
        """Without a background, tables replace lanes where enough rows repay building them."""
        rows = min(rows, CoverTables.rows_at_once, self._most_rows)
        lanes = [kernel for kernel in reference if isinstance(kernel, Lanes)]
        if not lanes or not self.exact or rows < _LEAST_TABLE_ROWS:
            return reference
        by_tables = sum(kernel.nanoseconds(rows) for kernel in self._cover_tables)
        by_lanes = sum(kernel.nanoseconds() for kernel in lanes)
        return self._cover_tables if by_tables < by_lanes else reference

    @cached_property
    def _cover_tables(self) -> list[CoverTables]:
        return [CoverTables(ensemble, self.game.options.precision) for ensemble in self.ensembles]

    @cached_property
    def _pairs(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """All pairs that share a path; and each ensemble's own numbering, and its places in all."""
        numbered = [pair_slots(ensemble) for ensemble in self.ensembles]
        keys = [pairs[0] * self.players + pairs[1] for _, pairs in numbered]
        every = np.unique(np.concatenate([np.empty(0, np.int64), *keys]))
        return every, [
            (slot, every.searchsorted(key)) for (slot, _), key in zip(numbered, keys, strict=True)
        ]

    def _answers(self, design: Array, kernels: list[Any]) -> Iterator[tuple[slice, int, Array]]:
        at_once = kernels[0].rows_at_once if kernels else Lanes.rows_at_once
        for rows in slices(design.shape[1], min(at_once, self._most_rows)):
            columns = padded(design[:, rows])
            for index, ensemble in enumerate(self.ensembles):
                yield rows, index, route(ensemble.questions, columns)
