"""TreeSHAP. Each ensemble has two kernels, and each batch takes the one that will be faster."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.structured.base import Structured
from daskshap.kernels.trees.background import Background, Budget
from daskshap.kernels.trees.background_patterns import BackgroundPatterns
from daskshap.kernels.trees.ensemble import ensembles_of, pair_slots
from daskshap.kernels.trees.kernel import Kernel
from daskshap.kernels.trees.lanes import Lanes
from daskshap.kernels.trees.predict import predict
from daskshap.kernels.trees.routing import padded, route
from daskshap.kernels.trees.tables import Layouts, Tables
from daskshap.models.forms import Trees

Kernels = list[list[Kernel]]  # the choices for each ensemble


class TreeShap(Structured[Trees]):
    takes_missing = True

    def prepare(self) -> None:
        form, game = self.form, self.game
        ensembles = ensembles_of(form.trees, self.player_of)
        self.ensembles = [ensemble for ensemble in ensembles if len(ensemble.splits)]
        self._layouts = [Layouts(ensemble) for ensemble in self.ensembles]
        outputs = [each.output for each in ensembles]
        means = np.bincount(outputs, [each.mean for each in ensembles], len(form.intercept))
        self.base = self.mean = form.intercept + means
        self.cost = sum(len(each.splits) * each.depth / 6 for each in self.ensembles) + 100
        self.budget = Budget(kept=game.budget // 2 // game.sharers, passing=game.budget // 4)
        self._magnitude = form.magnitude()
        self.slack = np.finfo(game.options.precision).eps * 8 * self._magnitude
        questions = max((len(each.questions.feature) for each in self.ensembles), default=1)
        self._most_rows = max(64, 8 * self.budget.passing // questions)  # whose answers fit

    def magnitude(self, design: Array) -> float:
        return self._magnitude * (1 + np.sqrt(len(self.form.trees) / len(self.mean)) / 8)

    def predict(self, design: Array) -> Array:
        output = np.repeat(self.mean[:, None], design.shape[1], axis=1)
        for rows, index, answers in self._answers(
            design, [Lanes.rows_at_once] * len(self.ensembles)
        ):
            ensemble = self.ensembles[index]
            output[ensemble.output, rows] += predict(ensemble, answers, rows.stop - rows.start)
        return output

    def reference_for(self, background: Array | None, weights: Array) -> Kernels:
        options = self.game.options
        if background is not None:
            dtype = options.precision
            rows = Background(padded(background), weights, self.budget)
            return [
                [BackgroundPatterns(each.ensemble, dtype, rows), Tables(each, dtype, rows)]
                for each in self._layouts
            ]
        most = options.nodes if options.method == "quadrashap" else None
        lanes = [Lanes(ensemble, options.precision, most) for ensemble in self.ensembles]
        self.exact = all(kernel.exact for kernel in lanes)
        self.nodes = max((int(kernel.nodes.max()) for kernel in lanes), default=0)
        if not self.exact:  # tables would make the values depend on the batch's size
            return [[kernel] for kernel in lanes]
        tables = (Tables(each, options.precision) for each in self._layouts)
        return [list(choices) for choices in zip(lanes, tables, strict=True)]

    def values(self, design: Array, reference: Kernels) -> Array:
        return self._values(design, reference, None)

    def values_and_output(self, design: Array, reference: Kernels) -> tuple[Array, Array]:
        """Both from one routing of the rows."""
        output = np.repeat(self.mean[:, None], design.shape[1], axis=1)
        return self._values(design, reference, output), output

    def _values(self, design: Array, reference: Kernels, output: Array | None) -> Array:
        kernels = [self._fastest(choices, design.shape[1], None) for choices in reference]
        values = np.zeros((len(self.mean), self.players, design.shape[1]))
        for rows, index, answers in self._answers(design, [each.rows_at_once for each in kernels]):
            ensemble, count = self.ensembles[index], rows.stop - rows.start
            found = kernels[index].sums(answers, count, None)
            _add_lines(values[ensemble.output, :, rows], ensemble.players, found)
            if output is not None:
                output[ensemble.output, rows] += predict(ensemble, answers, count)
        return values

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pairs[0], self.players))

    def pair_values(self, design: Array, reference: Kernels) -> Array:
        every, of_ensemble = self._pairs
        kernels = [
            self._fastest(choices, design.shape[1], slot)
            for choices, (slot, _) in zip(reference, of_ensemble, strict=True)
        ]
        pairs = np.zeros((len(self.mean), len(every), design.shape[1]))
        for rows, index, answers in self._answers(design, [each.rows_at_once for each in kernels]):
            slot, places = of_ensemble[index]
            if len(places):
                found = kernels[index].sums(answers, rows.stop - rows.start, slot)
                _add_lines(pairs[self.ensembles[index].output, :, rows], places, found)
        return pairs

    def facts(self) -> dict[str, Any]:
        return {"cover": self.form.cover} if self.game.background is None else {}

    def _fastest(self, choices: list[Kernel], rows: int, slot: Array | None) -> Kernel:
        rows = min(rows, self._most_rows)
        return min(choices, key=lambda each: each.nanoseconds(min(rows, each.rows_at_once), slot))

    @cached_property
    def _pairs(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """All pairs that share a path; and each ensemble's own numbering, and its places in all."""
        numbered = [pair_slots(ensemble) for ensemble in self.ensembles]
        keys = [pairs[0] * self.players + pairs[1] for _, pairs in numbered]
        every = np.unique(np.concatenate([np.empty(0, np.int64), *keys]))
        return every, [
            (slot, every.searchsorted(key)) for (slot, _), key in zip(numbered, keys, strict=True)
        ]

    def _answers(self, design: Array, at_once: list[int]) -> Iterator[tuple[slice, int, Array]]:
        """For each ensemble, as many rows at a time as its kernel likes."""
        for size in sorted(set(at_once)):
            for rows in slices(design.shape[1], min(size, self._most_rows)):
                columns = padded(design[:, rows])
                for index, ensemble in enumerate(self.ensembles):
                    if at_once[index] == size:
                        yield rows, index, route(ensemble.questions, columns)


def _add_lines(totals: Array, lines: Array, found: Array) -> None:
    if found.shape[1] < 256:
        totals[lines] += found
        return
    for line, sums in zip(lines.tolist(), found, strict=True):  # which spares two copies
        totals[line] += sums
