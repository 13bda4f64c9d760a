"""Each row's largest values."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled

_BLOCK = 512  # rows whose ranking stays in the L1 cache


@compiled
def largest(values: Array, top: int, sign: int) -> tuple[Array, Array]:
    """The (top, rows) players and values of (players, rows), largest first, then by position.

    `sign` is 1 or -1 for values of that sign, and 0 for all but zeros. Player -1 fills the rest.
    """
    players, rows = values.shape
    chosen, found = np.empty((top, rows), np.int32), np.empty((top, rows), values.dtype)
    size, who = np.empty(_BLOCK), np.empty(_BLOCK, np.int64)
    sizes, whos = np.empty((top, _BLOCK)), np.empty((top, _BLOCK), np.int64)
    for start in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - start)
        sizes[:], whos[:] = 0, -1
        for player in range(players):
            own = values[player, start : start + count]
            for row in range(count):
                size[row], who[row] = own[row] * sign if sign else abs(own[row]), player
            # Each rank keeps the better of two and hands on the other, for many rows at once.
            for rank in range(min(top, player + 1)):
                held, holder = sizes[rank], whos[rank]
                for row in range(count):
                    a, b, i, j = size[row], held[row], who[row], holder[row]
                    wins = (a > b) | ((a == b) & (i < j))
                    held[row], size[row] = (a, b) if wins else (b, a)
                    holder[row], who[row] = (i, j) if wins else (j, i)
        for rank in range(top):
            for row in range(count):
                chosen[rank, start + row] = whos[rank, row]
                found[rank, start + row] = values[whos[rank, row], start + row]
    return chosen, found
