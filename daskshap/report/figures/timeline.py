"""Windows along a time axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.monitoring.incidents import Incident
from daskshap.report.figures.style import (
    FULL_HEIGHT,
    INCIDENT,
    INK,
    NOTE,
    Figure,
    axis,
    clock_times,
)
from daskshap.report.plot_data import PlotData
from daskshap.times import NO_TIME, microseconds, stamps, window_ends

MOST_WINDOWS = 400
_TICKS = [{"dtickrange": ["M1", "M11"], "value": "%b<br>%Y"}]
_MOST_LABELS = 10  # of versions, side by side
_FEW = 3  # windows, up to which each is named on the axis


@dataclass(frozen=True)
class Timeline:
    """Spans that follow one another: the latest windows, and one for each gap between them."""

    data: PlotData
    edges: Array

    @classmethod
    def of(cls, data: PlotData, first: pd.Timestamp | None = None) -> Self:
        starts = data.whole.windows[data.whole.windowed()]
        return cls.over(data, starts if first is None else starts[starts >= microseconds(first)])

    @classmethod
    def over(cls, data: PlotData, starts: Array) -> Self:
        layout = data.layout
        starts = starts[(starts != NO_TIME) & data.holds(starts)][-MOST_WINDOWS:]
        ends = window_ends(starts, layout.window or "", layout.timezone)
        return cls(data, np.union1d(starts, ends))

    @cached_property
    def starts(self) -> pd.DatetimeIndex:
        return stamps(self.edges[:-1], self.data.layout.timezone)

    @cached_property
    def middles(self) -> list[str]:
        return self.clocks((self.edges[:-1] + self.edges[1:]) // 2)

    @cached_property
    def incomplete(self) -> Array:
        has_rows = np.isin(self.edges[:-1], self.data.whole.windows)
        return np.asarray(has_rows & ~np.isin(self.edges[:-1], self.data.complete))

    @cached_property
    def names(self) -> list[str]:
        notes = np.where(self.incomplete, ", incomplete", "")
        notes = np.where(np.isin(self.edges[:-1], self.data.thin), ", thinly labelled", notes)
        pairs = zip(self.starts, notes.tolist(), strict=True)
        return [self.data.window_name(start) + note for start, note in pairs]

    @cached_property
    def bars(self) -> Figure:
        """A trace with a bar in each span, which lacks only their heights."""
        milliseconds = float(np.median(np.diff(self.edges))) / 1000
        return {"type": "bar", "x": self.middles, "width": 0.85 * milliseconds}

    def __len__(self) -> int:
        return len(self.edges) - 1

    def clocks(self, times: Any) -> list[str]:
        return clock_times(stamps(times, self.data.layout.timezone))

    def span(self, first: int, last: int) -> Figure:
        """Where a shape covers these windows."""
        layout = self.data.layout
        end = window_ends(np.array([last]), layout.window or "", layout.timezone)[0]
        start, stop = self.clocks(np.clip([first, end], self.edges[0], self.edges[-1]))
        return {"type": "rect", "x0": start, "x1": stop, "layer": "below", "line": {"width": 0}}

    def shading(self, incident: Incident | None) -> list[Figure]:
        if incident is None:
            return []
        span = self.span(microseconds(incident.first_window), microseconds(incident.last_window))
        return [span | FULL_HEIGHT | {"fillcolor": INCIDENT}]

    def model_changes(self) -> list[Figure]:
        """A line where another version takes over. It has its number, if there is room."""
        changes = [x for x in self.data.terms[1:] if self.edges[0] <= x.first < self.edges[-1]]
        line = {"type": "line", "line": {"color": INK, "width": 1, "dash": "dash"}} | FULL_HEIGHT
        place = {"textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "bottom"}
        label = place | {"font": NOTE, "padding": 1}
        firsts = np.array([term.first for term in changes], np.int64)
        have_room = np.diff(firsts, append=np.inf) > np.ptp(self.edges) / _MOST_LABELS
        return [
            line | {"x0": at, "x1": at, "label": label | {"text": f"v{term.version}" * has_room}}
            for at, term, has_room in zip(
                self.clocks(firsts), changes, have_room.tolist(), strict=True
            )
        ]

    def axis(self) -> Figure:
        layout = self.data.layout
        ticks: Figure = {"nticks": 4, "tickformatstops": _TICKS}
        if len(self) <= _FEW:
            names = [self.data.start_name(start).replace(" ", "<br>", 1) for start in self.starts]
            ticks = {"tickvals": self.middles, "ticktext": names}
        reach = self.clocks(self.edges[[0, -1]])
        title = f"{layout.window} ({layout.timezone})"
        return axis(title, type="date", showgrid=False, range=reach, **ticks)
