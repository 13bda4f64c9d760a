"""Work out a part's table: for each key, the values of its leaves, with a column in each lane.

A leaf's values depend only on its *pattern*: the players that a row fails on the way to it. At
each quadrature node, a column is a product of one factor per player: a − b for the column's own
player or pair, and t·a + (1 − t)·b for the others. So all patterns come from doubling, one player
at a time. Against a background, b is whether its row passes, and the doubling becomes a butterfly
over the weights of the background's own patterns.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from daskshap.arrays import Array
from daskshap.kernels import entries, quadrature
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH, blank_entry, load_entry, store_entry
from daskshap.kernels.simd import select
from daskshap.kernels.trees.ensemble import NONE
from daskshap.kernels.trees.parts import MOST_BITS, passing_bit


class Leaf(NamedTuple):
    """Room for working out one leaf. Its players have slots, which are the bits of a pattern."""

    players: Array
    shares: Array  # of the cover, by slot
    lanes: Array  # by slot: those of the columns that have the player
    fails: Array  # by bit of the key and its value: the slots that this fails
    pattern: Array  # by key
    weight: Array  # of the background, by pattern
    product: Array  # by pattern, at one node
    values: Array  # by pattern
    rules: Array


def leaf_room(dtype: DTypeLike) -> Leaf:
    return Leaf(
        np.empty(MOST_BITS, np.int64),
        np.empty(MOST_BITS),
        np.empty(MOST_BITS, np.uint64),
        np.empty((MOST_BITS, 2), np.uint16),
        np.empty(2**MOST_BITS, np.uint16),
        np.empty(2**MOST_BITS),
        entries.zeros(2**MOST_BITS, dtype),
        entries.zeros(2**MOST_BITS, dtype),
        quadrature.rules(quadrature.exact_nodes(MOST_BITS)),
    )


@compiled
def fill(
    splits: Any, part: Any, terms: Any, columns: Any, weights: Any, leaf: Leaf, table: Any
) -> None:
    """`columns` is (2, WIDTH): each lane's two players, which are the same unless it is a pair's.

    `weights` has the background's by key, if there is one.
    """
    for key in range(1 << part.bits):
        store_entry(table, key, 0)
    for index in range(part.first, part.end):
        for side in range(splits[index].branches, 2):
            slots = _trace(splits, part, terms, 2 * index + side, leaf)
            _find_patterns(part.bits, leaf)
            start = _start(columns, slots, splits[index].value[side], leaf)
            if weights is None:
                _against_covers(start, slots, leaf)
            else:
                _against_background(start, slots, weights, leaf)
            for key in range(1 << part.bits):
                found = load_entry(leaf.values, leaf.pattern[np.uint64(key)])
                store_entry(table, key, load_entry(table, key) + found)


@inlined
def _trace(splits: Any, part: Any, terms: Any, edge: int, leaf: Leaf) -> int:
    """Climb from a leaf to the root. Returns the number of its players."""
    for bit in range(part.bits):
        leaf.fails[bit, 0] = leaf.fails[bit, 1] = 0
    slots = 0
    while edge != NONE:
        split, slot = splits[edge >> 1], 0
        while slot < slots and leaf.players[slot] != split.player:
            slot += 1
        if slot == slots:
            leaf.players[slot], leaf.shares[slot] = (
                split.player,
                split.reach * split.share[edge & 1],
            )
            slots += 1
        bit, passing = passing_bit(splits, part, terms, edge)
        leaf.fails[bit, 1 - passing] |= 1 << slot
        edge = split.parent
    return slots


@inlined
def _find_patterns(bits: int, leaf: Leaf) -> None:
    leaf.pattern[0] = 0
    for bit in range(bits):
        size, clear, if_set = 1 << bit, leaf.fails[bit, 0], leaf.fails[bit, 1]
        low, high = leaf.pattern[:size], leaf.pattern[size : 2 * size]
        for key in range(size):
            high[key] = low[key] | if_set
            low[key] |= clear


@inlined
def _start(columns: Any, slots: int, value: float, leaf: Leaf) -> Any:
    """The leaf's value in the lanes whose players are all on its path; half of it for pairs."""
    firsts = seconds = np.uint64(0)
    for slot in range(slots):
        first = second = np.uint64(0)
        for lane in range(WIDTH):
            first |= np.uint64(columns[0, lane] == leaf.players[slot]) << np.uint64(lane)
            second |= np.uint64(columns[1, lane] == leaf.players[slot]) << np.uint64(lane)
        leaf.lanes[slot] = first | second
        firsts, seconds = firsts | first, seconds | second
    paired = False
    for lane in range(WIDTH):
        paired |= columns[0, lane] != columns[1, lane]
    blank = blank_entry(leaf.values)
    return select(firsts & seconds, blank + (value / 2 if paired else value), blank)


@inlined
def _factor(leaf: Leaf, slot: int, own: float, others: float) -> Any:
    return select(leaf.lanes[slot], blank_entry(leaf.values) + own, others)


@inlined
def _collect(slots: int, node: int, leaf: Leaf) -> None:
    for pattern in range(1 << slots):
        so_far = load_entry(leaf.values, pattern) if node else blank_entry(leaf.values)
        store_entry(leaf.values, pattern, so_far + load_entry(leaf.product, pattern))


@inlined
def _against_covers(start: Any, slots: int, leaf: Leaf) -> None:
    nodes, product = (slots + 1) // 2, leaf.product
    for node in range(nodes):
        t, rest = leaf.rules[nodes, 0, node], leaf.rules[nodes, 0, nodes - 1 - node]
        store_entry(product, 0, start * leaf.rules[nodes, 1, node])
        for slot in range(slots):
            share, size = leaf.shares[slot], 1 << slot
            passing = _factor(leaf, slot, 1 - share, t + rest * share)
            failing = _factor(leaf, slot, -share, rest * share)
            for pattern in range(size):
                so_far = load_entry(product, pattern)
                store_entry(product, pattern, so_far * passing)
                store_entry(product, pattern + size, so_far * failing)
        _collect(slots, node, leaf)


@inlined
def _against_background(start: Any, slots: int, weights: Any, leaf: Leaf) -> None:
    for pattern in range(1 << slots):
        leaf.weight[pattern] = 0
    for key in range(len(weights)):
        leaf.weight[leaf.pattern[key]] += weights[key]
    nodes, product = (slots + 1) // 2, leaf.product
    for node in range(nodes):
        t, rest = leaf.rules[nodes, 0, node], leaf.rules[nodes, 0, nodes - 1 - node]
        scaled = start * leaf.rules[nodes, 1, node]
        for pattern in range(1 << slots):
            store_entry(product, pattern, scaled * leaf.weight[pattern])
        for slot in range(slots):
            both, size = _factor(leaf, slot, 0.0, 1.0), 1 << slot
            only_row, only_other = _factor(leaf, slot, 1.0, t), _factor(leaf, slot, -1.0, rest)
            for pair in range(1 << slots - 1):
                pattern = pair + (pair & -size)  # with the slot's bit clear
                passes, fails = load_entry(product, pattern), load_entry(product, pattern + size)
                store_entry(product, pattern, passes * both + fails * only_row)
                store_entry(product, pattern + size, passes * only_other)
        _collect(slots, node, leaf)
