"""The summaries of rows that several versions of a model have explained, each its own."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Reducer
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.summary import Summary, merge
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.worst import Worst

MODEL_VERSION = "model_version"  # the column
_CHECKS: list[type[Reducer]] = [Worst, StandardErrors]


@dataclass(frozen=True)
class Version:
    number: int
    summary: Summary
    reference: Summary | None = None  # the rows of the drift reference, as this model explains them
    table: str | None = None  # the digest of the table that those are, if they are one
    sampled: dict[int, int] = field(default_factory=dict)  # or the windows they sample, with rows

    @property
    def external(self) -> Summary | None:
        return None if self.sampled else self.reference

    @property
    def sample(self) -> Summary | None:
        return self.reference if self.sampled else None


@dataclass(frozen=True)
class Versions:
    each: list[Version]  # those that have rows, with the latest last
    numbered: bool = False  # whether tables say which version a line is of
    unlabelled: dict[int, int] | None = None  # by window, the rows that wait for a label

    @classmethod
    def of(cls, each: list[Version], numbered: bool, unlabelled: dict[int, int] | None) -> Versions:
        """Libraries name a model's one output differently, so all take the latest's names."""
        outputs = each[-1].summary.layout.outputs

        def renamed(summary: Summary) -> Summary:
            return replace(summary, layout=replace(summary.layout, outputs=outputs))

        earlier = [
            replace(x, summary=renamed(x.summary), reference=x.reference and renamed(x.reference))
            for x in each[:-1]
        ]
        return cls([*earlier, each[-1]], numbered, unlabelled)

    @classmethod
    def single(cls, summary: Summary) -> Versions:
        return cls([Version(1, summary)])

    @property
    def latest(self) -> Version:
        return self.each[-1]

    @cached_property
    def whole(self) -> Summary:
        """Of all rows, with the features of every version. It has no sample, and no curves."""
        if len(self.each) == 1:
            return self.latest.summary
        layout = union_of([each.summary.layout for each in reversed(self.each)])

        def widened(own: Summary) -> Summary:
            shared = [name for name in layout.features if name in own.layout.features]
            tallies = rearranged(own, layout, shared, attributions=True)
            checks = {reducer: own.states[reducer] for reducer in _CHECKS}
            return Summary(layout, own.cells, {Tallies: tallies, **checks})

        return merge(widened(each.summary) for each in self.each)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """By window, with a column for each version."""
        counts = {each.number: pd.Series(each.summary.rows_by_window()) for each in self.each}
        return pd.DataFrame(counts).sort_index().fillna(0).astype(np.int64)

    @cached_property
    def owners(self) -> pd.Series:
        """For each window, the version that explained most of its rows; of equals, the later."""
        return self.rows.iloc[:, ::-1].idxmax(axis=1)

    def labelled_share(self) -> pd.Series:
        """By window, with those that have no label yet."""
        labelled = self.rows.sum(axis=1)
        total = labelled.add(pd.Series(self.unlabelled or {}, dtype=np.int64), fill_value=0)
        return (labelled.reindex(total.index, fill_value=0) / total).sort_index()

    def results(self) -> dict[str, pd.DataFrame | None]:
        """Importance is of all rows. The other tables are each version's, one after the other."""
        tables = [each.summary.results() for each in self.each]
        joined = {name: self.stacked([own[name] for own in tables]) for name in tables[-1]}
        return joined | {"importance": self.whole.tallies.importance(self.whole)}

    def stacked(self, tables: list[pd.DataFrame | None]) -> Any:
        """One table for each version, as one."""
        if not self.numbered or tables[-1] is None:
            return tables[-1]
        pairs = zip(self.each, tables, strict=True)
        parts = [own.assign(**{MODEL_VERSION: x.number}) for x, own in pairs if own is not None]
        return pd.concat(parts, ignore_index=True)


def rearranged(summary: Summary, to: Layout, features: list[str], attributions: bool) -> Tallies:
    """Its tallies in another layout, with these inputs and the time. All else is unknown."""
    own, tallies, found = summary.layout, summary.tallies, Tallies.none(to, len(summary.cells))
    source, target = (pd.Index(each.features).get_indexer(features) for each in (own, to))
    found.unseen[:, target] = tallies.unseen[:, source]
    found.seen[:, target] = tallies.seen[:, source]
    pairs = [(own.inputs.start + source, to.inputs.start + target), ([-1], [-1])]
    if attributions:
        outputs, players = np.arange(len(to.outputs)), pd.Index(to.players).get_indexer(own.players)
        places = (outputs[:, None] * len(to.players) + players).ravel()
        pairs += [(own.attributions, places), (own.predictions, to.predictions)]
    found = replace(found, counts=found.counts.astype(tallies.counts.dtype))
    for source, target in pairs:
        found.moments[:, target] = tallies.moments[:, source]
        found.counts[:, target] = tallies.counts[:, source]
    return found


def inputs_as(summary: Summary, to: Layout) -> Summary:
    """What holds for another model: the inputs that it reads alike, down to their labels' codes."""
    own = dict(zip(summary.layout.features, summary.layout.labels, strict=True))
    pairs = zip(to.features, to.labels, strict=True)
    alike = [name for name, labels in pairs if name in own and own[name] == labels]
    timing = {key: getattr(summary.layout, key) for key in ("time", "timezone", "window", "by")}
    layout = replace(to, pairs=None, **timing)
    return Summary(layout, summary.cells, {Tallies: rearranged(summary, layout, alike, False)})


def union_of(layouts: list[Layout]) -> Layout:
    """What an earlier one in the list says of a feature holds."""
    players = list(dict.fromkeys(name for each in layouts for name in each.players))
    place = {name: at for at, name in enumerate(players)}
    features: dict[str, tuple[int, list[str] | None]] = {}
    for each in layouts:
        for name, player, labels in zip(each.features, each.player_of, each.labels, strict=True):
            features.setdefault(name, (place[each.players[player]], labels))
    return replace(
        layouts[0],
        players=players,
        features=list(features),
        player_of=[player for player, _ in features.values()],
        labels=[labels for _, labels in features.values()],
        pairs=None,
    )
