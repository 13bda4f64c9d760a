"""Judge one segment's windows: what all judges do, and the one for a fixed reference."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.config.sections import DriftSection
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.pasts import pooled_past, stacked
from daskshap.monitoring.references import ReferenceWindows
from daskshap.monitoring.seasons import Season
from daskshap.monitoring.thresholds import (
    FIXED,
    LEAST_ROWS,
    LEAST_WINDOWS,
    Signals,
    at_usual_size,
    discounted,
    is_lumpy,
    thresholds,
    usual_size,
)
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies

_MOST_ORDINARY = 56  # windows; each is compared with all the others


@dataclass(frozen=True)
class Court:
    """What the judges of all segments share."""

    summary: Summary
    reference: ReferenceWindows
    settings: DriftSection
    season: Season
    decisions: Decisions
    complete: Array  # windows of the summary
    telling: Array  # windows of the reference that show its noise
    thin: Array  # windows that have too few of their labels yet


class Verdicts(NamedTuple):
    comparison: Comparison
    values: Signals  # as if each window had the usual size
    limits: Signals
    calibrated: Array
    lumpy: Array  # (windows, players)
    suspect: Signals  # whether each passed the lower bound of a repeated signal


class Judge(ABC):
    def __init__(self, court: Court, segment: str) -> None:
        self.court, self.segment, self.layout = court, segment, court.summary.layout
        summary, reference = court.summary, court.reference
        own = summary.windowed(segment)
        self.cells = own[np.isin(summary.windows[own], reference.judged)]
        self.windows = summary.windows[self.cells]
        self._pool = reference.cells(segment, reference.windows)
        self._starts = reference.source.windows[self._pool]
        self._phases = court.season.phases(self._starts)
        self._follows = np.append(court.season.players, court.season.players.any())
        # The player behind each column of a signal.
        players = np.tile(np.arange(len(self.layout.players)), len(self.layout.outputs))
        self._player_of = dict.fromkeys(FIXED, np.array(self.layout.player_of)) | {
            "attribution": players
        }

    @abstractmethod
    def verdicts(self) -> Verdicts: ...

    @abstractmethod
    def past(self, window: int) -> Tallies:
        """The reference of one window. Call `verdicts` first."""

    def _alike(self, phase: int, usable: Array) -> tuple[Array, Array]:
        """(pool, players + 1) of the season's phase, or of any; and whose phase was not found."""
        alike = usable & ((self._phases == phase)[:, None] | ~self._follows)
        lacking = ~alike.any(axis=0)
        return np.where(lacking, usable, alike), lacking[:-1]

    def _pooled(self, chosen: Array) -> Tallies:
        return pooled_past(self.court.reference.source.tallies, self.layout, self._pool, chosen)

    def _without(self, signals: Signals, players: Array) -> Signals:
        """With NaN for some (windows, players)."""
        return {x: np.where(players[:, self._player_of[x]], np.nan, signals[x]) for x in signals}

    def _against(
        self,
        comparison: Comparison,
        windows: Array,
        noise: Signals,
        sizes: Array,
        segments: int,
        before: Verdicts | None = None,
    ) -> Verdicts:
        """`noise` has the signals of ordinary windows, at their usual size; `sizes` their rows."""
        calibrated, usual = len(sizes) >= LEAST_WINDOWS, usual_size(sizes)
        limits = thresholds(noise, segments, self.court.settings)
        least = np.minimum(comparison.now.rows, comparison.past.rows)
        enough = (least >= LEAST_ROWS) & ~np.isin(windows, self.court.thin)
        share = np.where(enough, least / usual, 0)
        values = discounted(comparison.signals, share, np.isin(windows, self.court.complete))
        lower = thresholds(noise, segments, self.court.settings, repeated=True)
        suspect = {name: values[name] >= lower[name] for name in values}
        for name, own in suspect.items():
            first = before.suspect[name][-1:] if before else np.zeros((1, own.shape[1]), bool)
            follows_suspect = np.vstack([first, own])[:-1]
            limits[name] = np.where(
                follows_suspect, np.minimum(lower[name], limits[name]), limits[name]
            )
        lumpy = np.isin(
            np.arange(len(self.layout.players)), self._player_of["distance"][is_lumpy(noise)]
        )
        each = np.tile(lumpy, (len(windows), 1))
        return Verdicts(
            comparison, values, limits, np.full(len(windows), calibrated), each, suspect
        )


class FixedJudge(Judge):
    def verdicts(self) -> Verdicts:
        court, tallies = self.court, self.court.reference.source.tallies
        phases, which = np.unique(court.season.phases(self.windows), return_inverse=True)
        pasts = stacked([self._pooled(self._chosen(phase)[0]) for phase in phases], tallies)
        pasts = pasts[which] if len(phases) > 1 else pasts
        comparison = Comparison(self.layout, court.summary.tallies[self.cells], pasts)

        ordinary = np.flatnonzero(np.isin(self._starts, court.telling))[-_MOST_ORDINARY:]
        others = [self._chosen(self._phases[at], at) for at in ordinary]
        own = tallies[self._pool[ordinary]]
        noise = Comparison(self.layout, own, stacked([self._pooled(x) for x, _ in others], own))
        lacking = np.reshape([each for _, each in others], (len(others), len(self.layout.players)))
        signals = self._without(
            at_usual_size(noise.known_signals, own.rows, own.rows), lacking.astype(bool)
        )
        segments = len(court.reference.segments(None))
        return self._against(comparison, self.windows, signals, own.rows, segments)

    def past(self, window: int) -> Tallies:
        return self._pooled(self._chosen(self.court.season.phases(np.array([window]))[0])[0])

    def _chosen(self, phase: int, left_out: int = -1) -> tuple[Array, Array]:
        usable = np.arange(len(self._pool)) != left_out
        return self._alike(phase, usable[:, None].repeat(len(self._follows), axis=1))
