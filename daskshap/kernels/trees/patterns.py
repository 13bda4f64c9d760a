"""Sort rows into classes by the players that they fail on the way to a leaf.

A *subtree* is a small one, or only the leaves of its first split where it is too large. Its key
has one bit for each player above it (has the row failed there?) and one for each of its own splits.
Rows with equal keys get equal values from the subtree's leaves, so each key is worked out once.
"""

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.simd import WORD, blank, select, store
from daskshap.kernels.trees.ensemble import NONE

KEY_BITS = 8  # larger subtrees mean fewer lookups per row, but more keys to work out
_ONE = np.uint64(1)


class Subtree(NamedTuple):
    first: int  # split
    above: int  # players on the way to it
    players: Array  # by slot: those above, then the subtree's own
    slot: Array  # of each of its splits' players
    keys: Array  # (classes, words)
    classes: Array  # of each row


@compiled
def find_subtrees(splits: Array) -> Array:
    """Each subtree's first split, its end, its number of leaves and the bits of its key."""
    subtrees = np.empty((len(splits), 4), np.int64)
    count = index = 0
    while index < len(splits):
        split = splits[index]
        above = 0 if split.parent == NONE else splits[split.parent >> 1].distinct
        whole = above + split.end - index <= KEY_BITS
        end = split.end if whole else index + 1
        leaves = end - index + 1 if whole else 2 - split.branches
        subtrees[count, 0], subtrees[count, 1] = index, end
        subtrees[count, 2], subtrees[count, 3] = leaves, above + end - index
        count += leaves > 0
        index = end
    return subtrees[:count]


@compiled
def classify(splits: Any, subtree: Any, answers: Any, answer_of: Any, rows: int) -> Subtree:
    """`answer_of` gives the row of `answers` for each question."""
    first, end, bits = subtree[0], subtree[1], subtree[3]
    planes = np.zeros((bits, answers.shape[1]), np.uint64)
    players, slot = np.empty(bits, np.int64), np.empty(end - first, np.int64)
    used, edge = 0, splits[first].parent
    while edge != NONE:
        at, used = _slot(players, used, splits[edge >> 1].player)
        _mark_failures(splits[edge >> 1], edge & 1, answers, answer_of, planes, at)
        edge = splits[edge >> 1].parent
    above = used
    for own in range(end - first):
        slot[own], used = _slot(players, used, splits[first + own].player)
        _mark_failures(splits[first + own], 0, answers, answer_of, planes, above + own)

    classes, examples = _group(planes, rows)
    keys = np.zeros((len(examples), -(-bits // WORD)), np.uint64)
    for index, row in enumerate(examples):
        for bit in range(bits):
            keys[index, bit // WORD] |= bit_of(planes, bit, row) << np.uint64(bit % WORD)
    return Subtree(first, above, players[:used], slot, keys, classes)


@inlined
def bit_of(words: Any, row: int, bit: int) -> Any:
    return words[np.uint64(row), np.uint64(bit // WORD)] >> np.uint64(bit % WORD) & _ONE


@inlined
def _slot(players: Any, used: int, player: int) -> tuple[int, int]:
    for at in range(used):
        if players[at] == player:
            return at, used
    players[used] = player
    return used, used + 1


@inlined
def _mark_failures(
    split: Any, side: int, answers: Any, answer_of: Any, planes: Any, at: int
) -> None:
    flip, question = (split.flip if side else ~split.flip), answer_of[split.question]
    for word in range(planes.shape[1]):
        planes[at, word] |= answers[question, word] ^ flip


@compiled
def _group(planes: Array, rows: int) -> tuple[Array, Array]:
    """Number the distinct keys, and find a row of each.

    Classes are split by a few more bits at a time, which needs no hashing and suits any length.
    """
    classes = np.zeros(rows, np.uint32)
    examples = np.empty(min(rows, 1 << min(len(planes), 40)), np.int64)
    digits = np.empty(planes.shape[1] * WORD, np.uint8)
    count, done = 1, 0
    while done < len(planes):
        width = min(len(planes) - done, KEY_BITS if done == 0 else 3)
        for word in range(planes.shape[1]):
            digit = blank(digits)
            for bit in range(width):
                digit += select(planes[done + bit, word], np.uint8(1 << bit), np.uint8(0))
            store(digits, word, digit)
        numbers = np.full(count << width, NONE, np.int32)
        count = 0
        for row in range(rows):
            at = np.uint64(classes[row]) << np.uint64(width) | np.uint64(digits[row])
            if numbers[at] == NONE:
                numbers[at], examples[count] = count, row
                count += 1
            classes[row] = numbers[at]
        done += width
    return classes, examples[:count]


@compiled
def failures(splits: Any, subtree: Subtree, leaf: int) -> tuple[Array, Array]:
    """For the edge `leaf`: the slots that each class fails, and the first to fail the same."""
    failed = subtree.keys.copy()
    classes, _ = failed.shape
    for bit in range(subtree.above, subtree.above + len(subtree.slot)):
        for index in range(classes):
            failed[index, bit // WORD] &= ~(_ONE << np.uint64(bit % WORD))
    edge = leaf
    while edge >> 1 >= subtree.first:
        own = (edge >> 1) - subtree.first
        slot = subtree.slot[own]
        for index in range(classes):
            fails = bit_of(subtree.keys, index, subtree.above + own) ^ np.uint64(edge & 1)
            failed[index, slot // WORD] |= fails << np.uint64(slot % WORD)
        edge = splits[edge >> 1].parent

    same = np.arange(classes)
    if len(subtree.players) <= KEY_BITS:  # a longer key is hardly more than its leaf's pattern
        seen = np.full(1 << len(subtree.players), NONE)
        for index in range(classes):
            if seen[failed[index, 0]] == NONE:
                seen[failed[index, 0]] = index
            same[index] = seen[failed[index, 0]]
    return failed, same
