"""What every tree kernel offers. They give the same values, at different costs."""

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
