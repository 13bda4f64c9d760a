"""The trees' own output, computed apart from the Shapley values so that it can check them."""

from __future__ import annotations

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled
from daskshap.kernels.simd import WORD, load, select, store
from daskshap.kernels.trees.grove import Grove

_LANES = simd.lanes(np.float64)
_EVERY_LANE = np.uint64(2**_LANES - 1)


def predict(grove: Grove, answers: Array) -> Array:
    """The grove's output for each routed row, less `grove.mean`."""
    output = np.zeros(answers.shape[1] * WORD)
    _add_leaves(grove.splits, grove.roots, grove.depth, answers, output)
    return output


@compiled
def _add_leaves(
    splits: Array,
    roots: Array,
    depth: int,
    answers: Array,
    output: Array,
) -> None:
    # Following the rows as bit masks costs a few integer operations per split for a whole vector.
    arrived = np.full(2 * depth + 2, _EVERY_LANE)
    for root in roots:
        for block in range(len(output) // _LANES):
            word, shift = block * _LANES // WORD, np.uint64(block * _LANES % WORD)
            leaf = simd.blank(output)
            for index in range(root, splits[root].end):
                split = splits[index]
                here = arrived[2 * split.depth + (split.parent & 1)]
                first = (answers[split.question, word] ^ split.flip) >> shift
                arrived[2 * split.depth + 2] = here & first
                arrived[2 * split.depth + 3] = here & ~first
                if split.branches < 2:
                    leaf = select(here & ~first, split.value[1], leaf)
                if split.branches == 0:
                    leaf = select(here & first, split.value[0], leaf)
            store(output, block, load(output, block) + leaf)
