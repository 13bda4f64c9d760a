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
