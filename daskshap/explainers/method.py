"""What every method does: from a game and bound rows, to values that add up."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.errors import InputError, RunError
from daskshap.explainers.audits import Audit
from daskshap.explainers.explained import Explained, joined
from daskshap.explainers.game import Game
from daskshap.kernels.columns import sums_and_sizes
from daskshap.models.rows import Rows

_ADDITIVITY = {"float64": 1e-9, "float32": 1e-5}  # relative to the sum of the terms' sizes


class Method(ABC):
    sampled = False
    exact = True  # else the values are nudged to add up, and the gap is reported
    is_audited = False  # whether its values are compared with better ones now and then
    slack = 0.0  # rounding error in output units, beyond what the values' own size explains
    relative = 1e-13  # the same, as a share of the base value and the output
    batch_rows = 32768
    calls_per_row = 0  # rows that the model is asked about, for an ordinary row
    cost: float  # rough nanoseconds per row, the same on every machine; it sizes shards

    def __init__(self, game: Game) -> None:
        self.game = game
        self.players = len(game.players)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the game travels: what is prepared from it is larger, and suits one processor."""
        return type(self), (self.game,)

    def explain(self, rows: Rows) -> Explained:
        batches = slices(len(rows), self.batch_rows)
        parts = [self._added_up(self.explain_batch(rows[each])) for each in batches]
        return joined(parts or [self.explain_nothing()])

    def explain_nothing(self) -> Explained:
        outputs = len(self.game.output_names)
        values = np.empty((outputs, self.players, 0), self.game.options.precision)
        ends = np.empty((outputs, 0))
        return Explained(values, ends, ends, values if self.sampled else None)

    @abstractmethod
    def explain_batch(self, rows: Rows) -> Explained:
        """Of at least one row, and at most `batch_rows`."""

    @abstractmethod
    def outputs_for(self, rows: Rows) -> Array:
        """The (outputs, rows) that their values would add up to."""

    def pair_index(self) -> Array:
        """The (2, pairs) players whose interaction can differ from zero."""
        raise InputError(
            f"{self.game.options.method} has no interaction values. They come from treeshap, "
            "quadrashap, linear and exact."
        )

    def pair_rows(self) -> int:
        """How many rows' interaction values fit in a quarter of the memory budget."""
        row_bytes = 8 * len(self.game.output_names) * (self.pair_index().shape[1] + 1)
        return max(1, min(self.batch_rows, self.game.budget // 4 // row_bytes))

    def pairs(self, rows: Rows) -> Array:
        """(outputs, pairs, rows)"""
        raise NotImplementedError

    def library_rounding(self, rows: Rows, raw: Array) -> Array | float:
        """How far the library's raw outputs may be from ours, by rounding alone."""
        return 1e-5 * float(np.abs(raw).max()) + 1e-7

    def facts(self) -> dict[str, Any]:
        return {}

    def advice(self) -> str:
        """On a cost that the user may not expect."""
        return ""

    def shortcuts(self) -> list[str]:
        """What would shorten a long job, as clauses."""
        return []

    def audit(self, rows: Rows, values: Array) -> Audit:
        raise NotImplementedError

    def _added_up(self, explained: Explained) -> Explained:
        """In the precision that was asked for, once each row is known to add up."""
        values, stderr, precision = explained.values, explained.stderr, self.game.options.precision
        sums, sizes = sums_and_sizes(np.ascontiguousarray(values, np.float64))
        gap = explained.output - explained.base - sums
        if self.exact:
            ends = np.abs(explained.base) + np.abs(explained.output)
            sound = (
                np.abs(gap) <= _ADDITIVITY[precision] * sizes + self.relative * ends + self.slack
            )
        else:
            sound = np.isfinite(gap)
            values = nudged(values, gap)
        error = float(np.abs(gap).max())
        if not sound.all():
            raise RunError(
                f"the values of a row miss its output by {error:.3g}, more than rounding "
                "explains. Please report this, with the model if you can."
            )
        values = values.astype(precision, copy=False)
        stderr = None if stderr is None else stderr.astype(precision, copy=False)
        return replace(explained, values=values, stderr=stderr, error=error)


def nudged(values: Array, gap: Array) -> Array:
    """With an (outputs, rows) gap spread over the players, in proportion to their values."""
    shares = np.where(values.any(axis=1, keepdims=True), np.abs(values), 1)
    return np.asarray(values + gap[:, None] * shares / shares.sum(axis=1, keepdims=True))


def every_pair(players: int) -> Array:
    return np.array(np.triu_indices(players, 1))
