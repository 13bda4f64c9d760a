"""The inner loop of the tables: each row adds the entry of its class."""

from __future__ import annotations

from typing import Any

import numpy as np

from daskshap.kernels.compiler import compiled


@compiled
def add_lookups(lookups: Any, sums: Any) -> None:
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
