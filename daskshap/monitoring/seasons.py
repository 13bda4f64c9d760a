"""Compare a window with its like: the same day of the week, or hour of the day."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.references import ReferenceWindows
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import per_series
from daskshap.reducers.layout import Layout
from daskshap.times import stamps

_LENGTHS = {("hour", "day"): 24, ("hour", "week"): 168, ("day", "week"): 7}  # in windows
_CLEARLY = 0.8  # the most noise, as a share, that a season may leave if `auto` is to use it
_MOST_TRIED = 56


@dataclass(frozen=True)
class Season:
    name: str
    layout: Layout
    players: Array  # which follow it

    @classmethod
    def none(cls, layout: Layout) -> Season:
        return cls("none", layout, np.zeros(len(layout.players), bool))

    @property
    def length(self) -> int:
        return _LENGTHS.get((self.layout.window or "", self.name), 1)

    def phases(self, windows: Array) -> Array:
        if self.length == 1:
            return np.zeros(len(windows), int)
        clocks = stamps(windows, self.layout.timezone)
        hours = np.asarray(24 * clocks.day_of_week + clocks.hour)
        return hours // 24 if self.layout.window == "day" else hours % self.length


def check_season(name: str, layout: Layout) -> None:
    if name in ("day", "week") and (layout.window, name) not in _LENGTHS:
        shorter = "'hour'" if name == "day" else "'day' or 'hour'"
        raise InputError(f"drift.season = {name!r} needs reduce.window = {shorter}.")


def season_of(name: str, layout: Layout, reference: ReferenceWindows, telling: Array) -> Season:
    """`telling` are the reference's windows that can be compared with ours."""
    check_season(name, layout)
    if name in ("day", "week") and not len(telling):
        raise InputError(f"drift.season = {name!r} needs a reference with the same windows.")
    everyone = np.ones(len(layout.players), bool)
    if name != "auto":
        return Season.none(layout) if name == "none" else Season(name, layout, everyone)
    best, most = Season.none(layout), 0.0
    for season in (Season(each, layout, everyone) for at, each in _LENGTHS if at == layout.window):
        left = _noise_left(season, reference, telling)
        if (gain := float((1 - left[left < _CLEARLY]).sum())) > 1.1 * most:
            best, most = Season(season.name, layout, left < _CLEARLY), gain
    return best


def _noise_left(season: Season, reference: ReferenceWindows, telling: Array) -> Array:
    """For each player, the noise among like windows over that among all."""
    layout, source = season.layout, reference.source
    cells = reference.cells(ALL_ROWS, np.intersect1d(reference.windows, telling))
    # A rolling reference decides on its first windows, and so keeps to its decision.
    cells = cells[: max(reference.last, 4 * season.length)] if reference.last else cells
    phases = season.phases(source.windows[cells])
    tried = np.flatnonzero(np.bincount(phases)[phases] > 1)
    if len(tried) < max(8, len(cells) // 2):
        return np.ones(len(layout.players))
    tried = tried[np.unique(np.linspace(0, len(tried) - 1, _MOST_TRIED).astype(int))]

    def noise(by: Array) -> Array:
        others = [cells[(by == by[at]) & (cells != cells[at])] for at in tried]
        own, pasts = source.tallies[cells[tried]], source.tallies.pooled(others)
        signals = Comparison(layout, own, pasts).known_signals
        kinds = [per_series(signals[name], layout) for name in ("distance", "nulls")]
        squares = np.square([signals["attribution"], *kinds]).mean(axis=1)
        return np.sqrt(squares).reshape(-1, len(layout.players)) + 1e-3

    # A signal that a new model knows in only some of the windows has no say.
    ratios = noise(phases) / noise(np.zeros_like(phases))
    return np.asarray(np.nan_to_num(ratios, nan=1).min(axis=0))
