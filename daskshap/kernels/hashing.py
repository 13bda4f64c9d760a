"""Randomness that depends on a row's content alone, and so not on where or when it is explained."""

import numpy as np

from daskshap.arrays import Array, slices

_GOLDEN = 0x9E3779B97F4A7C15
_CACHED = 2**14  # words at a time, which stay in the cache through all steps


def scrambled(words: Array) -> Array:
    """The SplitMix64 finaliser: every input bit moves every output bit."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(words ^ words >> np.uint64(31))


def number_words(numbers: Array) -> Array:
    """Bits that are equal when the numbers are, whatever their kind of zero or NaN."""
    return np.where(np.isnan(numbers), np.nan, numbers + 0.0).view(np.uint64)


def combined(columns: Array, seed: int) -> Array:
    """One hash per row of (columns, rows) words."""
    salts = stream(np.array([seed], np.uint64), len(columns)).T
    hashes = np.zeros(columns.shape[1], np.uint64)
    for some in slices(columns.shape[1], _CACHED // max(len(columns), 1)):
        hashes[some] = scrambled(columns[:, some] ^ salts).sum(axis=0, dtype=np.uint64)
    return scrambled(hashes)


def stream(hashes: Array, count: int, start: int = 0) -> Array:
    """(hashes, count) random words."""
    steps = np.arange(start + 1, start + count + 1, dtype=np.uint64) * np.uint64(_GOLDEN)
    return scrambled(hashes[:, None] + steps)


def orders(hashes: Array, players: int, count: int, start: int = 0) -> Array:
    """(hashes, count, players): uniformly random orders of the players."""
    draws = stream(hashes, count * players, start * players)
    return draws.reshape(len(hashes), count, players).argsort(axis=2)
