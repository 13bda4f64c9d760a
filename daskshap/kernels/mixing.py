"""The rows that a black box is asked about: part a row's own, part a background row's."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled


@compiled
def mix(rows: Array, background: Array, row_of: Array, present: Array, player_of: Array) -> Array:
    """(features, coalitions × background rows), from (coalitions, players) and each one's row."""
    features, size = background.shape
    mixed = np.empty((features, len(row_of), size))
    for feature in range(features):
        for coalition in range(len(row_of)):
            # A choice per cell, not a branch per coalition, which would often be mispredicted.
            own, keep = rows[feature, row_of[coalition]], present[coalition, player_of[feature]]
            for other in range(size):
                theirs = background[feature, other]
                mixed[feature, coalition, other] = own if keep else theirs
    return mixed.reshape(features, len(row_of) * size)


@compiled
def walk(rows: Array, starts: Array, rank: Array, player_of: Array, first: int, end: int) -> Array:
    """(features, rows × walks × 2 × steps): some steps' rows, between each start and its row.

    `starts` is (features, rows × walks), and `rank` has each walk's order of the players. A walk
    is taken in that order, and then in the opposite one, of which the last step comes first.
    """
    walks, steps = len(rank), end - first
    per_row = walks // rows.shape[1]
    mixed = np.empty((len(rows), walks, 2, steps))
    for feature in range(len(rows)):
        for number in range(walks):
            own, theirs = rows[feature, number // per_row], starts[feature, number]
            turn = rank[number, player_of[feature]] - first
            for step in range(steps):
                mixed[feature, number, 0, step] = own if step >= turn else theirs
            for step in range(steps):
                mixed[feature, number, 1, step] = theirs if step >= turn else own
    return mixed.reshape(len(rows), walks * 2 * steps)
