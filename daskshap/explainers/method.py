"""What every method is given, and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.background import Background
from daskshap.explainers.players import Players
from daskshap.models.model import Model
from daskshap.models.rows import Rows
from daskshap.options import Options


@dataclass(frozen=True)
class Question:
    model: Model
    players: Players
    outputs: list[int]
    background: Background | None
    options: Options

    @property
    def budget(self) -> int:
        return self.options.memory_mb * 2**20

    def scaled(self, raw: Array, target: Array | None) -> Array:
        """Raw outputs, on the first axis, on the scale that was asked for."""
        link = self.model.link
        if self.options.scale == "loss":
            assert target is not None
            return link.loss(raw, target)
        return link.response(raw) if link.response and self.options.scale == "response" else raw


@dataclass(frozen=True)
class Explained:
    """A batch's result, with rows last as in columnar files."""

    values: Array  # (outputs, players, rows)
    base: Array  # (outputs, rows)
    output: Array
    stderr: Array | None = None
    nodes: int = 0  # the most quadrature nodes used
    error: float = 0.0  # the worst difference between base + values and the output
    mismatch: float = 0.0  # the worst difference from the library's own prediction

    def __getitem__(self, rows: slice | Array) -> Explained:
        stderr = None if self.stderr is None else self.stderr[..., rows]
        return replace(
            self,
            values=self.values[..., rows],
            base=self.base[:, rows],
            output=self.output[:, rows],
            stderr=stderr,
        )


class Method(ABC):
    sampled = False
    exact = True  # else the values are nudged to add up, and the gap is reported
    slack = 0.0  # rounding error in output units, beyond what the values' own size explains
    batch_rows = 32768
    calls_per_row = 0  # rows that the model is asked about, at most
    cost: float  # rough nanoseconds per row, the same on every machine; it sizes shards

    def __init__(self, question: Question) -> None:
        self.question = question

    @abstractmethod
    def explain(self, rows: Rows) -> Explained: ...

    def pair_index(self) -> Array:
        """The (2, pairs) players whose interaction can differ from zero."""
        raise InputError(
            f"{self.question.options.method} has no interaction values. They come from treeshap, "
            "quadrashap, linear and exact."
        )

    def pairs(self, rows: Rows) -> Array:
        """(outputs, pairs, rows)"""
        raise NotImplementedError

    def check(self, rows: Rows) -> float:
        """Compare our reading of the model with its library's; returns the worst difference."""
        return 0.0

    def facts(self) -> dict[str, Any]:
        return {}


def every_pair(players: int) -> Array:
    return np.array(np.triu_indices(players, 1))


def slices(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
