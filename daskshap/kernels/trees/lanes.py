"""Path-dependent TreeSHAP by quadrature, with rows in the vector lanes.

Each leaf is a product game. Player j contributes the factor f = t·a + (1 − t)·b, where a is 1 if
the row passes all the path's splits on j and b is the product of their cover shares; its value is
the integral over t of (a − b)/f times the whole product. Every row takes the same walk.

A split replaces its player's factor F = t + (1 − t)·reach by two that add up to F. So it deals the
product out to its sides, and side 0 gets the *step* share₀ + lean·t/F. A row's *lean* is share₁ if
it goes to side 0, −share₀ if it goes to side 1, and zero if it has already failed on the player.

- Going down, a side's product is the split's times its step.
- Coming up, a split's *worth* is the mean of its sides', weighted by their steps. The player gains
  lean · ∫ product · (worth₀ − worth₁) · reach/F² dt.

Nothing is divided per row, and no product or worth can grow. A pair's value is half the same
integral, times the other player's (a − b)/f, for each player above the split.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from daskshap.arrays import Array, slices
from daskshap.kernels import quadrature, simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, blank, load, select, store
from daskshap.kernels.trees.dividing import divided
from daskshap.kernels.trees.ensemble import NONE, Ensemble

_ALL_ROWS = np.uint64(2**64 - 1)
_SUMS_BYTES = 2**18  # that one tree adds to, so that they stay in the L2 cache for the next
_LEAST_BLOCKS = 16  # which repay a tree's constants
_PRICES = np.array([16, 6.5, 2.5, 3, 0.35])  # nanoseconds for each kind of `work`
_SLOPE, _GAIN = 0, 1  # t/F and reach/F², for each split and node


class Walk(NamedTuple):
    """Room for one block of rows to walk one tree."""

    constants: Array
    stack: Array  # by depth, side and node: a product on the way down, and a worth on the way up
    leans: Array  # by depth
    passed: Array  # by depth and side: the rows that pass that edge and its player's earlier ones


class Pairs(NamedTuple):
    """What interactions need besides."""

    slot: Array
    partners: Array  # by split of the tree: the other players above it
    ratios: Array  # (a − b)/f by node: for a row that fails, then for one that passes each edge


_PARTNER = np.dtype([("line", np.uint32), ("passed", np.uint32), ("ratios", np.uint32)])


class Lanes:
    """The path-dependent game of one ensemble; exact unless `most_nodes` caps the quadrature."""

    rows_at_once = 2048

    def __init__(self, ensemble: Ensemble, dtype: DTypeLike, most_nodes: int | None = None) -> None:
        ensemble = ensemble if most_nodes else divided(ensemble)
        self.ensemble, self.dtype = ensemble, dtype
        self.sizes = ensemble.splits["end"][ensemble.roots] - ensemble.roots
        exact = np.array([quadrature.exact_nodes(each) for each in ensemble.path_players], np.int64)
        self.nodes = np.minimum(exact, most_nodes or exact)
        self.exact = bool((self.nodes == exact).all())
        self.rules = quadrature.rules(int(self.nodes.max(initial=1)))
        partners = np.add.reduceat(ensemble.splits["distinct"], ensemble.roots, dtype=np.int64)
        steps = self.sizes.sum(), self.sizes @ self.nodes, partners @ (self.nodes + 2)
        self._steps, self._lanes = [int(each) for each in steps], simd.lanes(dtype)

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        return float(self.work(rows, slot) @ _PRICES)

    def work(self, rows: int, slot: Array | None) -> Array:
        """Per row: splits, their nodes, their partners' nodes, constants, and bytes of sums."""
        splits, nodes, partners = self._steps
        partners = 0 if slot is None else partners
        blocks, size = -(-rows // self._lanes), self.ensemble.lines(slot) * simd.VECTOR_BYTES
        by_block = [each * blocks for each in (splits, nodes, partners)]
        return np.array([*by_block, nodes + partners, size * blocks]) / rows

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        ensemble, lanes = self.ensemble, simd.lanes(self.dtype)
        blocks, width = -(-rows // lanes), ensemble.lines(slot)
        sums = simd.zeros(blocks, width, dtype=self.dtype)
        steps = int((self.sizes * self.nodes).max())
        walk = Walk(
            np.empty(2 * steps, self.dtype),
            simd.zeros(2 * ensemble.depth + 2, self.rules.shape[2], dtype=self.dtype),
            simd.zeros(ensemble.depth, dtype=self.dtype),
            np.empty(2 * ensemble.depth, np.uint64),
        )
        pairs = None
        if slot is not None:
            partners = np.empty((self.sizes.max(), ensemble.splits["distinct"].max()), _PARTNER)
            pairs = Pairs(slot, partners, np.empty(2 * steps + self.rules.shape[2], self.dtype))
        trees = (ensemble.splits, ensemble.roots, self.nodes, self.rules)
        for some in slices(blocks, max(_LEAST_BLOCKS, _SUMS_BYTES // sums[0].nbytes)):
            _walk(*trees, answers, walk, pairs, sums, some.start, some.stop)
        return sums.transpose(1, 0, 2).reshape(width, blocks * lanes)[:, :rows]


@inlined
def _fill_constants(splits: Any, root: int, rule: Any, nodes: int, constants: Any) -> None:
    """They cost as much as a few dozen rows, so they are not kept."""
    for index in range(root, splits[root].end):
        reach, at = splits[index].reach, 2 * nodes * (index - root)
        for node in range(nodes):
            t, rest = rule[0, node], rule[0, nodes - 1 - node]
            inverse = 1 / (t + rest * reach)
            constants[np.uint64(at + 2 * node + _SLOPE)] = t * inverse
            constants[np.uint64(at + 2 * node + _GAIN)] = reach * inverse * inverse


@inlined
def _constant(walk: Walk, at: int, node: int, which: int) -> Any:
    return walk.constants[np.uint64(at + 2 * node + which)]  # unsigned: never from the end


@inlined
def _lean(split: Any, answers: Any, row: int, walk: Walk) -> Any:
    """Also notes which rows pass each of the split's edges."""
    real, passed = walk.stack.dtype.type, walk.passed
    word = answers[np.uint64(split.question), np.uint64(row // WORD)]
    first = (word ^ split.flip) >> np.uint64(row % WORD)
    alive = _ALL_ROWS if split.earlier == NONE else passed[np.uint64(split.earlier)]
    passed[np.uint64(2 * split.depth)] = alive & first
    passed[np.uint64(2 * split.depth + 1)] = alive & ~first
    return select(alive, select(first, real(split.share[1]), real(-split.share[0])), real(0))


@inlined
def _slots(split: Any, nodes: int) -> tuple[int, int, int]:
    """Where the stack holds the split's own vectors, and those of its two sides."""
    level = 2 * split.depth * nodes
    return level + (split.parent & 1) * nodes, level + 2 * nodes, level + 3 * nodes


@inlined
def _descend(split: Any, lean: Any, at: int, nodes: int, walk: Walk, both: bool) -> None:
    """`both` says whether side 1 splits again too."""
    stack, (own, side0, side1) = walk.stack, _slots(split, nodes)
    share = stack.dtype.type(split.share[0])
    store(walk.leans, split.depth, lean)
    for node in range(nodes):
        product = load(stack, own + node)
        dealt = product * (lean * _constant(walk, at, node, _SLOPE) + share)
        store(stack, side0 + node, dealt)
        if both:
            store(stack, side1 + node, product - dealt)


@inlined
def _close_leaves(split: Any, lean: Any, at: int, nodes: int, walk: Walk, pairs: Any) -> Any:
    """Like `_close`, where both sides are leaves, as at half of all splits."""
    stack, (own, terms, _) = walk.stack, _slots(split, nodes)
    mean = stack.dtype.type(split.share[0] * split.value[0] + split.share[1] * split.value[1])
    swing = lean * stack.dtype.type(split.value[0] - split.value[1])
    integral = blank(stack)
    for node in range(nodes):
        term = load(stack, own + node) * _constant(walk, at, node, _GAIN)
        integral += term
        store(stack, own + node, swing * _constant(walk, at, node, _SLOPE) + mean)
        if pairs is not None:
            store(stack, terms + node, term)
    return swing, integral


@inlined
def _close(split: Any, at: int, nodes: int, walk: Walk, pairs: Any, both: bool) -> Any:
    """Replace the split's product by its worth. Returns the two factors of the player's gain."""
    stack, (own, side0, side1) = walk.stack, _slots(split, nodes)
    lean, share = load(walk.leans, split.depth), stack.dtype.type(split.share[0])
    leaf, integral = blank(stack) + stack.dtype.type(split.value[1]), blank(stack)
    for node in range(nodes):
        other = load(stack, side1 + node) if both else leaf
        difference = load(stack, side0 + node) - other
        term = load(stack, own + node) * _constant(walk, at, node, _GAIN) * difference
        integral += term
        step = lean * _constant(walk, at, node, _SLOPE) + share
        store(stack, own + node, step * difference + other)
        if pairs is not None:
            store(stack, side0 + node, term)
    return lean, integral


@inlined
def _list_partners(splits: Any, root: int, rule: Any, nodes: int, pairs: Pairs) -> None:
    """A player's nearest edge above a split decides its (a − b)/f there."""
    for node in range(nodes):
        pairs.ratios[node] = -1 / rule[0, nodes - 1 - node]
    for index in range(root, splits[root].end):
        split, count = splits[index], 0
        for side in range(2):
            absent, at = split.reach * split.share[side], (2 * (index - root) + side + 1) * nodes
            for node in range(nodes):
                t, rest = rule[0, node], rule[0, nodes - 1 - node]
                pairs.ratios[at + node] = (1 - absent) / (t + rest * absent)
        edge = split.parent
        while edge != NONE:
            above = splits[edge >> 1]
            line = pairs.slot[split.player, above.player]
            known = line == NONE
            for other in range(count):
                known |= pairs.partners[index - root, other].line == line
            if not known:
                partner, count = pairs.partners[index - root, count], count + 1
                partner.line, partner.passed = line, 2 * above.depth + (edge & 1)
                partner.ratios = (edge - 2 * root + 1) * nodes
            edge = above.parent


@inlined
def _add_pairs(
    split: Any, number: int, factor: Any, nodes: int, walk: Walk, pairs: Any, sums: Any, block: int
) -> None:
    """Closing the split has left its integral's terms where side 0 was."""
    terms, half = _slots(split, nodes)[1], factor * 0.5
    failing = _weighted(walk.stack, terms, pairs.ratios, 0, nodes)
    for other in range(split.distinct - 1):
        partner = pairs.partners[np.uint64(number), np.uint64(other)]
        passing = _weighted(walk.stack, terms, pairs.ratios, partner.ratios, nodes)
        joint = select(walk.passed[partner.passed], passing, failing)
        line = block * sums.shape[1] + partner.line
        store(sums, line, load(sums, line) + half * joint)


@inlined
def _weighted(stack: Any, terms: int, ratios: Any, at: int, nodes: int) -> Any:
    total = blank(stack)
    for node in range(nodes):
        total += load(stack, terms + node) * ratios[np.uint64(at + node)]
    return total


@inlined
def _walk_block(
    splits: Any, root: int, nodes: int, answers: Any, walk: Walk, pairs: Any, sums: Any, block: int
) -> None:
    for index in range(root, splits[root].end):
        split, at = splits[np.uint64(index)], 2 * nodes * (index - root)
        lean = _lean(split, answers, block * sums.shape[2], walk)
        if split.branches == 2:  # apart from the next case, so that no loop has to ask
            _descend(split, lean, at, nodes, walk, True)
            continue
        if split.branches == 1:
            _descend(split, lean, at, nodes, walk, False)
            continue
        closed, (factor, integral) = index, _close_leaves(split, lean, at, nodes, walk, pairs)
        while True:  # climb while this was the last split below
            if pairs is None:
                line = block * sums.shape[1] + split.player
                store(sums, line, load(sums, line) + factor * integral)
            else:
                _add_pairs(split, closed - root, factor, nodes, walk, pairs, sums, block)
            closed = split.parent >> 1
            if closed == NONE or splits[np.uint64(closed)].end != index + 1:
                break
            split, at = splits[np.uint64(closed)], 2 * nodes * (closed - root)
            if split.branches == 2:
                factor, integral = _close(split, at, nodes, walk, pairs, True)
            else:
                factor, integral = _close(split, at, nodes, walk, pairs, False)


@compiled
def _walk(
    splits: Any,
    roots: Any,
    counts: Any,
    rules: Any,
    answers: Any,
    walk: Any,
    pairs: Any,
    sums: Any,
    first: int,
    end: int,
) -> None:
    for tree, root in enumerate(roots):
        nodes = counts[tree]
        rule = rules[nodes]
        _fill_constants(splits, root, rule, nodes, walk.constants)
        if pairs is not None:
            _list_partners(splits, root, rule, nodes, pairs)
        for block in range(first, end):
            for node in range(nodes):
                store(walk.stack, nodes + node, rule[1, node])  # a root counts as lying on side 1
            _walk_block(splits, root, nodes, answers, walk, pairs, sums, block)
