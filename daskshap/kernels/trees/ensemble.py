"""Trees laid out for the kernels: thousands of splits of one output, in depth-first order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled
from daskshap.kernels.trees.routing import Questions, distinct_questions
from daskshap.kernels.trees.tree import LEAF, Tree

# Bounds both the answers held per row and the length of any float32 sum.
MOST_SPLITS = 32768
LONG_PATH = 13  # players; trees with one stand apart, so that the others can use tables

NONE = -1

# An edge is numbered 2 × split + side. Where only one child is a leaf, it is on side 1.
SPLIT = np.dtype(
    [
        ("flip", np.uint64),  # all ones if side 0 is the right child
        ("share", np.float64, 2),  # of the cover, on each side
        ("value", np.float64, 2),  # on a side that is a leaf, less the tree's mean
        ("reach", np.float64),  # product of the shares of earlier edges on this player
        ("question", np.int32),
        ("player", np.int32),  # index into the ensemble's players
        ("branches", np.int32),  # children that split again
        ("depth", np.int32),
        ("parent", np.int32),  # the edge that leads here
        ("earlier", np.int32),  # 2 × depth + side of the nearest edge above on this player
        ("end", np.int32),  # one past the last split below
        ("distinct", np.int32),  # players on the path, this split's included
    ],
    align=True,
)


class Nodes(NamedTuple):
    children: Array
    player: Array
    cover: Array
    value: Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    output: int
    mean: float  # over the training rows, as the covers weigh them
    splits: Array
    roots: Array
    players: Array
    questions: Questions
    depth: int  # levels of splits in the deepest tree

    @property
    def path_players(self) -> Array:
        """The most on any path of each tree."""
        return np.maximum.reduceat(self.splits["distinct"], self.roots)

    @cached_property
    def largest_tree(self) -> int:
        """In splits."""
        return int((self.splits["end"][self.roots] - self.roots).max())

    def lines(self, slot: Array | None) -> int:
        """How many sums a row has: one per player, or one per pair that `slot` numbers."""
        return len(self.players) if slot is None else int(slot.max(initial=NONE)) + 1


def ensembles_of(trees: Sequence[Tree], player_of: Array) -> list[Ensemble]:
    """Lay the trees out. `player_of` gives each feature's player."""
    ensembles = []
    for batch in _batches(trees):
        whole = _ensemble(batch, player_of)
        long = np.zeros(len(batch), bool)
        long[[tree.left[0] != LEAF for tree in batch]] = whole.path_players >= LONG_PATH
        if long.any() and not long.all():
            ensembles += [
                _ensemble(list(compress(batch, each)), player_of) for each in (long, ~long)
            ]
        else:
            ensembles.append(whole)
    return ensembles


def _batches(trees: Sequence[Tree]) -> Iterator[list[Tree]]:
    batch: list[Tree] = []
    splits = 0
    for tree in sorted(trees, key=lambda tree: tree.output):
        full = splits + len(tree.left) // 2 > MOST_SPLITS
        if batch and (full or tree.output != batch[0].output):
            yield batch
            batch, splits = [], 0
        batch.append(tree)
        splits += len(tree.left) // 2
    if batch:
        yield batch


