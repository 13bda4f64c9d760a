"""The trees' own output, computed apart from the Shapley values so that it can check them."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, load, select, store
from daskshap.kernels.trees.ensemble import Ensemble

_WORDS = simd.lanes(np.uint64)
_LANES = simd.lanes(np.uint32)
_ALL_ROWS = np.uint64(2**64 - 1)


def predict(ensemble: Ensemble, answers: Array, rows: int) -> Array:
    """The ensemble's output for each routed row, less `ensemble.mean`."""
    output = np.zeros(rows)
    # With a few rows, following each down is cheaper than visiting every split.
    add = _add_by_row if rows <= 16 else _add_by_split
    add(ensemble.splits, ensemble.roots, ensemble.depth, answers, output)
    return output


@compiled
def _add_by_row(splits: Array, roots: Array, depth: int, answers: Array, output: Array) -> None:
    for row in range(len(output)):
        for index in roots:
            while True:
                split = splits[index]
                first = answers[split.question, 0] ^ split.flip
                side = 1 - int(first >> np.uint64(row) & np.uint64(1))
                if side >= split.branches:
                    output[row] += split.value[side]
                    break
                index = splits[index + 1].end if side else index + 1


@compiled
def _add_by_split(splits: Array, roots: Array, depth: int, answers: Array, output: Array) -> None:
    """Rows follow a tree as bit masks, thousands at once, and end as bits of a leaf's number."""
    arrived = np.full((2 * depth + 2, _WORDS), _ALL_ROWS)
    planes, values = np.empty((32, _WORDS), np.uint64), np.empty(len(splits) + 1)
    numbers, words = np.empty(_LANES, np.uint32), np.zeros(_WORDS, np.uint64)
    for start in range(0, len(output), _WORDS * WORD):
        width = min(_WORDS, answers.shape[1] - start // WORD)
        for root in roots:
            bits = int(np.log2(splits[root].end - root)) + 1
            planes[:bits], leaves = 0, 0
            for index in range(root, splits[root].end):
                split = splits[index]
                for word in range(width):
                    at = np.uint64(start // WORD + word)
                    words[word] = answers[np.uint64(split.question), at]
                here = load(arrived, 2 * split.depth + (split.parent & 1))
                first = here & (load(words, 0) ^ split.flip)
                store(arrived, 2 * split.depth + 2, first)
                store(arrived, 2 * split.depth + 3, here ^ first)
                for side in range(split.branches, 2):
                    _mark(planes, leaves, load(arrived, 2 * split.depth + 2 + side))
                    values[leaves] = split.value[side]
                    leaves += 1
            _add_leaves(planes, bits, values, numbers, output[start : start + _WORDS * WORD])


@inlined
def _mark(planes: Any, leaf: int, rows: Any) -> None:
    bit = 0
    while leaf >> bit:
        if leaf >> bit & 1:
            store(planes, bit, load(planes, bit) ^ rows)
        bit += 1


@inlined
def _add_leaves(planes: Any, bits: int, values: Any, numbers: Any, output: Any) -> None:
    for row in range(0, len(output), _LANES):
        number = simd.blank(numbers)
        for bit in range(bits):
            mask = planes[bit, row // WORD] >> np.uint64(row % WORD)
            number += select(mask, np.uint32(1 << bit), np.uint32(0))
        store(numbers, 0, number)
        for lane in range(min(_LANES, len(output) - row)):
            output[np.uint64(row + lane)] += values[numbers[lane]]
