"""A window as the monitor is given it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring import calendar
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.new_labels import NewLabels
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies
from daskshap.times import NO_TIME


class Window(NamedTuple):
    start: int
    tallies: Tallies  # by segment, without histograms
    rows: Array  # by segment
    glimpses: Glimpses
    new_labels: NewLabels
    phases: Array
    day: np.datetime64
    year_before: Array  # the days that are like it
    is_at_turn_of_month: bool
    is_complete: bool = True
    progress: float = 1  # the share of its rows that it should have by now
    is_thin: bool = False
    is_normal: bool = False  # as the user has declared
    outcomes: tuple[Array, ...] | None = None  # the reading of their series


def windows_in(
    summary: Summary, starts: Array, segments: list[str], periods: list[int]
) -> Iterator[Window]:
    layout, tallies = summary.layout, summary.tallies
    place = {cell: at for at, cell in enumerate(summary.cells)}
    phases, days = calendar.phases_of(starts, layout, periods), calendar.days_of(starts, layout)
    months_before = calendar.days_of(starts.clip(NO_TIME + 1) - 1, layout).astype("M8[M]")
    months_after = calendar.days_of(calendar.ends_of(starts, layout), layout).astype("M8[M]")
    earlier = calendar.a_year_before(days)
    for at, start in enumerate(starts.tolist()):
        own = _of_cells(tallies, np.array([place.get((start, name), -1) for name in segments]))
        yield Window(
            start=start,
            tallies=own,
            rows=own.rows,
            glimpses=summary[Glimpses],
            new_labels=summary.new_labels,
            phases=phases[at],
            day=days[at],
            year_before=earlier[at],
            is_at_turn_of_month=bool(months_after[at] > months_before[at]),
        )


def as_one_window(summary: Summary, segments: list[str]) -> Window:
    none = np.empty(0, np.int64)
    pooled = summary.tallies.pooled([summary.segments.get(name, none) for name in segments])
    [blank] = windows_in(summary, summary.windows[-1:].clip(0), segments, [1])
    return blank._replace(start=NO_TIME, tallies=pooled, rows=pooled.rows)


def _of_cells(tallies: Tallies, cells: Array) -> Tallies:
    """A cell of -1 has no rows."""
    names = ("moments", "unseen", "seen", "profiles", "sizes")
    parts = {name: getattr(tallies, name)[cells] for name in names}
    for part in parts.values():
        part[cells < 0] = 0
    return Tallies(counts=tallies.counts[..., :0][cells], **parts)