def _ensemble(trees: list[Tree], player_of: Array) -> Ensemble:
    sizes = [len(tree.left) for tree in trees]
    firsts = np.cumsum([0, *sizes[:-1]])

    def joined(name: str, dtype: Any) -> Array:
        whole = np.empty(sum(sizes), dtype)
        for first, size, tree in zip(firsts.tolist(), sizes, trees, strict=True):
            whole[first : first + size] = getattr(tree, name)
        return whole

    children = np.column_stack([joined("left", np.int64), joined("right", np.int64)])
    leaf = children[:, :1] == LEAF
    children = np.where(leaf, LEAF, children + np.repeat(firsts, sizes)[:, None])
    feature = joined("feature", np.int64)
    player = player_of.take(feature, mode="clip")  # leaves and pruned nodes name no feature
    nodes = Nodes(children, player, joined("cover", np.float64), joined("value", np.float64))

    splits = np.zeros(len(children) // 2, SPLIT)
    order, mean = lay_out(nodes, firsts, splits)
    splits = splits[: len(order)]
    players, splits["player"] = np.unique(splits["player"], return_inverse=True)
    categories = {
        first + node: codes
        for first, tree in zip(firsts, trees, strict=True)
        for node, codes in tree.categories.items()
    }
    questions, splits["question"] = distinct_questions(
        feature[order],
        joined("threshold", np.float64)[order],
        joined("missing_left", np.bool_)[order],
        joined("zero_is_missing", np.bool_)[order],
        {int(at): categories[order[at]] for at in np.flatnonzero(np.isin(order, list(categories)))},
    )
    roots = np.flatnonzero(splits["parent"] == NONE)
    depth = int(splits["depth"].max(initial=0)) + 1
    players = players.astype(np.int64)
    return Ensemble(trees[0].output, mean, splits, roots, players, questions, depth)


@compiled
def lay_out(nodes: Nodes, firsts: Array, splits: Array) -> tuple[Array, float]:
    """Fill `splits`. Returns each split's node, and the sum of the trees' means."""
    order = np.empty(len(splits), np.int64)
    weight = np.empty(len(splits))
    pending = np.empty((len(splits) + 1, 2), np.int64)
    count, total = 0, 0.0
    for first in firsts:
        if nodes.children[first, 0] == LEAF:
            total += nodes.value[first]
            continue
        root, mean, waiting = count, 0.0, 1
        pending[0, 0], pending[0, 1] = first, NONE
        while waiting:
            waiting -= 1
            node, parent = pending[waiting, 0], pending[waiting, 1]
            order[count] = node
            split = splits[count]
            split.player, split.parent = nodes.player[node], parent
            split.earlier, split.reach, split.distinct, weight[count] = NONE, 1.0, 1, 1.0
            edge = parent
            while edge != NONE and splits[edge >> 1].player != split.player:
                edge = splits[edge >> 1].parent
            if edge != NONE:
                same = splits[edge >> 1]
                split.earlier = 2 * same.depth + (edge & 1)
                split.reach = same.reach * same.share[edge & 1]
            if parent != NONE:
                above = splits[parent >> 1]
                split.depth = above.depth + 1
                split.distinct = above.distinct + (edge == NONE)
                weight[count] = weight[parent >> 1] * above.share[parent & 1]

            flip = int(nodes.children[nodes.children[node, 0], 0] == LEAF)
            split.flip = np.uint64(-flip)
            cover = nodes.cover[nodes.children[node, 0]] + nodes.cover[nodes.children[node, 1]]
            for side in (1, 0):
                child = nodes.children[node, side ^ flip]
                # No training row came here, so neither side is the likelier.
                split.share[side] = nodes.cover[child] / cover if cover > 0 else 0.5
                if nodes.children[child, 0] == LEAF:
                    split.value[side] = nodes.value[child]
                    mean += weight[count] * split.share[side] * nodes.value[child]
                else:
                    pending[waiting, 0], pending[waiting, 1] = child, 2 * count + side
                    waiting += 1
                    split.branches += 1
            count += 1
            split.end = count

        for index in range(count - 1, root - 1, -1):
            split = splits[index]
            # Centred leaves keep a large common offset from cancelling in every sum.
            for side in range(split.branches, 2):
                split.value[side] -= mean
            if split.parent != NONE:
                above = splits[split.parent >> 1]
                above.end = max(above.end, split.end)
        total += mean
    return order[:count], total


def pair_slots(ensemble: Ensemble) -> tuple[Array, Array]:
    """Number the pairs of players that share a path; no other pair can interact.

    Returns the numbers by the ensemble's own player indices, and the pairs as (2, pairs) players.
    """
    player, parent = ensemble.splits["player"], ensemble.splits["parent"] >> 1
    together = np.zeros((len(ensemble.players),) * 2, np.bool_)
    below = above = np.arange(len(player))
    while len(below):
        together[player[below], player[above]] = True
        above = parent[above]
        below, above = below[above != NONE], above[above != NONE]
    first, second = np.nonzero(np.triu(together | together.T, 1))
    slot = np.full(together.shape, NONE, np.int32)
    slot[first, second] = slot[second, first] = np.arange(len(first))
    return slot, ensemble.players[np.array([first, second])]
