"""Interventional TreeSHAP through the patterns that occur, for few rows or long paths.

A background matters to a leaf only through the weight of each pattern of players that its rows
fail. A row's pattern and a background's share the leaf if no player fails in both. Then, with p
players that only the row passes and q that only the background passes, each of the p gains
B(p − 1, q) of the leaf and each of the q loses B(p, q − 1), where B(p, q) = ∫ tᵖ(1 − t)^q dt.
"""

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import entries, simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH, add_columns, look_up, stack_rows
from daskshap.kernels.simd import WORD, blank, count_bits, select, store
from daskshap.kernels.trees.background import Background
from daskshap.kernels.trees.ensemble import NONE, Ensemble
from daskshap.kernels.trees.patterns import bit_of, classify, failures, find_subtrees
from daskshap.kernels.trees.routing import route

_LANES = simd.lanes(np.float64)
_PRICES = np.array([5, 0.3, 600, 2.5, 0.2])  # nanoseconds for each kind of `work`
PAD = 2  # zeros before the beta table, for exponents that fall below zero


class Counts(NamedTuple):
    """The background's patterns at each leaf of a stretch of subtrees."""

    start: Array
    failed: Array
    weight: Array


class BackgroundPatterns:
    """The interventional game of one ensemble."""

    exact = True
    rows_at_once = 32768

    def __init__(self, ensemble: Ensemble, dtype: str, background: Background) -> None:
        self.ensemble, self.dtype = ensemble, dtype
        self.background, self.weights = background, background.weights
        self.subtrees = subtrees = find_subtrees(ensemble.splits)
        longest = int(subtrees[:, 3].max(initial=1))
        self.words, self.beta = -(-longest // WORD), _beta_table(longest)
        size = self._most_patterns(subtrees) * (8 + 8 * self.words)
        size += np.diff(subtrees[:, 1], prepend=0) * len(self.weights) // 8  # for the answers
        cuts = np.flatnonzero(np.diff(np.cumsum(size) // background.budget.passing)) + 1
        self.stretches = np.split(subtrees, cuts)
        self._work: dict[tuple[int, bool], Array] = {}
        self.kept: dict[int, Counts] = {}

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        return float(self.work(rows, slot) @ _PRICES)

    def work(self, rows: int, slot: Array | None) -> Array:
        key = (rows.bit_length(), slot is None)
        if key not in self._work:
            leaves, bits = self.subtrees[:, 2], self.subtrees[:, 3]
            players = self.ensemble.splits["distinct"][self.subtrees[:, 1] - 1]
            columns = players if slot is None else players * (players - 1) / 2
            classes = np.minimum(2.0 ** bits.clip(0, 40), 2 ** key[0]) * leaves
            own, others = (
                np.minimum(2.0 ** players.clip(0, 40), n) for n in (2 ** key[0], len(self.weights))
            )
            meetings = (leaves * own * others * (1 if slot is None else players)).sum()
            by_row = [np.ceil(bits / WIDTH).sum(), np.ceil(columns / WIDTH).sum()]
            self._work[key] = np.array([*by_row, leaves.sum(), classes @ columns, meetings])
        return self._work[key] / [1, 1, rows, rows, rows]

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        splits, width = self.ensemble.splits, self.ensemble.lines(slot)
        sums = entries.blank_sums(width, rows, self.dtype)
        slot = np.empty((0, 0), np.int32) if slot is None else slot
        for index, subtrees in enumerate(self.stretches):
            if (counts := self.kept.get(index)) is None:
                counts = self.count(subtrees)
                if self.background.budget.keeps(sum(array.nbytes for array in counts)):
                    self.kept[index] = counts
            _add_subtrees(splits, subtrees, answers, counts, self.beta, slot, rows, sums)
        return sums[:width, :rows]

    def _most_patterns(self, subtrees: Array) -> Array:
        return subtrees[:, 2] * np.minimum(2 ** np.minimum(subtrees[:, 3], 40), len(self.weights))

    def count(self, subtrees: Array) -> Counts:
        splits, questions = self.ensemble.splits, self.ensemble.questions
        needed = list(range(subtrees[0, 0], subtrees[-1, 1]))
        edge = splits["parent"][subtrees[0, 0]]
        while edge != NONE:
            needed.append(edge >> 1)
            edge = splits["parent"][edge >> 1]
        asked = np.unique(splits["question"][needed])
        answer_of = np.zeros(len(questions.feature), np.int64)
        answer_of[asked] = np.arange(len(asked))
        answers = route(questions.only(asked), self.background.columns)

        room = self._most_patterns(subtrees).sum()
        start = np.zeros(subtrees[:, 2].sum() + 1, np.int64)
        counts = Counts(start, np.zeros((room, self.words), np.uint64), np.empty(room))
        _count_patterns(splits, subtrees, answers, answer_of, self.weights, counts)
        return Counts(start, counts.failed[: start[-1]].copy(), counts.weight[: start[-1]].copy())


def _beta_table(most: int) -> Array:
    """B(p, q) at [q + PAD, p + PAD]."""
    p = np.arange(most + 1, dtype=np.longdouble)
    table = np.cumprod([1 / (p + 1), *(q / (p + q + 1) for q in range(1, most + 1))], axis=0)
    return np.pad(table.astype(np.float64), (PAD, 0))


@compiled
def _count_patterns(
    splits: Any, subtrees: Any, answers: Any, answer_of: Any, weights: Any, counts: Counts
) -> None:
    leaves = filled = 0
    for bounds in subtrees:
        subtree = classify(splits, bounds, answers, answer_of, len(weights))
        by_class = np.zeros(len(subtree.keys))
        for row in range(len(weights)):
            by_class[subtree.classes[row]] += weights[row]
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                failed, same = failures(splits, subtree, 2 * index + side)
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
        total += counts.weight[hits[hit]] * beta[q + PAD, np.uint64(p + PAD)]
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
            gain = weight * beta[q + PAD, np.uint64(p + PAD)]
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
def _add_subtrees(
    splits: Any,
    subtrees: Any,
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
    leaf, keys, starts = 0, np.zeros(sums.shape[1], np.uint32), np.empty(WIDTH, np.int64)
    for bounds in subtrees:
        subtree = classify(splits, bounds, answers, answer_of, rows)
        slots = len(subtree.players)
        targets = _pair_targets(subtree.players, pair_slot) if len(pair_slot) else subtree.players
        table = np.zeros((len(subtree.keys), -(-len(targets) // WIDTH) * WIDTH), sums.dtype)
        unit = np.empty((len(subtree.keys), len(targets)))  # for a leaf of value 1
        gains = np.empty(-(-slots // _LANES) * _LANES)
        mixed = np.empty(len(gains))
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                failed, same = failures(splits, subtree, 2 * index + side)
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
                        table[each, column] += splits[index].value[side] * unit[same[each], column]
                leaf += 1
        for row in range(rows):
            keys[row] = subtree.classes[row] * table.shape[1]
        _add_entries(table, keys, targets, rows, starts, sums)


@inlined
def _add_entries(table: Any, keys: Any, lines: Any, rows: int, starts: Any, sums: Any) -> None:
    """A key is where the row's entry starts. An entry has a cell for each of the lines."""
    for first in range(0, len(lines), WIDTH):
        for lane in range(WIDTH):
            line = lines[first + lane] if first + lane < len(lines) else NONE
            starts[lane] = (len(sums) - 1 if line == NONE else line) * sums.shape[1]
        columns = table[0, first:]
        for row in range(0, rows, stack_rows(table)):
            add_columns(look_up(columns, keys, row), sums, starts, row)


@compiled
def _pair_targets(players: Any, pair_slot: Any) -> Any:
    targets = np.empty(len(players) * (len(players) - 1) // 2, np.int64)
    for i in range(len(players)):
        for j in range(i):
            targets[i * (i - 1) // 2 + j] = pair_slot[players[i], players[j]]
    return targets
