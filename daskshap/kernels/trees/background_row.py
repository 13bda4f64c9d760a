"""The sums of `background_patterns.py` for a row or two, against a blend of backgrounds.

A player's *slot* is its number among those of a path, so that a row's pattern grows on the way
down, and the slots' gains add up on the way back.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH, blank_entry, load_entry, store_entry
from daskshap.kernels.simd import WORD, Vector, accessors, are_zero, count_bits, select
from daskshap.kernels.trees.background import Background
from daskshap.kernels.trees.background_patterns import PAD, BackgroundPatterns, Counts
from daskshap.kernels.trees.ensemble import NONE, Ensemble
from daskshap.kernels.trees.one_row import goes_first
from daskshap.kernels.trees.patterns import classify

_PRICES = np.array([30, 0.5, 0.2])  # nanoseconds for each kind of `work`
_MOST_SLOTS = 32
_OCCURRING = 0.5  # of the patterns that could, in all but the smallest trees
_AT_ONCE = 32  # patterns
_load_patterns = accessors(lambda dtype: Vector(dtype, _AT_ONCE))[0]


class Patterns(NamedTuple):
    """Of the background's rows, at each leaf."""

    slot: Array  # of each split's player
    start: Array
    failed: Array
    weights: Array  # (patterns, backgrounds)


