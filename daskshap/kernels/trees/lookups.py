"""The inner loop of the tables: each row adds the entry of its class."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled
from daskshap.kernels.shuffles import PAGE, add_shuffled
from daskshap.kernels.trees.ensemble import NONE

# Every call works out its own tables, at the cost of a few thousand rows. Classes are 16-bit.
MOST_ROWS = 32768
_WAITING = 32  # parts whose lookups are made together


def blank_sums(lines: int, rows: int, dtype: DTypeLike) -> Array:
    """Zeros as (lines, rows), padded to whole vectors."""
    vectors = simd.zeros(lines, -(-rows // simd.lanes(dtype)), dtype=dtype)
    return vectors.reshape(lines, vectors.shape[1] * vectors.shape[2])


@compiled
def class_buffer(sums: Any) -> Any:
    """Room for the waiting parts' classes, and an empty list of their lookups.

    Holding on to each part's own array instead would fault in fresh pages every time.
    """
    classes = np.zeros((_WAITING, sums.shape[1]), np.uint16)
    return classes, [(0, sums[0], classes[0]) for _ in range(0)]


@compiled
def look_up(
    table: Any,
    lines: Any,
    of_rows: Any,
    part: int,
    parts: int,
    classes: Any,
    waiting: Any,
    sums: Any,
) -> None:
    """Add a part's (columns, classes) table to some lines of `sums`, by the last part at latest."""
    own = classes[part % _WAITING]
    for row in range(len(of_rows)):
        own[row] = of_rows[row]
    paged = np.zeros((len(table), -(-table.shape[1] // PAGE) * PAGE), sums.dtype)
    for column, line in enumerate(lines):
        for each in range(table.shape[1]):
            paged[column, each] = table[column, each]
        if line != NONE:
            waiting.append((line, paged[column], own))
    if (part + 1) % _WAITING == 0 or part + 1 == parts:
        _add(waiting, sums)
        while waiting:  # Numba's `clear` would never free the tables
            waiting.pop()


@compiled
def _add(lookups: Any, sums: Any) -> None:
    """Each lookup is a line of `sums`, a table, and every row's place in that table.

    Tables too large for a shuffle are gathered, four per pass over the sums: reading and writing
    the line would otherwise be half the work.
    """
    left = []
    for at in np.argsort(np.array([lookup[0] for lookup in lookups])):
        line, table, places = lookups[at]
        if not add_shuffled(table, places, sums[line]):
            left.append(lookups[at])
    at = 0
    while at < len(left):
        line, a, in_a = left[at]
        into = sums[line]
        if at + 3 < len(left) and left[at + 3][0] == line:
            (_, b, in_b), (_, c, in_c), (_, d, in_d) = left[at + 1], left[at + 2], left[at + 3]
            for row in range(len(into)):
                into[row] += (a[in_a[row]] + b[in_b[row]]) + (c[in_c[row]] + d[in_d[row]])
            at += 4
        else:
            for row in range(len(into)):
                into[row] += a[in_a[row]]
            at += 1
