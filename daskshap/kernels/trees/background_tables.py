"""Interventional TreeSHAP at the cost of rows + background, through tables of patterns.

A background matters to a leaf only through the weight of each pattern of players that its rows
fail. A row's pattern and a background's share the leaf if no player fails in both. Then, with p
players that only the row passes and q that only the background passes, each of the p gains
B(p − 1, q) of the leaf and each of the q loses B(p, q − 1), where B(p, q) = ∫ tᵖ(1 − t)^q dt.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, blank, count_bits, select, store
from daskshap.kernels.trees.ensemble import NONE, Ensemble
from daskshap.kernels.trees.lookups import MOST_ROWS, blank_sums, class_buffer, look_up
from daskshap.kernels.trees.patterns import bit_of, classify, failures, find_parts
from daskshap.kernels.trees.routing import route

_LANES = simd.lanes(np.float64)
_PAD = 2  # zeros before the beta table, for exponents that fall below zero


@dataclass
class Budget:
    """Bytes for counted patterns: those kept between calls, and those counted anew in each."""

    kept: int
    passing: int


class Counts(NamedTuple):
    """The background's patterns at each leaf of a stretch of parts."""

    start: Array
    failed: Array
    weight: Array


class BackgroundTables:
    """The interventional game of one ensemble, against `padded` background columns."""

    exact = True
    rows_at_once = MOST_ROWS

    def __init__(
        self, ensemble: Ensemble, background: Array, weights: Array, budget: Budget, dtype: str
    ) -> None:
        self.ensemble = ensemble
        self.background = background
        self.weights = weights
        self.dtype = dtype
        parts = find_parts(ensemble.splits)
        longest = int(parts[:, 3].max(initial=1))
        self.words, self.beta = -(-longest // WORD), _beta_table(longest)
        size = self._most_patterns(parts) * (8 + 8 * self.words)
        size += np.diff(parts[:, 1], prepend=0) * len(weights) // 8  # the background's answers
        cuts = np.flatnonzero(np.diff(np.cumsum(size) // budget.passing)) + 1
        self.stretches = np.split(parts, cuts) if len(parts) else []
        self.kept: list[Counts] = []
        while budget.kept > 0 and len(self.kept) < len(self.stretches):
            counts = self._count(self.stretches[len(self.kept)])
            budget.kept -= sum(array.nbytes for array in counts)
            if budget.kept >= 0:
                self.kept.append(counts)

    def values(self, answers: Array, rows: int) -> Array:
        """Shapley values as (the ensemble's players, rows)."""
        return self._look_up(answers, rows, len(self.ensemble.players), None)

    def pairs(self, answers: Array, rows: int, slot: Array) -> Array:
        """Interaction values as (pairs, rows). `slot[i, j]` numbers the pairs that share a path."""
        return self._look_up(answers, rows, int(slot.max(initial=-1)) + 1, slot)

    def _look_up(self, answers: Any, rows: int, columns: int, slot: Any) -> Array:
        sums = blank_sums(columns, rows, self.dtype)
        slot = np.empty((0, 0), np.int32) if slot is None else slot
        for index, parts in enumerate(self.stretches):
            counts = self.kept[index] if index < len(self.kept) else self._count(parts)
            _add_parts(self.ensemble.splits, parts, answers, counts, self.beta, slot, rows, sums)
        return sums[:, :rows]

    def _most_patterns(self, parts: Array) -> Array:
        return parts[:, 2] * np.minimum(2 ** np.minimum(parts[:, 3], 40), len(self.weights))

    def _count(self, parts: Array) -> Counts:
        splits, questions = self.ensemble.splits, self.ensemble.questions
        needed = list(range(parts[0, 0], parts[-1, 1]))
        edge = splits["parent"][parts[0, 0]]
        while edge != NONE:
            needed.append(edge >> 1)
            edge = splits["parent"][edge >> 1]
        asked = np.unique(splits["question"][needed])
        answer_of = np.zeros(len(questions.feature), np.int64)
        answer_of[asked] = np.arange(len(asked))
        answers = route(questions.only(asked), self.background)

        room = self._most_patterns(parts).sum()
        start = np.zeros(parts[:, 2].sum() + 1, np.int64)
        counts = Counts(start, np.zeros((room, self.words), np.uint64), np.empty(room))
        _count_patterns(splits, parts, answers, answer_of, self.weights, counts)
        return Counts(start, counts.failed[: start[-1]].copy(), counts.weight[: start[-1]].copy())


def _beta_table(most: int) -> Array:
    """B(p, q) at [q + _PAD, p + _PAD]."""
    p = np.arange(most + 1, dtype=np.longdouble)
    table = np.cumprod([1 / (p + 1), *(q / (p + q + 1) for q in range(1, most + 1))], axis=0)
    return np.pad(table.astype(np.float64), (_PAD, 0))


@compiled
def _count_patterns(
    splits: Any, parts: Any, answers: Any, answer_of: Any, weights: Any, counts: Counts
) -> None:
    leaves = filled = 0
    for bounds in parts:
        part = classify(splits, bounds, answers, answer_of, len(weights))
        by_class = np.zeros(len(part.keys))
        for row in range(len(weights)):
            by_class[part.classes[row]] += weights[row]
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                failed, same = failures(splits, part, 2 * index + side)
                place = np.empty(len(same), np.int64)
                for each in range(len(same)):
                    if same[each] == each:
                        place[each], counts.weight[filled] = filled, 0.0
                        for word in range(failed.shape[1]):
                            counts.failed[filled, word] = failed[each, word]
                        filled += 1
                    counts.weight[place[same[each]]] += by_class[each]
                leaves += 1
                counts.start[leaves] = filled


@inlined
def _size(failed: Any, index: int) -> int:
    size = 0
    for word in range(failed.shape[1]):
        size += count_bits(failed[np.uint64(index), word])
    return size


@inlined
def _sharing(counts: Counts, leaf: int, failed: Any, index: int, hits: Any) -> int:
    """List the leaf's background patterns that fail no player together with the row's."""
    found, own = np.uint64(0), failed[index, 0]
    for other in range(np.uint64(counts.start[leaf]), np.uint64(counts.start[leaf + 1])):
        clash = counts.failed[other, 0] & own
        for word in range(1, failed.shape[1]):
            clash |= counts.failed[other, word] & failed[index, word]
        hits[found] = other  # always written, sometimes kept: a branch here would be a coin toss
        found += np.uint64(clash == 0)
    return np.int64(found)  # type: ignore[return-value]


@inlined
def _total(counts: Counts, hits: Any, found: int, beta: Any, q: int) -> float:
    """The sum of weight × B(p, q) over the patterns."""
    total = 0.0
    for hit in range(found):
        p = _size(counts.failed, hits[hit])
        total += counts.weight[hits[hit]] * beta[q + _PAD, np.uint64(p + _PAD)]
    return total


@inlined
def _by_slot(
    counts: Counts, hits: Any, found: int, beta: Any, q: int, partner: int, out: Any
) -> None:
    """For each slot, the sum of weight × B(p − 1, q) over the patterns that fail it.

    With a `partner` slot: of weight × B(p − 2, q), over the patterns that fail both.
    """
    for block in range(len(out) // _LANES):
        word, shift = block * _LANES // WORD, np.uint64(block * _LANES % WORD)
        total = blank(out)
        for hit in range(found):
            other = hits[hit]
            p, weight = _size(counts.failed, other) - 1, counts.weight[other]
            if partner != NONE:
                p, weight = p - 1, weight * bit_of(counts.failed, other, partner)
            gain = weight * beta[q + _PAD, np.uint64(p + _PAD)]
            total += select(counts.failed[other, word] >> shift, gain, 0.0)
        store(out, block, total)


@inlined
def _leaf_values(
    counts: Counts, hits: Any, found: int, beta: Any, failed: Any, index: int, gains: Any, out: Any
) -> None:
    q = _size(failed, index)
    _by_slot(counts, hits, found, beta, q, NONE, gains)
    loss = _total(counts, hits, found, beta, q - 1)
    for slot in range(out.shape[1]):
        out[index, slot] = gains[slot] - loss * bit_of(failed, index, slot)


@inlined
def _leaf_pairs(
    counts: Counts,
    hits: Any,
    found: int,
    beta: Any,
    failed: Any,
    index: int,
    gains: Any,
    mixed: Any,
    slots: int,
    out: Any,
) -> None:
    q, column = _size(failed, index), 0
    _by_slot(counts, hits, found, beta, q - 1, NONE, mixed)
    both_lose = _total(counts, hits, found, beta, q - 2)
    for i in range(1, slots):
        _by_slot(counts, hits, found, beta, q, i, gains)
        for j in range(i):
            fails_i, fails_j = bit_of(failed, index, i), bit_of(failed, index, j)
            joint = gains[j] - fails_i * mixed[j] - fails_j * mixed[i]
            out[index, column] = 0.5 * (joint + fails_i * fails_j * both_lose)
            column += 1


@compiled
def _add_parts(
    splits: Any,
    parts: Any,
    answers: Any,
    counts: Counts,
    beta: Any,
    pair_slot: Any,
    rows: int,
    sums: Any,
) -> None:
    """Add values to `sums`, or interaction values if `pair_slot` is not empty."""
    hits = np.empty(len(counts.weight) + 1, np.uint64)
    answer_of = np.arange(len(answers))
    leaf, (classes, waiting) = 0, class_buffer(sums)
    for number, bounds in enumerate(parts):
        part = classify(splits, bounds, answers, answer_of, rows)
        slots = len(part.players)
        targets = _pair_targets(part.players, pair_slot) if len(pair_slot) else part.players
        table = np.zeros((len(targets), len(part.keys)))
        unit = np.empty((len(part.keys), len(targets)))  # for a leaf of value 1
        gains = np.empty(-(-slots // _LANES) * _LANES)
        mixed = np.empty(len(gains))
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                failed, same = failures(splits, part, 2 * index + side)
                for each in range(len(same)):
                    if same[each] == each:
                        found = _sharing(counts, leaf, failed, each, hits)
                        if len(pair_slot):
                            _leaf_pairs(
                                counts, hits, found, beta, failed, each, gains, mixed, slots, unit
                            )
                        else:
                            _leaf_values(counts, hits, found, beta, failed, each, gains, unit)
                    for column in range(len(targets)):
                        table[column, each] += splits[index].value[side] * unit[same[each], column]
                leaf += 1
        look_up(table, targets, part.classes, number, len(parts), classes, waiting, sums)


@compiled
def _pair_targets(players: Any, pair_slot: Any) -> Any:
    targets = np.empty(len(players) * (len(players) - 1) // 2, np.int64)
    for i in range(len(players)):
        for j in range(i):
            targets[i * (i - 1) // 2 + j] = pair_slot[players[i], players[j]]
    return targets
