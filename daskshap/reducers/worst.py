"""The worst that the checks saw, and the most quadrature nodes that a row needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.reducers.reducer import Batch, Reducer


@dataclass(frozen=True)
class Worst(Reducer):
    name = "worst"
    schema: ClassVar = {"maxima": np.float64}

    maxima: Array  # additivity error, difference from the library, nodes

    @classmethod
    def update(cls, batch: Batch) -> Worst:
        explained = batch.explained
        return cls(np.array([explained.error, explained.mismatch, explained.nodes], np.float64))

    @classmethod
    def merge(cls, parts: Sequence[Worst], *_: object) -> Worst:
        return cls(np.max([part.maxima for part in parts], axis=0))
