"""What every tree kernel offers. They give the same values, at different costs.

Tables serve from some thousands of rows on, if no path has over 12 distinct players. Lanes serve
small batches and deep trees, and patterns do so against a background. One row has its own kernels.
"""

from typing import Protocol

from daskshap.arrays import Array
from daskshap.kernels.trees.ensemble import Ensemble


class Kernel(Protocol):
    """Plays one ensemble's game. `slot` is None for values; for interactions it numbers pairs."""

    ensemble: Ensemble
    exact: bool
    rows_at_once: int

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        """Per row of a batch of this many, roughly."""

    def work(self, rows: int, slot: Array | None) -> Array:
        """What `nanoseconds` puts prices on. `benchmarks.kernel_choice` fits them."""

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        """As (the ensemble's players or pairs, rows)."""
