"""The tables' inner loop against plain indexing."""

import numba
import numpy as np
import pytest

from daskshap.kernels.trees.lookups import blank_sums, class_buffer, look_up


@numba.njit
def add_parts(parts, sums):
    classes, waiting = class_buffer(sums)
    for number, (table, lines, of_rows) in enumerate(parts):
        look_up(table, lines, of_rows, number, len(parts), classes, waiting, sums)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [1, 64, 1001])
def test_lookups_equal_plain_indexing(dtype, rows):
    rng = np.random.default_rng(rows)
    parts, expected = numba.typed.List(), np.zeros((5, rows))
    for size in [1, 31, 32, 33, 64, 255, 256, 257, 1000] * 9:  # around the shuffles' limits
        table = rng.integers(-999, 999, (3, size)).astype(float)  # whole numbers add exactly
        lines, of_rows = rng.permutation(5)[:3], rng.integers(size, size=rows, dtype=np.uint32)
        expected[lines] += table[:, of_rows]
        parts.append((table, lines, of_rows))
    sums = blank_sums(5, rows, dtype)
    add_parts(parts, sums)
    np.testing.assert_array_equal(sums[:, :rows], expected)
