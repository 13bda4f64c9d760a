"""Divide trees in two by their leaves' players, so that few splits need the longest quadrature.

A tree is the sum of one with only its short paths, and one with only its long ones. In a forest,
one leaf in thirty may need the last two nodes.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled
from daskshap.kernels.trees.ensemble import NONE, SPLIT, Ensemble, Nodes, lay_out
from daskshap.kernels.trees.tree import LEAF

_SPLIT_COST = 0.8  # besides its nodes, in units of one
_WORTHWHILE = 0.95
_LEAST_PLAYERS = 11  # on shorter paths it gains nothing


def divided(ensemble: Ensemble) -> Ensemble:
    """One with the same Shapley values, though not the same mean."""
    splits, most = ensemble.splits, int(ensemble.path_players.max())
    if most < _LEAST_PLAYERS:
        return ensemble
    own, below, longest = splits["distinct"], _most_players_below(splits), (most + 1) // 2

    def cost(nodes: int) -> float:
        short, long = (own <= 2 * nodes).sum(), (below > 2 * nodes).sum()
        return float(short * (nodes + _SPLIT_COST) + long * (longest + _SPLIT_COST))

    nodes = min(range(1, longest), key=cost)
    if cost(nodes) > _WORTHWHILE * cost(longest):
        return ensemble
    is_short = own <= 2 * nodes
    first = _pruned(ensemble, is_short, is_short)
    second = _pruned(ensemble, below > 2 * nodes, ~is_short)
    second["end"] += len(first)
    second["parent"] += np.where(second["parent"] == NONE, 0, 2 * len(first))
    both = np.concatenate([first, second], dtype=SPLIT)
    return replace(ensemble, splits=both, roots=np.flatnonzero(both["parent"] == NONE))


def _pruned(ensemble: Ensemble, kept: Array, valued: Array) -> Array:
    """The splits that are `kept`, with leaves of 0 except at those that are `valued`."""
    splits = ensemble.splits
    # Edges serve as the nodes, and the roots follow them.
    count, roots = 2 * len(splits), ensemble.roots
    node_of = splits["parent"].astype(np.int64)
    node_of[roots] = count + np.arange(len(roots))
    split_at = np.zeros(count + len(roots), np.int64)
    split_at[node_of] = np.arange(len(splits))
    children = np.full((len(split_at), 2), LEAF)
    children[node_of[kept]] = np.arange(count).reshape(-1, 2)[kept]
    cover, value = (
        np.append(each, np.zeros(len(roots)))
        for each in (splits["share"], splits["value"] * valued[:, None])
    )
    nodes = Nodes(children, splits["player"][split_at].astype(np.int64), cover, value)
    pruned = np.zeros(kept.sum(), SPLIT)
    old = splits[split_at[lay_out(nodes, node_of[roots], pruned)[0]]]
    pruned["question"] = old["question"]
    pruned["flip"] ^= old["flip"]
    return pruned


@compiled
def _most_players_below(splits: Any) -> Array:
    below = splits["distinct"].copy()
    for index in range(len(splits) - 1, -1, -1):
        if splits[index].parent != NONE:
            above = splits[index].parent >> 1
            below[above] = max(below[above], below[index])
    return below  # type: ignore[no-any-return]
