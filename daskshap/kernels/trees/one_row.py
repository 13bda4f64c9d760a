"""The sums of `lanes.py` for a row or two, with the quadrature's nodes in the vector lanes."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import entries, quadrature
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH, load_entry, store_entry
from daskshap.kernels.simd import WORD
from daskshap.kernels.trees.ensemble import NONE, Ensemble

_PRICES = np.array([16.0])  # nanoseconds for each kind of `work`


class OneRow:
    """The path-dependent game of one ensemble."""

    exact = True
    rows_at_once = WORD

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        nodes, weights = quadrature.rule(quadrature.exact_nodes(int(ensemble.path_players.max())))
        # Nodes are independent, so a long rule takes several turns. Spare lanes weigh nothing.
        rule = np.full((3, -(-len(nodes) // WIDTH) * WIDTH), [[0.5], [0.5], [0]])
        rule[:, : len(nodes)] = nodes, nodes[::-1], weights
        self._rules = rule.reshape(3, -1, WIDTH).swapaxes(0, 1).copy()
        self._work = np.array([len(ensemble.splits) * len(self._rules)])

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        return float(self._work[0] * _PRICES[0]) if slot is None else np.inf

    def work(self, rows: int, slot: Array | None) -> Array:
        return self._work

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        ensemble = self.ensemble
        sums = np.zeros((rows, len(ensemble.players), WIDTH))
        room = entries.zeros(6 * ensemble.largest_tree + 1, np.float64)
        _walk(ensemble.splits, ensemble.roots, self._rules, answers, room, sums)
        return np.asarray(sums.sum(axis=2).T)


@inlined
def goes_first(split: Any, answers: Any, row: int) -> int:
    """1 if the row takes side 0 of the split."""
    word = answers[np.uint64(split.question), np.uint64(row // WORD)] ^ split.flip
    return np.int64(word >> np.uint64(row % WORD) & np.uint64(1))  # type: ignore[return-value]


@compiled
def _walk(splits: Any, roots: Any, rules: Any, answers: Any, room: Any, sums: Any) -> None:
    """The room has each edge's product and worth, and each split's step and gain."""
    most = len(room) // 6
    edges, steps = room[: 4 * most + 1], room[4 * most + 1 :]
    passed = np.ones(2 * most + 3, np.int64)  # by depth and side, after one for "no earlier edge"
    for row in range(len(sums)):
        for rule in rules:
            for root in roots:
                _down(splits, root, rule, answers, row, passed, edges, steps)
                _up(splits, root, edges, steps, sums[row])


@inlined
def _place(split: Any, root: int) -> Any:
    """Of the edge that leads to the split. The one that leads to the root is 0."""
    return max(split.parent - 2 * root + 1, 0)


@inlined
def _down(
    splits: Any, root: int, rule: Any, answers: Any, row: int, passed: Any, edges: Any, steps: Any
) -> None:
    t, rest = load_entry(rule, 0), load_entry(rule, 1)
    store_entry(edges, 0, load_entry(rule, 2))
    for index in range(root, splits[root].end):
        split, own = splits[np.uint64(index)], 2 * (index - root)
        first, alive = goes_first(split, answers, row), passed[np.uint64(split.earlier - NONE)]
        passed[np.uint64(2 * split.depth + 1)] = alive & first
        passed[np.uint64(2 * split.depth + 2)] = alive & (1 - first)
        lean = alive * (first * split.share[1] - (1 - first) * split.share[0])
        inverse = 1.0 / (t + rest * split.reach)
        step = t * inverse * lean + split.share[0]
        product = load_entry(edges, _place(split, root))
        dealt = product * step
        store_entry(steps, own, step)
        store_entry(steps, own + 1, product * inverse * inverse * (lean * split.reach))
        store_entry(edges, own + 1, dealt)
        store_entry(edges, own + 2, product - dealt)


@inlined
def _up(splits: Any, root: int, edges: Any, steps: Any, sums: Any) -> None:
    """An edge's worth takes the place of its product."""
    for index in range(splits[root].end - 1, root - 1, -1):
        split, own = splits[np.uint64(index)], 2 * (index - root)
        first = _worth(split, 0, edges, own + 1)
        second = _worth(split, 1, edges, own + 2)
        gain = load_entry(steps, own + 1) * (first - second)
        store_entry(sums, split.player, load_entry(sums, split.player) + gain)
        store_entry(edges, _place(split, root), load_entry(steps, own) * (first - second) + second)


@inlined
def _worth(split: Any, side: int, edges: Any, place: int) -> Any:
    """Without a branch. The value of a side that splits again is 0."""
    return load_entry(edges, place) * np.float64(split.branches > side) + split.value[side]
