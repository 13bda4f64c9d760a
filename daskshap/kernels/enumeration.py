"""Shapley values and interactions from the worth of every coalition.

Worths lie along the last axis; bit j of a coalition's index says whether player j is in it.
"""

import math

import numpy as np

from daskshap.arrays import Array


def every_coalition(players: int) -> Array:
    indices = np.arange(2**players, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(indices, axis=1, count=players, bitorder="little").view(np.bool_)


def values(worths: Array, players: int) -> Array:
    """(players, ...)"""
    weights = _weights(players - 1)
    return np.array([_gains(worths, player) @ weights for player in range(players)])


def pairs(worths: Array, players: int) -> Array:
    """(pairs, ...), in the order of the upper triangle."""
    weights = 0.5 * _weights(max(players - 2, 0))
    found = [
        _gains(_gains(worths, second), first) @ weights
        for first, second in np.transpose(np.triu_indices(players, 1))
    ]
    return np.reshape(found, (len(found), *worths.shape[:-1]))


def _gains(worths: Array, player: int) -> Array:
    """What the player adds to each coalition of the others."""
    split = worths.reshape(*worths.shape[:-1], -1, 2, 2**player)
    return np.asarray(split[..., 1, :] - split[..., 0, :]).reshape(*worths.shape[:-1], -1)


def _weights(others: int) -> Array:
    by_size = np.array([1 / ((others + 1) * math.comb(others, size)) for size in range(others + 1)])
    return np.asarray(by_size[every_coalition(others).sum(axis=1)])
