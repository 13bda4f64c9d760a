"""The one form that every library's trees are converted to."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskshap.arrays import Array

LEAF = -1
ALMOST_ZERO = float(np.float32(1e-35))  # what `zero_is_missing` counts as zero


@dataclass(frozen=True)
class Tree:
    """Arrays with one entry per node; node 0 is the root, and unreachable nodes are ignored.

    A row goes left if `x <= threshold` in float64. Importers move thresholds so that this
    reproduces their library's rounding and strictness. At a node listed in `categories`, a row
    goes left if `x >= threshold` and x, truncated, is one of the node's codes.
    """

    left: Array  # LEAF at a leaf
    right: Array
    feature: Array
    threshold: Array
    missing_left: Array
    cover: Array  # weight of the training rows that reached the node
    value: Array  # read at leaves only
    output: int = 0
    categories: dict[Any, Array] = field(default_factory=dict)
    zero_is_missing: Array | bool = False


def float32_at_most(limit: Array) -> Array:
    """The threshold T for which `x <= T` exactly when `float32(x) <= limit`."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = np.asarray(limit).astype(np.float32)
        below = np.where(below > limit, np.nextafter(below, np.float32(-np.inf)), below)
        # Rounding treats the infinities as the next power of two.
        ends = np.array([below, np.nextafter(below, np.float32(np.inf))], np.float64)
        middle = np.clip(ends, -(2.0**128), 2.0**128).mean(axis=0)
        middle = np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)
    return np.where(below == np.inf, np.inf, middle)


def float32_below(limit: Array) -> Array:
    """The threshold T for which `x <= T` exactly when `float32(x) < float32(limit)`."""
    with np.errstate(over="ignore"):
        return float32_at_most(np.nextafter(np.float32(limit), np.float32(-np.inf)))
