"""The inner loop of the tables: each row adds the entry of its class."""

from __future__ import annotations

from typing import Any

import numpy as np

from daskshap.kernels.compiler import compiled
from daskshap.kernels.trees.grove import NONE

# Every call works out its own tables, at the cost of a few thousand rows. Classes are 16-bit.
MOST_ROWS = 32768
_WAITING = 32  # parts whose lookups are made together


@compiled
def class_buffer(rows: int) -> Any:
    """Room for the waiting parts' classes, and an empty list of their lookups.

    Holding on to each part's own array instead would fault in fresh pages every time.
    """
    classes = np.empty((_WAITING, rows), np.uint16)
    return classes, [(0, np.empty(0), classes[0]) for _ in range(0)]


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
    for row in range(len(own)):
        own[row] = of_rows[row]
    for column, line in enumerate(lines):
        if line != NONE:
            waiting.append((line, table[column], own))
    if (part + 1) % _WAITING == 0 or part + 1 == parts:
        _add(waiting, sums)
        waiting.clear()


@compiled
def _add(lookups: Any, sums: Any) -> None:
    """Each lookup is a line of `sums`, a table, and every row's place in that table.

    Four at a time share one read and write of the line, which would otherwise be half the work.
    """
    order = np.argsort(np.array([lookup[0] for lookup in lookups]))
    at = 0
    while at < len(order):
        line, a, in_a = lookups[order[at]]
        into = sums[line]
        if at + 3 < len(order) and lookups[order[at + 3]][0] == line:
            _, b, in_b = lookups[order[at + 1]]
            _, c, in_c = lookups[order[at + 2]]
            _, d, in_d = lookups[order[at + 3]]
            for row in range(len(into)):
                into[row] += (a[in_a[row]] + b[in_b[row]]) + (c[in_c[row]] + d[in_d[row]])
            at += 4
        else:
            for row in range(len(into)):
                into[row] += a[in_a[row]]
            at += 1
