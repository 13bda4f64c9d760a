"""TreeSHAP. Each ensemble has three kernels, and each batch takes the one that will be fastest."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.explainers.structured.base import Blend, Structured
from daskshap.explainers.structured.kernel_choice import Chooser, priced
from daskshap.kernels.simd import WORD
from daskshap.kernels.trees.background import Background, Budget
from daskshap.kernels.trees.background_patterns import BackgroundPatterns
from daskshap.kernels.trees.background_row import BackgroundRow
from daskshap.kernels.trees.blending import blended
from daskshap.kernels.trees.ensemble import Ensemble, ensembles_of, pair_slots
from daskshap.kernels.trees.kernel import Kernel
from daskshap.kernels.trees.lanes import Lanes
from daskshap.kernels.trees.one_row import OneRow
from daskshap.kernels.trees.predict import predict
from daskshap.kernels.trees.routing import padded, route
from daskshap.kernels.trees.tables import Layouts, Tables
from daskshap.models.forms import Trees

Kernels = list[list[Kernel]]  # the choices for each ensemble
_MOST_BLENDED_WEIGHTS = 2**24


class TreeShap(Structured[Trees]):
    takes_missing = True

    def prepare(self) -> None:
        form, game = self.form, self.game
        ensembles = ensembles_of(form.trees, self.player_of)
        self.ensembles = [ensemble for ensemble in ensembles if len(ensemble.splits)]
        self._layouts = [Layouts(ensemble) for ensemble in self.ensembles]
        self._splits = sum(len(each.splits) for each in self.ensembles)
        self._choosers = [Chooser() for _ in self.ensembles]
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
                [
                    BackgroundPatterns(each.ensemble, dtype, rows),
                    Tables(each, dtype, rows),
                    self._for_one_row(each.ensemble, rows),
                ]
                for each in self._layouts
            ]
        most = options.nodes if options.method == "quadrashap" else None
        lanes = [Lanes(ensemble, options.precision, most) for ensemble in self.ensembles]
        self.exact = all(kernel.exact for kernel in lanes)
        self.nodes = max((int(kernel.nodes.max()) for kernel in lanes), default=0)
        if not self.exact:  # tables would make the values depend on the batch's size
            return [[kernel] for kernel in lanes]
        tables = (Tables(each, options.precision) for each in self._layouts)
        return [
            list(choices)
            for choices in zip(lanes, tables, map(OneRow, self.ensembles), strict=True)
        ]

    def values(self, design: Array, reference: Kernels) -> Array:
        return self._values(design, reference, None)

    def values_and_output(self, design: Array, reference: Kernels) -> tuple[Array, Array]:
        """Both from one routing of the rows."""
        output = np.repeat(self.mean[:, None], design.shape[1], axis=1)
        return self._values(design, reference, output), output

    def _values(self, design: Array, reference: Kernels, output: Array | None) -> Array:
        kernels = [self._fastest(*each, design, None) for each in enumerate(reference)]
        values = np.zeros((len(self.mean), self.players, design.shape[1]))
        for rows, index, answers in self._answers(design, [each.rows_at_once for each in kernels]):
            ensemble, count = self.ensembles[index], rows.stop - rows.start
            found = kernels[index].sums(answers, count, None)
            _add_lines(values[ensemble.output, :, rows], ensemble.players, found)
            if output is not None:
                output[ensemble.output, rows] += predict(ensemble, answers, count)
        return values

    def blended(self, design: Array, blend: Blend, shares: Array) -> Array:
        values = np.zeros((len(self.mean), self.players, len(shares)))
        ways = [self._blending(blend, index, design) for index in range(len(self.ensembles))]
        for rows, index, answers in self._answers(design, [size for size, _ in ways]):
            ensemble, sums = self.ensembles[index], ways[index][1]
            found = sums(answers, np.ascontiguousarray(shares[rows]))
            _add_lines(values[ensemble.output, :, rows], ensemble.players, found)
        return values

    def _blending(
        self, blend: Blend, index: int, design: Array
    ) -> tuple[int, Callable[..., Array]]:
        """The quickest way for one ensemble: how many rows at once, and how to get their sums."""
        choices = [reference[index] for reference in blend.references]
        rows, for_many = design.shape[1], choices[0][:-1]  # the last has a blend of its own
        prices = priced(for_many, min(rows, self._most_rows), None)
        kernels = [own[prices.index(min(prices))] for own in choices]
        if rows <= WORD and np.prod(blend.weights.shape) <= _MOST_BLENDED_WEIGHTS:
            if index not in blend.kept:
                background = Background(
                    padded(blend.background), blend.weights.toarray(), self.budget
                )
                blend.kept[index] = self._for_one_row(self.ensembles[index], background)
            single = blend.kept[index]
            if single.nanoseconds(rows, None) < len(kernels) * min(prices):
                return single.rows_at_once, single.blended
        sums: Any = blended if isinstance(kernels[0], Tables) else _one_by_one
        return kernels[0].rows_at_once, partial(sums, kernels)

    def pair_index(self) -> Array:
        return np.array(np.divmod(self._pairs[0], self.players))

    def pair_values(self, design: Array, reference: Kernels) -> Array:
        every, of_ensemble = self._pairs
        kernels = [
            self._fastest(index, choices, design, of_ensemble[index][0])
            for index, choices in enumerate(reference)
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

    def _for_one_row(self, ensemble: Ensemble, background: Background) -> BackgroundRow:
        share = len(ensemble.splits) / self._splits / self.game.sharers
        return BackgroundRow(ensemble, background, share * self.game.budget)

    def _fastest(
        self, index: int, choices: list[Kernel], design: Array, slot: Array | None
    ) -> Kernel:
        return self._choosers[index].fastest(choices, design[:, : self._most_rows], slot)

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


def _one_by_one(kernels: list[Kernel], answers: Array, shares: Array) -> Array:
    pairs = zip(kernels, shares.T, strict=True)
    return np.asarray(sum(each.sums(answers, len(shares), None) * share for each, share in pairs))


def _add_lines(totals: Array, lines: Array, found: Array) -> None:
    if found.shape[1] < 256:
        totals[lines] += found
        return
    for line, sums in zip(lines.tolist(), found, strict=True):  # which spares two copies
        totals[line] += sums