class BackgroundRow:
    """The interventional game of one ensemble. The weights may be (backgrounds, rows)."""

    exact = True
    rows_at_once = WORD

    def __init__(self, ensemble: Ensemble, background: Background, room: float) -> None:
        """It plays only if its patterns fit into so many bytes."""
        self.ensemble, self.background = ensemble, background
        self._weights = np.atleast_2d(background.weights)
        count, size = self._weights.shape
        leaves = 2 - ensemble.splits["branches"]
        patterns = leaves @ np.minimum(2.0 ** ensemble.splits["distinct"].clip(0, 40), size)
        self._work = np.array([leaves.sum(), patterns, patterns * count])
        self._slots = int(ensemble.path_players.max())
        fits = _OCCURRING * patterns * (4 + 8 * count) <= room
        self.possible = fits and self._slots <= _MOST_SLOTS

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        return float(self._work @ _PRICES) if slot is None and self.possible else np.inf

    def work(self, rows: int, slot: Array | None) -> Array:
        return self._work

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        return self.blended(answers, np.ones((rows, 1)))

    def blended(self, answers: Array, shares: Array) -> Array:
        """`shares` has, for each row, that of each background."""
        ensemble, (patterns, beta) = self.ensemble, self._prepared
        sums = np.zeros((len(shares), len(ensemble.players)))
        gains = np.empty((-(-self._slots // WIDTH), 2 * ensemble.largest_tree + 1, WIDTH))
        _walk(ensemble.splits, ensemble.roots, *patterns, beta, answers, shares, gains, sums)
        return sums.T

    @cached_property
    def _prepared(self) -> tuple[Patterns, Array]:
        splits, columns, budget = (
            self.ensemble.splits,
            self.background.columns,
            self.background.budget,
        )
        weights = []
        for own in self._weights:  # whose patterns are the same, in the same order
            kernel = BackgroundPatterns(self.ensemble, "float64", Background(columns, own, budget))
            stretches = [kernel.count(subtrees) for subtrees in kernel.stretches]
            weights.append(np.concatenate([counts.weight for counts in stretches]))
        slot, questions = _slots(splits), len(self.ensemble.questions.feature)
        pairs = zip(kernel.stretches, stretches, strict=True)
        failed = np.concatenate([_by_slot(splits, slot, questions, *pair) for pair in pairs])
        start = np.cumsum(np.concatenate([[0], *(np.diff(counts.start) for counts in stretches)]))
        patterns = Patterns(slot, start, np.pad(failed, (0, _AT_ONCE)), np.column_stack(weights))
        return patterns, kernel.beta


@compiled
def _slots(splits: Any) -> Array:
    slot = np.empty(len(splits), np.int64)
    for index in range(len(splits)):
        edge = splits[index].parent
        while edge != NONE and splits[edge >> 1].player != splits[index].player:
            edge = splits[edge >> 1].parent
        slot[index] = splits[index].distinct - 1 if edge == NONE else slot[edge >> 1]
    return slot


@compiled
def _by_slot(splits: Any, slot: Any, questions: int, subtrees: Any, counts: Counts) -> Array:
    """The patterns of `counts`, whose bits follow each subtree's own order of players."""
    failed, leaf = np.zeros(len(counts.weight), np.uint32), 0
    no_answers, no_places = np.zeros((1, 1), np.uint64), np.zeros(questions, np.int64)
    for bounds in subtrees:
        players = classify(splits, bounds, no_answers, no_places, 0).players
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                edge = 2 * index + side
                while edge != NONE:
                    bit = 0
                    while players[bit] != splits[edge >> 1].player:
                        bit += 1
                    for at in range(counts.start[leaf], counts.start[leaf + 1]):
                        fails = counts.failed[at, 0] >> np.uint64(bit) & np.uint64(1)
                        failed[at] |= fails << np.uint64(slot[edge >> 1])
                    edge = splits[edge >> 1].parent
                leaf += 1
    return failed


@compiled
def _walk(
    splits: Any,
    roots: Any,
    slot: Any,
    start: Any,
    failed: Any,
    weights: Any,
    beta: Any,
    answers: Any,
    shares: Any,
    gains: Any,
    sums: Any,
) -> None:
    """Edges are numbered within their tree, from 0 for the one that leads to the root."""
    own = np.zeros(gains.shape[1], np.uint64)  # the row's pattern, by edge
    for row in range(len(sums)):
        leaf, share = 0, shares[row]
        for root in roots:
            for index in range(root, splits[root].end):
                split, edge = splits[np.uint64(index)], 2 * (index - root) + 1
                above = own[np.uint64(max(split.parent - 2 * root + 1, 0))]
                first, bit = goes_first(split, answers, row), slot[np.uint64(index)]
                own[np.uint64(edge)] = above | np.uint64((1 - first) << bit)
                own[np.uint64(edge + 1)] = above | np.uint64(first << bit)
                for side in range(split.branches, 2):
                    pattern, begin, end = own[np.uint64(edge + side)], start[leaf], start[leaf + 1]
                    for block in range(len(gains)):
                        unit = _gains(failed, begin, end, weights, share, beta, pattern, block)
                        store_entry(gains, block * len(own) + edge + side, unit * split.value[side])
                    leaf += 1
            _add_up(splits, root, slot, gains, sums[row])


@inlined
def _gains(
    failed: Any, begin: int, end: int, weights: Any, share: Any, beta: Any, pattern: Any, block: int
) -> Any:
    """Of a block of slots, from a leaf of value 1, whose patterns lie from `begin` to `end`."""
    q, shift, one = np.uint64(count_bits(pattern) + PAD), np.uint64(block * WIDTH), np.uint64(1)
    gains, loss = blank_entry(beta), 0.0
    for first in range(begin, end, _AT_ONCE):
        # Those that fail no player together with the row.
        hits = are_zero(_load_patterns(failed[first:], 0) & np.uint32(pattern))
        hits &= (one << np.uint64(min(end - first, _AT_ONCE))) - one
        while hits:
            other, weight = np.uint64(first + count_bits(~hits & (hits - one))), 0.0
            hits &= hits - one
            for background in range(np.uint64(len(share))):
                weight += weights[other, background] * share[background]
            theirs = np.uint64(failed[other])
            p = np.uint64(count_bits(theirs) + PAD)
            gains = select(theirs >> shift, gains + weight * beta[q, p - one], gains)
            loss += weight * beta[q - one, p]
    return select(pattern >> shift, gains - loss, gains)


@inlined
def _add_up(splits: Any, root: int, slot: Any, gains: Any, sums: Any) -> None:
    """A slot is its player's up to the split that brought it. What lies in it above is not read."""
    for index in range(splits[root].end - 1, root - 1, -1):
        split, edge = splits[np.uint64(index)], 2 * (index - root) + 1
        above, own = max(split.parent - 2 * root + 1, 0), np.uint64(slot[np.uint64(index)])
        for start in range(0, gains.shape[0] * gains.shape[1], gains.shape[1]):
            both = load_entry(gains, start + edge) + load_entry(gains, start + edge + 1)
            store_entry(gains, start + above, both)
        gain = gains[own // np.uint64(WIDTH), np.uint64(above), own % np.uint64(WIDTH)]
        sums[np.uint64(split.player)] += gain * (split.earlier == NONE)
