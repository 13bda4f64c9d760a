"""Path-dependent TreeSHAP by quadrature, with rows in the vector lanes.

Each leaf is a product game. Player j contributes the factor f = t·a + (1 − t)·b, where a is 1 if
the row passes all the path's splits on j and b is the product of their cover shares; its value is
the integral over t of (a − b)/f times the whole product. Every row takes the same walk:

- Going down an edge, the product gains the edge's factor over that of the player's earlier edge.
- Coming back up, the player gains the sum over the leaves below, times the change in (a − b)/f.

At a split a row goes to side 0, goes to side 1, or has already failed on this player, so both
multipliers are a choice among constants. Nothing is divided per row, and nothing cancels.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskshap.arrays import Array
from daskshap.kernels import quadrature, simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, blank, load, select, store
from daskshap.kernels.trees.ensemble import NONE, Ensemble

# Constants per split and node. Add 2 for the edge on side 1, and 1 for a row that goes to side 1.
_STEP, _GAIN = 0, 4
_ALL_ROWS = np.uint64(2**64 - 1)


class Lanes:
    """The path-dependent game of one ensemble; exact unless `most_nodes` caps the quadrature."""

    rows_at_once = 2048  # repays each tree's constants, while the sums stay in the L2 cache

    def __init__(self, ensemble: Ensemble, dtype: DTypeLike, most_nodes: int | None = None) -> None:
        self.ensemble, self.dtype = ensemble, dtype
        ends = ensemble.splits["end"][ensemble.roots]
        players = np.maximum.reduceat(ensemble.splits["distinct"], ensemble.roots)
        exact = np.array([quadrature.exact_nodes(count) for count in players], np.int64)
        self.nodes = np.minimum(exact, most_nodes or exact)
        self.exact = bool((self.nodes == exact).all())
        widest = int(self.nodes.max(initial=1))
        self.rules = np.zeros((widest + 1, 2, widest))
        for count in set(self.nodes.tolist()):
            self.rules[count, :, :count] = quadrature.rule(count)
        self.constants = 8 * int(((ends - ensemble.roots) * self.nodes).max(initial=0))

    def nanoseconds(self) -> float:
        """Per row, roughly."""
        roots = self.ensemble.roots
        steps = (self.ensemble.splits["end"][roots] - roots) @ self.nodes
        return float(15 * steps / simd.lanes(self.dtype))

    def values(self, answers: Array, rows: int) -> Array:
        """Shapley values as (the ensemble's players, rows)."""
        return self._walk(_values, len(self.ensemble.players), answers, rows)

    def pairs(self, answers: Array, rows: int, slot: Array) -> Array:
        """Interaction values as (pairs, rows). `slot[i, j]` numbers the pairs that share a path."""
        return self._walk(_pairs, int(slot.max(initial=-1)) + 1, answers, rows, slot)

    def _walk(self, kernel: Any, width: int, answers: Any, rows: int, *extra: Any) -> Array:
        ensemble, lanes = self.ensemble, simd.lanes(self.dtype)
        blocks = -(-rows // lanes)
        sums = simd.zeros(blocks, width, dtype=self.dtype)
        stack = simd.zeros(2 * ensemble.depth + 2, self.rules.shape[2], dtype=self.dtype)
        passed = np.empty(2 * ensemble.depth, np.uint64)
        scratch = (np.empty(self.constants, self.dtype), stack, passed)
        kernel(
            ensemble.splits, ensemble.roots, self.nodes, self.rules, answers, *scratch, sums, *extra
        )
        return sums.transpose(1, 0, 2).reshape(width, blocks * lanes)[:, :rows]


@inlined
def _fill_constants(splits: Any, root: int, rule: Any, nodes: int, fold: bool, table: Any) -> None:
    """One tree's multipliers. They cost as much as a few dozen rows, so they are not kept.

    With `fold`, an edge to a leaf includes the leaf's value, and needs no step of its own.
    """
    at = 0
    for index in range(root, splits[root].end):
        split = splits[index]
        for node in range(nodes):
            t, rest = rule[0, node], rule[0, nodes - 1 - node]
            inverse = 1 / (t + rest * split.reach)
            for side in range(2):
                absent = rest * split.reach * split.share[side]
                lost = split.reach * split.share[1 - side] * inverse
                step_pass, step_fail = (t + absent) * inverse, absent * inverse
                if fold and side >= split.branches:
                    value = split.value[side]
                    step_pass, step_fail = step_pass * value, step_fail * value
                    gain_pass = lost * inverse * value
                    gain_fail = -split.reach * split.share[side] * inverse * inverse * value
                else:
                    gain_pass, gain_fail = lost / (t + absent), -inverse / rest
                passing, failing = at + 3 * side, at + 1 + side
                table[passing + _STEP], table[failing + _STEP] = step_pass, step_fail
                table[passing + _GAIN], table[failing + _GAIN] = gain_pass, gain_fail
            if fold and split.branches == 0:
                table[at + _STEP] += table[at + _STEP + 2]
                table[at + _STEP + 1] += table[at + _STEP + 3]
                table[at + _GAIN] = split.reach * inverse**2 * (split.value[0] - split.value[1])
            at += 8


@inlined
def _choose(first: Any, table: Any, at: int) -> Any:
    index = np.uint64(at)  # unsigned, or Numba tests it for counting from the end
    return select(first, table[index], table[index + np.uint64(1)])


@inlined
def _alive(split: Any, passed: Any) -> Any:
    """The rows that have not yet failed on the split's player."""
    return _ALL_ROWS if split.earlier == NONE else passed[np.uint64(split.earlier)]


@inlined
def _enter(split: Any, answers: Any, row: int, passed: Any) -> tuple[Any, Any]:
    """Which rows go to side 0 and which are alive; notes who passes each edge."""
    word = answers[np.uint64(split.question), np.uint64(row // WORD)]
    first, alive = (word ^ split.flip) >> np.uint64(row % WORD), _alive(split, passed)
    passed[np.uint64(2 * split.depth)] = alive & first
    passed[np.uint64(2 * split.depth + 1)] = alive & ~first
    return first, alive


@inlined
def _slots(split: Any, nodes: int) -> tuple[int, int, int]:
    """Where the stack holds the split's own vectors, and those of its two children."""
    level = 2 * split.depth * nodes
    return level + (split.parent & 1) * nodes, level + 2 * nodes, level + 3 * nodes


@inlined
def _descend(
    split: Any, first: Any, alive: Any, table: Any, at: int, nodes: int, stack: Any, sides: int
) -> None:
    own, child0, child1 = _slots(split, nodes)
    share0, share1 = table.dtype.type(split.share[0]), table.dtype.type(split.share[1])
    for node in range(nodes):
        product, step = load(stack, own + node), at + 8 * node + _STEP
        store(stack, child0 + node, product * select(alive, _choose(first, table, step), share0))
        if sides == 2:
            factor = select(alive, _choose(first, table, step + 2), share1)
            store(stack, child1 + node, product * factor)


@inlined
def _close_leaves(
    split: Any, first: Any, alive: Any, table: Any, at: int, nodes: int, stack: Any
) -> Any:
    """Both children are leaves, as at half of all splits: the gain needs no choice per node."""
    own, real = _slots(split, nodes)[0], table.dtype.type
    mean = real(split.share[0] * split.value[0] + split.share[1] * split.value[1])
    gain = blank(stack)
    for node in range(nodes):
        product, here = load(stack, own + node), at + 8 * node
        gain += product * table[np.uint64(here + _GAIN)]
        store(stack, own + node, product * select(alive, _choose(first, table, here + _STEP), mean))
    return gain * select(first, real(split.share[1]), real(-split.share[0]))


@inlined
def _close(split: Any, first: Any, alive: Any, table: Any, at: int, nodes: int, stack: Any) -> Any:
    """Replace the split's product by the sum over its leaves, and return the player's gain."""
    own, child0, child1 = _slots(split, nodes)
    gain = blank(stack)
    if split.branches == 2:
        for node in range(nodes):
            here = at + 8 * node + _GAIN
            below0, below1 = load(stack, child0 + node), load(stack, child1 + node)
            gain += below0 * _choose(first, table, here) + below1 * _choose(first, table, here + 2)
            store(stack, own + node, below0 + below1)
        return gain
    leaf = table.dtype.type(split.share[1] * split.value[1])
    for node in range(nodes):
        here = at + 8 * node
        below0, product = load(stack, child0 + node), load(stack, own + node)
        gain += below0 * _choose(first, table, here + _GAIN)
        gain += product * _choose(first, table, here + _GAIN + 2)
        step = select(alive, _choose(first, table, here + _STEP + 2), leaf)
        store(stack, own + node, below0 + product * step)
    return gain


@inlined
def _values_of_block(
    splits: Any,
    root: int,
    nodes: int,
    answers: Any,
    table: Any,
    stack: Any,
    passed: Any,
    sums: Any,
    block: int,
) -> None:
    for index in range(root, splits[root].end):
        split, at = splits[np.uint64(index)], 8 * nodes * (index - root)
        first, alive = _enter(split, answers, block * sums.shape[2], passed)
        if split.branches:
            _descend(split, first, alive, table, at, nodes, stack, split.branches)
            continue
        gain = _close_leaves(split, first, alive, table, at, nodes, stack)
        while True:  # climb while this was the last split below
            slot = block * sums.shape[1] + split.player
            so_far = load(sums, slot)
            store(sums, slot, select(alive, so_far + gain, so_far))
            parent = split.parent >> 1
            if parent == NONE or splits[np.uint64(parent)].end != index + 1:
                break
            split, at = splits[np.uint64(parent)], 8 * nodes * (parent - root)
            first, alive = passed[np.uint64(2 * split.depth)], _alive(split, passed)
            gain = _close(split, first, alive, table, at, nodes, stack)


@inlined
def _start(rule: Any, nodes: int, stack: Any) -> None:
    for node in range(nodes):
        store(stack, nodes + node, rule[1, node])  # a root counts as lying on side 1


@compiled
def _values(
    splits: Any,
    roots: Any,
    counts: Any,
    rules: Any,
    answers: Any,
    table: Any,
    stack: Any,
    passed: Any,
    sums: Any,
) -> None:
    for tree, root in enumerate(roots):
        nodes = counts[tree]
        rule = rules[nodes]
        _fill_constants(splits, root, rule, nodes, True, table)
        for block in range(len(sums)):
            _start(rule, nodes, stack)
            _values_of_block(splits, root, nodes, answers, table, stack, passed, sums, block)


@inlined
def _close_pairs(
    splits: Any,
    index: int,
    root: int,
    nodes: int,
    table: Any,
    stack: Any,
    passed: Any,
    sums: Any,
    block: int,
    slot: Any,
) -> None:
    """A pair's value is half the integral of both players' (a − b)/f times the product.

    Each of those is a sum of gains along the path, so every edge meets every edge above it once.
    """
    split = splits[index]
    own, child0, child1 = _slots(split, nodes)
    first, alive = passed[2 * split.depth], _alive(split, passed)
    scale0 = 1.0 if split.branches > 0 else split.value[0]
    scale1 = 1.0 if split.branches > 1 else split.value[1]
    for node in range(nodes):
        here = 8 * (nodes * (index - root) + node) + _GAIN
        below0, below1 = load(stack, child0 + node) * scale0, load(stack, child1 + node) * scale1
        gain = below0 * _choose(first, table, here) + below1 * _choose(first, table, here + 2)
        store(stack, own + node, below0 + below1)
        store(stack, child0 + node, select(alive, gain * 0.5, 0.0))

    edge = split.parent
    while edge != NONE:
        above = splits[np.uint64(edge >> 1)]
        if above.player != split.player:
            at = 8 * nodes * ((edge >> 1) - root) + _GAIN + 2 * (edge & 1)
            first, joint = passed[np.uint64(2 * above.depth)], blank(stack)
            for node in range(nodes):
                joint += load(stack, child0 + node) * _choose(first, table, at + 8 * node)
            pair = block * sums.shape[1] + slot[np.uint64(split.player), np.uint64(above.player)]
            so_far = load(sums, pair)
            store(sums, pair, select(_alive(above, passed), so_far + joint, so_far))
        edge = above.parent


@compiled
def _pairs(
    splits: Any,
    roots: Any,
    counts: Any,
    rules: Any,
    answers: Any,
    table: Any,
    stack: Any,
    passed: Any,
    sums: Any,
    slot: Any,
) -> None:
    for tree, root in enumerate(roots):
        nodes = counts[tree]
        rule = rules[nodes]
        _fill_constants(splits, root, rule, nodes, False, table)
        for block in range(len(sums)):
            _start(rule, nodes, stack)
            for index in range(root, splits[root].end):
                first, alive = _enter(splits[index], answers, block * sums.shape[2], passed)
                at = 8 * nodes * (index - root)
                _descend(splits[index], first, alive, table, at, nodes, stack, 2)
                done = index
                while done != NONE and splits[done].end == index + 1:
                    _close_pairs(splits, done, root, nodes, table, stack, passed, sums, block, slot)
                    done = splits[done].parent >> 1
