"""Gauss–Legendre rules on [0, 1]: n nodes integrate polynomials of degree 2n − 1 exactly."""

from functools import cache

import numpy as np

from daskshap.arrays import Array


def exact_nodes(players: int) -> int:
    """Nodes that give exact Shapley values of a product game."""
    return max(1, (players + 1) // 2)


@cache
def rule(count: int) -> tuple[Array, Array]:
    """Nodes and weights. The nodes are symmetric, so reversed they give 1 − t."""
    # Newton's method on the angle, in extended precision: library rules lose digits in their
    # outermost nodes and weights, which is where a product of a hundred factors has its mass.
    angle = np.pi * (np.arange(count, dtype=np.longdouble) + 0.75) / (count + 0.5)
    for _ in range(6):
        cosine = np.cos(angle)
        lower, legendre = np.ones_like(angle), cosine
        for degree in range(2, count + 1):
            higher = ((2 * degree - 1) * cosine * legendre - (degree - 1) * lower) / degree
            lower, legendre = legendre, higher
        slope = count * (cosine * legendre - lower) / np.sin(angle)
        angle -= legendre / slope
    return (np.sin(angle / 2) ** 2).astype(np.float64), (1 / slope**2).astype(np.float64)


@cache
def rules(most: int) -> Array:
    """Every rule up to that many nodes, as (count, nodes or weights, node)."""
    table = np.zeros((most + 1, 2, most))
    for count in range(1, most + 1):
        table[count, :, :count] = rule(count)
    return table
