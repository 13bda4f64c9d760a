"""One model version's lines of the drift table: each window against its reference."""

from functools import cached_property

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.monitoring import sentences
from daskshap.monitoring.judges import Court, FixedJudge, Judge, Verdicts
from daskshap.monitoring.rolling import RollingJudge
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import cell_keys, per_series, series_keys, texts
from daskshap.reducers.interactions import Interactions, pair_cells
from daskshap.reducers.layout import Layout
from daskshap.reducers.tallies import Tallies

_FIXED = " (by fixed thresholds: too few reference windows to calibrate on)"


class Scores:
    def __init__(self, court: Court) -> None:
        self.court, self.summary, self.reference = court, court.summary, court.reference
        self.layout = court.summary.layout
        kind = RollingJudge if court.reference.last else FixedJudge
        self._judges: dict[str, Judge] = {name: kind(court, name) for name in self.summary.segments}

    @cached_property
    def lines(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Of the table, and what incidents need besides."""
        parts = [self._segment(name, judge) for name, judge in self._judges.items()]
        tables, evidence = zip(*parts, strict=True)
        return pd.concat(tables, ignore_index=True), pd.concat(evidence, ignore_index=True)

    def past(self, segment: str, window: int) -> Tallies:
        """What a window was compared with."""
        assert self.lines  # a rolling reference depends on the verdicts before
        return self._judges[segment].past(window)

    def _segment(self, segment: str, judge: Judge) -> tuple[pd.DataFrame, pd.DataFrame]:
        layout, windows, verdicts = self.layout, judge.windows, judge.verdicts()
        comparison, names = verdicts.comparison, list(verdicts.values)
        kind, feature, value, limit = _leading_inputs(verdicts, layout)
        own_value, own_limit = verdicts.values["attribution"], verdicts.limits["attribution"]
        cause, own = value / limit, own_value / own_limit
        # An input that moved is a likelier cause than attributions that moved, perhaps as its echo.
        echo = np.minimum(own, 2 - 1 / own.clip(1))
        score = np.where(cause >= 1, 1 + cause, np.maximum(cause, echo))
        by_input = cause >= np.minimum(own, 1)
        said = np.full(score.shape, None)
        for window, series in np.argwhere(score >= 1):
            if by_input[window, series]:
                which = (feature[window, series], names[kind[window, series]])
                sentence = sentences.of_input(comparison, window, *which, series)
            else:
                sentence = sentences.of_attribution(comparison, window, series)
            said[window, series] = f"{sentence}{'' if verdicts.calibrated[window] else _FIXED}."
        columns = comparison.columns() | {
            "score": score,
            "alert": score >= 1,
            "calibrated": verdicts.calibrated.repeat(score.shape[1]),
            "complete": np.isin(windows, self.court.complete).repeat(score.shape[1]),
        }
        table = cell_keys(self.summary, judge.cells).assign(
            **series_keys(layout, comparison.now.rows),
            **{name: column.ravel() for name, column in columns.items()},
            reason=texts(list(said.ravel()), np.arange(said.size)),
        )
        same_pairs = layout.pairs == self.reference.source.layout.pairs
        if segment == ALL_ROWS and layout.pairs and same_pairs:
            partner, change = self._interaction_changes(windows)
            partners = texts(layout.players, partner)
            table = table.assign(interaction_with=partners, interaction_change=change)
        table = table.assign(
            signal=texts(names, np.where(by_input, kind, names.index("attribution")).ravel()),
            value=np.where(by_input, value, own_value).ravel(),
            threshold=np.where(by_input, limit, own_limit).ravel(),
        )
        evidence = {"start": windows.repeat(score.shape[1])}
        evidence["thin"] = np.isin(evidence["start"], self.court.thin)
        evidence["lumpy"] = np.tile(verdicts.lumpy, len(layout.outputs)).ravel()
        for name, signal in comparison.signals.items():
            evidence[f"raw {name}"] = (
                signal if name == "attribution" else per_series(signal, layout)
            ).ravel()
        return table, pd.DataFrame(evidence)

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


def _leading_inputs(verdicts: Verdicts, layout: Layout) -> list[Array]:
    """By window and series: the input signal nearest to alerting, its feature, value and limit."""
    values, limits = (np.array(list(x.values())[1:]) for x in (verdicts.values, verdicts.limits))
    excess = values / limits
    kinds, worst = excess.argmax(axis=0), excess.max(axis=0)
    members = [np.flatnonzero(np.equal(layout.player_of, at)) for at in range(len(layout.players))]
    feature = np.tile(
        np.array([x[worst[:, x].argmax(axis=1)] for x in members]).T, len(layout.outputs)
    )
    window = np.arange(len(feature))[:, None]
    kind = kinds[window, feature]
    return [kind + 1, feature, values[kind, window, feature], limits[kind, window, feature]]
