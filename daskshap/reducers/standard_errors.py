"""How uncertain sampled values are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.reducers.reducer import Batch, Reducer


@dataclass(frozen=True)
class StandardErrors(Reducer):
    name = "standard_errors"
    schema: ClassVar = {"sums": np.float64}

    sums: Array  # the number of standard errors, and the sum of their squares

    @classmethod
    def update(cls, batch: Batch) -> StandardErrors:
        stderr = batch.explained.stderr
        known = np.empty(0) if stderr is None else stderr[np.isfinite(stderr)]
        return cls(np.array([known.size, np.square(known, dtype=np.float64).sum()]))

    @classmethod
    def merge(cls, parts: Sequence[StandardErrors], *_: object) -> StandardErrors:
        return cls(np.sum([part.sums for part in parts], axis=0))

    @property
    def typical(self) -> float | None:
        """The root mean square, if any were sampled."""
        count, squares = self.sums
        return float(np.sqrt(squares / count)) if count else None
