"""Measure windows against their references. Each is seen by the model that explained it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.monitoring import DriftSection
from daskshap.monitoring import sentences
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.references import ReferenceWindows
from daskshap.monitoring.series import NO_FEATURES
from daskshap.monitoring.views import view_of
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import per_series, series_keys, texts
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.interactions import Interactions, pair_cells
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.versions import MODEL_VERSION, Versions

LEAST_WINDOWS = 6  # of a reference, to show how much windows differ
EFFECTS = {"effect": float, "shifts": object, "output": float, "echoes": object}
_BEFORE = 7  # windows before a break, against which its effect is measured
_FLOORS = {"distance": 12.5, "attribution": 2.5}  # times `min_effect`
_ECHO = 0.2  # of a break's effect
_SURE = 3  # standard errors


class _Effect(NamedTuple):
    effect: float
    shifts: list[float]  # of each output's mean
    output: int
    echoes: list[str]  # whose attributions moved with it, although their inputs did not


class Drift:
    def __init__(
        self, versions: Versions, settings: DriftSection, alerts: pd.DataFrame, broken: Array
    ) -> None:
        self.versions, self.settings = versions, settings
        self.reference = ReferenceWindows.of(versions, settings.reference, broken)
        self._starts, self._alerts = versions.owners.index.to_numpy(), alerts
        self._versions = {each.number: each for each in versions.each}
        self._views: dict[int, Summary] = {}

    def view(self, window: int) -> Summary:
        """The table as the window's model sees it, in all windows that this model needs."""
        number = self.versions.owners[window]
        if number not in self._views:
            owned = self._starts[self.versions.owners == number]
            causes = self._alerts.loc[self._alerts["start"].isin(owned), "cause"].unique()
            needed = [owned, *map(self.reference.of_window, owned), *map(self._before, causes)]
            windows = np.unique(np.concatenate(needed))
            self._views[number] = view_of(self.versions, self._versions[number], windows)
        return self._views[number]

    def past(self, segment: str, window: int, cause: int | None = None) -> Tallies:
        """One cell: the window's reference; or, for a break, the windows before it began."""
        source, cells = self._past_cells(segment, window, cause)
        return source.tallies.pooled([cells])

    def measures(self, since: int) -> Iterator[pd.DataFrame]:
        """The lines of the drift table from a window on, each with its distance from alerting."""
        owners = self.versions.owners[self.reference.judged[self.reference.judged >= since]]
        for number, owned in owners.groupby(owners):
            view = self.view(owned.index[0])
            for segment in view.segments:
                cells = view.windowed(segment)
                if len(cells := cells[np.isin(view.windows[cells], owned.index)]):
                    yield self._lines(view, segment, cells).assign(**{MODEL_VERSION: number})
        if not len(owners):  # so that the table has its columns
            view = self.versions.latest.summary
            yield self._lines(view, ALL_ROWS, np.array([0]))[:0].assign(**{MODEL_VERSION: 1})

    def effects(self, alerts: pd.DataFrame) -> pd.DataFrame:
        """What each broken feature does to the outputs, and which of them it moves most."""
        found: dict[int, _Effect] = {}
        features = alerts[~alerts["feature"].isin(NO_FEATURES) & alerts["start"].isin(self._starts)]
        broken, placed = defaultdict(set), defaultdict(list)
        for line in features.itertuples():
            broken[line.start, line.cause].add(line.feature)
            if line.is_placed:
                placed[line.start, line.cause, line.segment].append(line)
        for (start, cause, segment), lines in placed.items():
            view = self.view(start)
            cells = view.segments[segment]
            now = view.tallies[cells[view.windows[cells] == start]]
            comparison = Comparison(view.layout, now, self.past(segment, start, cause))
            counted = set(broken[start, cause])
            for line in sorted(lines, key=lambda line: -line.score):
                found[line.Index] = effect = _effect(comparison, line.feature, counted)
                counted.update(effect.echoes)  # or an incident's shift would have them twice
        table = pd.DataFrame(list(found.values()), list(found), list(EFFECTS))
        return table.reindex(alerts.index).astype(EFFECTS)

    def _before(self, cause: int) -> Array:
        return self._starts[: self._starts.searchsorted(cause)][-_BEFORE:]

    def _past_cells(self, segment: str, window: int, cause: int | None) -> tuple[Summary, Array]:
        none, before = np.empty(0, np.int64), () if cause is None else self._before(cause)
        external = self._versions[self.versions.owners[window]].external
        if external and self.settings.has_external_reference and not len(before):
            return external, external.segments.get(segment, none)
        source = self.view(window)
        cells = source.segments.get(segment, none)
        windows = self.reference.of_window(window) if cause is None else before
        return source, cells[np.isin(source.windows[cells], windows)]

    def _lines(self, view: Summary, segment: str, cells: Array) -> pd.DataFrame:
        layout, windows = view.layout, view.windows[cells]
        distinct = windows if self.reference.last else windows[:1]
        sources, groups = zip(*(self._past_cells(segment, x, None) for x in distinct), strict=True)
        comparison = Comparison(layout, view.tallies[cells], sources[0].tallies.pooled(groups))
        shape = len(cells), layout.attributions.stop
        is_calibrated = np.array([len(group) >= LEAST_WINDOWS for group in groups])
        columns = comparison.columns() | self._signals(comparison, sources[0].tallies, groups)
        columns["calibrated"] = np.broadcast_to(is_calibrated[:, None], shape)
        table = pd.DataFrame(
            {"start": windows.repeat(shape[1]), "segment": segment}
            | series_keys(layout, comparison.now.rows)
            | {name: column.ravel() for name, column in columns.items()}
        )
        if segment == ALL_ROWS and layout.pairs and layout.pairs == sources[0].layout.pairs:
            pasts = [sources[0].windows[group] for group in groups]
            partner, change = _interaction_changes(view, sources[0], windows, pasts)
            table = table.assign(interaction_with=texts(layout.players, partner))
            table = table.assign(interaction_change=change)
        return table

    def _signals(
        self, comparison: Comparison, source: Tallies, groups: tuple[Array, ...]
    ) -> dict[str, Array]:
        """A bound is a floor, plus twice the spread of the reference's windows, plus sampling."""
        layout, (now, past) = comparison.layout, (x.distributions for x in comparison.sides)
        means = (Distributions(source.moments[x], source.counts[:0]).mean for x in groups)
        between = np.array([np.ma.masked_invalid(each).std(axis=0).filled(0) for each in means])
        rows = np.minimum(now.count, past.count).clip(1)
        noise = 2 * between + 3 * np.nan_to_num(past.std) / np.sqrt(rows)
        floors = {name: factor * self.settings.min_effect for name, factor in _FLOORS.items()}
        labels = np.array([min(len(each or []), 128) for each in layout.labels])
        of_inputs = (noise / np.where(past.std > 0, past.std, 1))[:, layout.inputs]
        limits = floors["distance"] + of_inputs + np.sqrt(labels / rows[:, layout.inputs])
        limits = limits / np.where(comparison.numeric, 1, 2)  # labels count where they go and come
        ratios = np.nan_to_num(comparison.input_distance / limits)
        ratio = per_series(ratios, layout)
        own_limit = floors["attribution"] + noise[:, layout.attributions] / comparison.spread()
        by_input = ratio >= np.fmin(comparison.effect / own_limit, 1)
        members = [
            np.flatnonzero(np.equal(layout.player_of, x)) for x in range(len(layout.players))
        ]
        leading = np.array([own[ratios[:, own].argmax(axis=1)] for own in members]).T
        leading = np.tile(leading, len(layout.outputs))
        threshold = np.where(by_input, np.take_along_axis(limits, leading, 1), own_limit)
        value = np.where(by_input, ratio * threshold, comparison.effect)
        reason = np.full(value.shape, None)
        for window, series in np.argwhere(value >= threshold):
            feature = leading[window, series] if by_input[window, series] else None
            reason[window, series] = sentences.of_drift(comparison, window, series, feature)
        signal = np.where(by_input, "distance", "attribution")
        found = {"signal": signal, "value": value, "threshold": threshold, "reason": reason}
        return found | {"effect": comparison.effect}


