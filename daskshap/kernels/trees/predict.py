"""The trees' own output, computed apart from the Shapley values so that it can check them."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, count_bits, load, select, store
from daskshap.kernels.trees.ensemble import Ensemble
from daskshap.kernels.trees.routing import widened

_WORDS = simd.lanes(np.uint64)
_LANES = simd.lanes(np.uint32)
_ALL_ROWS = np.uint64(2**64 - 1)


def predict(ensemble: Ensemble, answers: Array, rows: int) -> Array:
    """The ensemble's output for each routed row, less `ensemble.mean`."""
    output = np.zeros(rows)
    # With a few rows, following each down is cheaper than visiting every split.
    add = _add_by_row if rows <= 16 else _add_by_split
    if rows > 16:
        answers = widened(answers, _WORDS)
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
    """Rows follow a tree as bit masks, thousands at once, and end as bits of a leaf's number.

    Leaves are numbered by a Gray code, so each changes one bit for all the rows of later leaves.
    """
    arrived = np.full((2 * depth + 2, _WORDS), _ALL_ROWS)
    planes, values = np.empty((32, _WORDS), np.uint64), np.empty(2 * len(splits) + 2)
    numbers = np.empty(_WORDS * WORD, np.uint32)
    for vector in range(answers.shape[1] // _WORDS):
        for root in roots:
            bits = int(np.log2(splits[root].end - root + 1)) + 1
            planes[:bits], leaves, number, later = 0, 0, 0, load(arrived, 1)
            for index in range(root, splits[root].end):
                split = splits[np.uint64(index)]
                place = split.question * (answers.shape[1] // _WORDS) + vector
                here = load(arrived, 2 * split.depth + (split.parent & 1))
                first = here & (load(answers, place) ^ split.flip)
                store(arrived, 2 * split.depth + 2, first)
                store(arrived, 2 * split.depth + 3, here ^ first)
                for side in range(split.branches, 2):
                    values[np.uint64(number)], leaves = split.value[side], leaves + 1
                    later = later ^ load(arrived, 2 * split.depth + 2 + side)
                    bit = count_bits(np.uint64((leaves & -leaves) - 1))
                    store(planes, bit, load(planes, bit) ^ later)
                    number ^= 1 << bit
            used = int(np.log2(leaves - 1)) + 1
            own = output[vector * len(numbers) : (vector + 1) * len(numbers)]
            _add_leaves(planes, used, values, numbers, own)


@inlined
def _add_leaves(planes: Any, bits: int, values: Any, numbers: Any, output: Any) -> None:
    for row in range(0, len(output), _LANES):
        number = simd.blank(numbers)
        step = number + np.uint32(1)
        for bit in range(bits):
            mask = planes[np.uint64(bit), np.uint64(row // WORD)] >> np.uint64(row % WORD)
            number, step = select(mask, number + step, number), step + step
        store(numbers, row // _LANES, number)
    for row in range(len(output)):
        output[np.uint64(row)] += values[numbers[np.uint64(row)]]
