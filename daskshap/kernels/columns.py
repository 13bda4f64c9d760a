"""Passes over wide tables, for which NumPy would take several, or miss the cache."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled


@compiled
def sums_and_sizes(values: Array) -> tuple[Array, Array]:
    """Over the players of (outputs, players, rows): the values' sums, and their sizes' sums."""
    sums, sizes = np.zeros((2, values.shape[0], values.shape[2]))
    for output in range(values.shape[0]):
        total, size = sums[output], sizes[output]
        for player in range(values.shape[1]):
            line = values[output, player]
            for row in range(len(line)):
                total[row] += line[row]
                size[row] += abs(line[row])
    return sums, sizes
