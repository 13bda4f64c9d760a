"""A background, as the tree kernels take it."""

from dataclasses import dataclass

from daskshap.arrays import Array


@dataclass
class Budget:
    """Bytes for a background's counts: those kept between calls, and those made anew in each."""

    kept: int
    passing: int

    def keeps(self, size: int) -> bool:
        """Takes the room, if there is enough."""
        fits = size <= self.kept
        self.kept -= size * fits
        return fits


@dataclass(frozen=True)
class Background:
    columns: Array  # `padded`
    weights: Array
    budget: Budget
