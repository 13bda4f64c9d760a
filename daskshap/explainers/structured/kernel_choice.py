"""Which tree kernel takes a batch: the cheapest by its prices, until a race here says otherwise.

The prices were fitted on one processor. A race costs a few batches, and may compile a kernel, so it
is run only once enough work has been done to suggest that more will follow.
"""

import time
from collections import Counter
from dataclasses import dataclass, field

from daskshap.arrays import Array
from daskshap.kernels.trees.kernel import Kernel
from daskshap.kernels.trees.routing import padded, route

_CLOSE = 4  # how many times the cheapest a rival may be priced, and still run
_PATIENCE = 5e9  # nanoseconds of work, by the prices, before a race
_STEADY = 2e7  # nanoseconds of turns, of which the quickest counts
_MOST_TURNS = 50
_REPAID = 10  # and at least so many times its cost


@dataclass
class Chooser:
    """For one ensemble. Its kernels come in the same order, whatever the background."""

    _spent: Counter[tuple[int, bool]] = field(default_factory=Counter)
    _winners: dict[tuple[int, bool], int] = field(default_factory=dict)

    def fastest(self, kernels: list[Kernel], design: Array, slot: Array | None) -> Kernel:
        """For (columns, rows) that are routed together."""
        rows = design.shape[1]
        prices, case = priced(kernels, rows, slot), (rows.bit_length(), slot is None)
        rivals = [at for at, price in enumerate(prices) if price <= _CLOSE * min(prices)]
        if len(rivals) > 1 and case not in self._winners:
            self._spent[case] += int(min(prices) * rows)
            cost = sum(2 * prices[at] * min(rows, kernels[at].rows_at_once) for at in rivals)
            if self._spent[case] > max(_PATIENCE, _REPAID * cost):
                self._winners[case] = min(rivals, key=lambda at: timed(kernels[at], design, slot))
        winner = self._winners.get(case)
        return kernels[winner if winner in rivals else prices.index(min(prices))]


def priced(kernels: list[Kernel], rows: int, slot: Array | None) -> list[float]:
    """In nanoseconds a row."""
    return [each.nanoseconds(max(1, min(rows, each.rows_at_once)), slot) for each in kernels]


def timed(kernel: Kernel, design: Array, slot: Array | None) -> float:
    """Likewise. A first turn may compile the kernel, or count its background."""
    rows = min(design.shape[1], kernel.rows_at_once)
    answers, turns = route(kernel.ensemble.questions, padded(design[:, :rows])), list[int]()
    while len(turns) < 2 or (sum(turns[1:]) < _STEADY and len(turns) < _MOST_TURNS):
        started = time.thread_time_ns()
        kernel.sums(answers, rows, slot)
        turns.append(time.thread_time_ns() - started)
    return min(turns) / rows
