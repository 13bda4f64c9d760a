"""The worst that the checks saw, and the most quadrature nodes that a row needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.findings import Findings
from daskshap.reducers.reducer import Batch, Reducer


@dataclass(frozen=True)
class Worst(Reducer):
    name = "worst"
    schema: ClassVar = {"maxima": np.float64, "flags": np.int64}

    maxima: Array  # additivity error, difference from the library, nodes
    flags: Array  # one number, of `Findings`

    @classmethod
    def update(cls, batch: Batch) -> Worst:
        explained = batch.explained
        maxima = np.array([explained.error, explained.mismatch, explained.nodes], np.float64)
        return cls(maxima, np.array([explained.findings.value]))

    @classmethod
    def merge(cls, parts: Sequence[Worst], *_: object) -> Worst:
        maxima = np.max([part.maxima for part in parts], axis=0)
        return cls(maxima, np.bitwise_or.reduce([part.flags for part in parts]))

    @property
    def findings(self) -> Findings:
        return Findings(int(self.flags[0]))