def _effect(comparison: Comparison, feature: str, counted: set[str]) -> _Effect:
    layout = comparison.layout
    if feature not in layout.players:
        return _Effect(np.nan, [np.nan] * len(layout.outputs), 0, [])
    shape, player = (len(layout.outputs), -1), layout.players.index(feature)
    effects = comparison.effect.reshape(shape)
    output = int(np.nan_to_num(effects[:, player]).argmax())
    effect, shifts = effects[output], comparison.shift(layout.attributions).reshape(shape)
    own_move = per_series(comparison.input_distance, layout)[0, : len(effect)]
    is_echo = (effect > _ECHO * effect[player]) & (effect > 0.02) & (own_move < _ECHO)
    is_echo &= effect > _SURE * comparison.noise().reshape(shape)[output]
    is_echo &= ~np.isin(layout.players, list(counted))
    echoes = [layout.players[at] for at in np.argsort(-effect) if is_echo[at]]
    with_echoes = shifts[:, player] + shifts[:, is_echo].sum(axis=1)
    return _Effect(effect[player], with_echoes.tolist(), output, echoes)


def _interaction_changes(
    view: Summary, source: Summary, windows: Array, pasts: list[Array]
) -> tuple[Array, Array]:
    """Each feature's strongest partner then or now, and how that pair's strength moved."""
    layout = view.layout
    first, second, place = pair_cells(layout)
    shape = (len(windows), len(layout.outputs), len(layout.players))
    partner, change = np.full(shape, -1), np.full(shape, np.nan)
    before = [source[Interactions].over(each)[1][0] for each in pasts]
    for at, window in enumerate(windows):
        now, past = view[Interactions].over(window)[1][0], before[at % len(before)]
        paired = (place >= 0) & (first != second)
        strength = np.where(paired, np.maximum(now, past)[:, place], 0)
        for output, own in enumerate(strength):
            best = np.lexsort((-own, first))[first.searchsorted(np.arange(shape[2]))]
            partner[at, output] = np.where(own[best] > 0, second[best], -1)
            moved = (now - past)[output, place[best]]
            change[at, output] = np.where(own[best] > 0, moved, np.nan)
    return partner.ravel(), change.ravel()
