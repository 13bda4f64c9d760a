"""Loops that hash the cells of a table. Output folders store the results, so they cannot change."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined

_FRACTION = np.uint64(0x5851F42D4C957F2D)  # sets the bits of a fraction apart from an integer's
_TEXT = np.uint64(0x14057B7EF767814F)


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@compiled
def add_words(words: Array, present: Array, salt: np.uint64, hashes: Array) -> None:
    """A missing value adds nothing, so it is the same as a column that is not there."""
    for row in range(len(words)):
        hashes[row] += _mixed(words[row] ^ salt) * np.uint64(present[row])


@compiled
def float_words(numbers: Array, bits: Array, words: Array) -> None:
    """A whole number has the word of the integer that it equals."""
    for row in range(len(numbers)):
        number = numbers[row]
        if number == np.floor(number) and abs(number) < 2.0**63:
            words[row] = np.uint64(np.int64(number))
        else:
            words[row] = bits[row] ^ _FRACTION


@compiled
def text_words(offsets: Array, content: Array, words: Array) -> None:
    for row in range(len(words)):
        start, end = offsets[row], offsets[row + 1]
        word = _TEXT + np.uint64(end - start)
        for first in range(start, end, 8):
            block = np.uint64(0)
            for at in range(first, min(first + 8, end)):
                block = block << np.uint64(8) | np.uint64(content[at])
            word = _mixed(word) ^ block
        words[row] = _mixed(word)
