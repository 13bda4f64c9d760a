"""The drift table: every window against its reference, with scores and alerts."""

from functools import cached_property

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.job import DriftSection
from daskshap.monitoring import reasons
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.references import ReferenceWindows, complete_windows
from daskshap.monitoring.thresholds import (
    FIXED_ROWS,
    LEAST_ROWS,
    LEAST_WINDOWS,
    Signals,
    discounted,
    thresholds,
)
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import cell_keys, per_series, series_keys, texts
from daskshap.reducers.interactions import Interactions, pair_cells
from daskshap.reducers.summary import Summary

_MOST_ORDINARY = 40  # windows; each is compared with all the others
_LEAST_HISTORY = 12


class Drift:
    def __init__(
        self, summary: Summary, reference: ReferenceWindows, settings: DriftSection
    ) -> None:
        self.summary, self.reference, self.settings = summary, reference, settings
        self.layout, self.complete = summary.layout, complete_windows(summary)
        source = reference.source
        alike = self.layout.window and source.layout.window == self.layout.window
        self.telling = complete_windows(source) if alike else np.empty(0, np.int64)

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.concat(map(self._segment, self.summary.segments), ignore_index=True)
        return table.sort_values(["window", "score"], ascending=[True, False], ignore_index=True)

    def _segment(self, segment: str) -> pd.DataFrame:
        summary, layout = self.summary, self.layout
        cells = summary.windowed(segment)
        cells = cells[np.isin(summary.windows[cells], self.reference.judged)]
        windows = summary.windows[cells]
        pasts = self.reference.pasts(segment, windows)
        comparison = Comparison(layout, summary.tallies[cells], pasts)
        excess, calibrated = self._excess(segment, comparison, windows)
        own = excess.pop("attribution")
        inputs = np.array(list(excess.values()))
        cause = per_series(inputs.max(axis=0), layout)
        # An input that moved is a likelier cause than attributions that moved, perhaps as its echo.
        echo = np.minimum(own, 2 - 1 / own.clip(1))
        score = np.where(cause >= 1, 1 + cause, np.maximum(cause, echo))
        said = np.full(score.shape, None)
        for window, series in np.argwhere(score >= 1):
            if cause[window, series] >= 1:
                members = np.equal(layout.player_of, series % len(layout.players))
                signal, feature = divmod(int((inputs[:, window] * members).argmax()), len(members))
                sentence = reasons.of_input(
                    comparison, window, feature, list(excess)[signal], series
                )
            else:
                sentence = reasons.of_attribution(comparison, window, series)
            fixed = " (by fixed thresholds: too few reference windows to calibrate on)"
            said[window, series] = f"{sentence}{'' if calibrated[window] else fixed}."
        columns = comparison.columns() | {
            "score": score,
            "alert": score >= 1,
            "calibrated": calibrated.repeat(score.shape[1]),
            "complete": np.isin(windows, self.complete).repeat(score.shape[1]),
        }
        table = cell_keys(summary, cells).assign(
            **series_keys(layout, comparison.now.rows),
            **{name: column.ravel() for name, column in columns.items()},
            reason=texts(list(said.ravel()), np.arange(said.size)),
        )
        same_pairs = layout.pairs == self.reference.source.layout.pairs
        if segment == ALL_ROWS and layout.pairs and same_pairs:
            partner, change = self._interaction_changes(windows)
            partners = texts(layout.players, partner)
            return table.assign(interaction_with=partners, interaction_change=change)
        return table

    def _excess(
        self, segment: str, comparison: Comparison, windows: Array
    ) -> tuple[Signals, Array]:
        """Each signal over its threshold, and whether each window's thresholds are calibrated."""
        earlier, sizes, history = self._history(segment)
        signals, calibrated = comparison.signals(), np.zeros(len(windows), bool)
        rows, complete = comparison.now.rows, np.isin(windows, self.complete)
        rolling = self.reference.last
        for chosen in np.arange(len(windows))[:, None] if rolling else [np.arange(len(windows))]:
            used = np.arange(len(earlier))
            if rolling:
                used = used[earlier < windows[chosen]][-max(rolling, _LEAST_HISTORY) :]
            usual = float(np.median(sizes[used])) if len(used) else 0.0
            calibrated[chosen] = len(used) >= LEAST_WINDOWS
            usual = usual if len(used) >= LEAST_WINDOWS else max(usual, FIXED_ROWS)
            whole = np.ones(len(used), bool)
            ordinary = discounted(_some(history, used), sizes[used] / usual, whole)
            limits = thresholds(ordinary, len(self.summary.segments), self.settings)
            past_rows = comparison.past.rows
            least = np.minimum(rows[chosen], past_rows[chosen % len(past_rows)])
            share = np.where(least >= LEAST_ROWS, least / usual, 0)
            for name, signal in discounted(_some(signals, chosen), share, complete[chosen]).items():
                signals[name][chosen] = signal / limits[name]
        return signals, calibrated

    def _history(self, segment: str) -> tuple[Array, Array, Signals]:
        """The windows that show the ordinary noise, their sizes, and their signals."""
        reference, source = self.reference, self.reference.source
        every = reference.cells(segment, reference.windows)
        cells = every[1:] if reference.last else every[-_MOST_ORDINARY:]
        cells = cells[np.isin(source.windows[cells], self.telling)]
        if reference.last:
            pasts = reference.pasts(segment, source.windows[cells])
        else:
            pasts = source.tallies.pooled([every[every != cell] for cell in cells])
        own = source.tallies[cells]
        return source.windows[cells], own.rows, Comparison(self.layout, own, pasts).signals()

    def _interaction_changes(self, windows: Array) -> tuple[Array, Array]:
        """Each feature's strongest partner then or now, and how that pair's strength moved."""
        layout = self.layout
        first, second, place = pair_cells(layout)
        shape = (len(windows), len(layout.outputs), len(layout.players))
        partner, change = np.full(shape, -1), np.full(shape, np.nan)
        for at, window in enumerate(windows):
            now = self.summary[Interactions].over(window)[1][0]
            past = self.reference.source[Interactions].over(self.reference.of_window(window))[1][0]
            paired = (place >= 0) & (first != second)
            strength = np.where(paired, np.maximum(now, past)[:, place], 0)
            for output, own in enumerate(strength):
                best = np.lexsort((-own, first))[first.searchsorted(np.arange(shape[2]))]
                partner[at, output] = np.where(own[best] > 0, second[best], -1)
                moved = (now - past)[output, place[best]]
                change[at, output] = np.where(own[best] > 0, moved, np.nan)
        return partner.ravel(), change.ravel()


def _some(signals: Signals, windows: Array) -> Signals:
    return {name: signal[windows] for name, signal in signals.items()}
