"""What one night's monitor leaves for the next, so that only changed windows are judged again."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from daskshap.monitoring.series import State


class Delay(NamedTuple):
    frontier: int  # the last window that had its labels
    first: int  # the windows after it, when a run first found that
    last: int  # and when one last did


@dataclass(frozen=True)
class Memory:
    keys: dict[str, str] = field(default_factory=dict)  # of the settings behind each part
    digests: dict[int, int] = field(default_factory=dict)  # by window, of all that it was judged on
    checkpoints: dict[int, State] = field(default_factory=dict)  # the watch, before some windows
    # Of their series, and of their relations' columns.
    names: tuple[list[str], list[str]] = ([], [])
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # with a column `start`
    # When a run saw a newer row, and that row's time.
    arrivals: list[tuple[int, int]] = field(default_factory=list)
    # By the time of the newest row, the wait for the next and its limit.
    stalls: dict[int, tuple[float, float]] = field(default_factory=dict)
    delays: list[Delay] = field(default_factory=list)

    def first_change(self, digests: dict[int, int]) -> int | None:
        """Windows that have expired are no change, so an incident outlives its first windows."""
        first = min(digests)
        has_expired = min(self.digests, default=first) < first
        starts = sorted(digests.keys() | self.digests.keys())
        starts = [x for x in starts if x > first or not has_expired or x not in self.digests]
        return next(
            (x for x in starts if x >= first and digests.get(x) != self.digests.get(x)), None
        )

    def carried(self, name: str, first: int, end: int, new: list[pd.DataFrame]) -> pd.DataFrame:
        """Last night's lines of the windows from `first` to `end`, and the new ones."""
        table = self.tables.get(name)
        old = [] if table is None else [table[(first <= table["start"]) & (table["start"] < end)]]
        return pd.concat([x for x in old + new if len(x)] or new[:1], ignore_index=True)


def is_worth_keeping(step: int, steps: int) -> bool:
    """Checkpoints thin out with age, so a change costs at most a few times the windows since."""
    spacing = 1
    while step and step % (4 * spacing) == 0:
        spacing *= 4
    return step > 0 and steps - step <= 2 * spacing
