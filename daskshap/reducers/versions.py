"""The summaries of rows that several versions of a model have explained, each its own."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap.kernels.histograms import COUNT, HIGH, LOW, SIZE
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.new_labels import NewLabels
from daskshap.reducers.rearranging import glimpses_as, rearranged, union_of
from daskshap.reducers.reducer import Reducer
from daskshap.reducers.scores import Scores
from daskshap.reducers.standard_errors import StandardErrors
from daskshap.reducers.summary import Summary, merge
from daskshap.reducers.worst import Worst

MODEL_VERSION = "model_version"  # the column
NEARLY_ALL = 0.9  # of a window's rows; fewer are no fair sample, as they may be only its morning
_OF_ANY_FEATURES: list[type[Reducer]] = [Worst, StandardErrors, Scores, NewLabels]


@dataclass(frozen=True)
class Version:
    number: int
    summary: Summary
    reference: Summary | None = None  # the rows of the drift reference, as this model explains them
    table: str | None = None  # the digest of the table that those are, if they are one
    sampled: dict[int, int] = field(
        default_factory=dict
    )  # or the windows they sample, with checksums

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
        latest = each[-1].summary.layout
        names: dict[str, Any] = {x: getattr(latest, x) for x in ("outputs", "goal", "scored")}

        def renamed(summary: Summary) -> Summary:
            return replace(summary, layout=replace(summary.layout, **names))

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
        """Of all rows, with the features of every version. Several have no sample or curves."""
        if len(self.each) == 1:
            return self.latest.summary
        layout = union_of([each.summary.layout for each in reversed(self.each)])

        def widened(own: Summary) -> Summary:
            shared = [name for name in layout.features if name in own.layout.features]
            tallies = rearranged(own, layout, shared, attributions=True)
            errors = own.errors.with_players(
                pd.Index(own.layout.players).get_indexer(layout.players)
            )
            summary = replace(own.only(_OF_ANY_FEATURES), layout=layout).with_state(errors)
            return summary.with_state(tallies).with_state(glimpses_as(own, layout))

        return merge(widened(each.summary) for each in self.each)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """By window, with a column for each version."""
        counts = {each.number: pd.Series(each.summary.rows_by_window()) for each in self.each}
        return pd.DataFrame(counts).sort_index().fillna(0).astype(np.int64)

    @cached_property
    def shares(self) -> pd.DataFrame:
        return self.rows.div(self.rows.sum(axis=1), axis=0)

    @cached_property
    def owners(self) -> pd.Series:
        """For each window, the version that judges it.

        That is the one that explained most of it, unless a later one has a good part of its rows
        and a sample of them all.
        """
        owners = self.rows.iloc[:, ::-1].idxmax(axis=1)
        for each in self.each:
            sampled = owners.index.isin(each.sample.windows if each.sample else [])
            owners[sampled & (self.shares[each.number] > 1 - NEARLY_ALL)] = each.number
        return owners

    def checksums(self, windows: list[int]) -> dict[int, int]:
        """They change with a window's rows."""
        whole, cells = self.whole, self.whole.segments[ALL_ROWS]
        cells = cells[np.isin(whole.windows[cells], windows)]
        moments = whole.tallies.moments[cells, whole.layout.inputs].astype(np.float32)
        sums = (zlib.crc32(each[:, [COUNT, SIZE, LOW, HIGH]].tobytes()) for each in moments)
        return dict(zip(whole.windows[cells].tolist(), sums, strict=True))

    def labelled_share(self) -> pd.Series:
        """By window, with those that have no label yet."""
        whole, cells = self.whole, self.whole.segments[ALL_ROWS]
        total = self.rows.sum(axis=1).add(pd.Series(self.unlabelled or {}, dtype=int), fill_value=0)
        # A loss is explained only once it has its label.
        rows = whole.errors.rows[:, 1] if self.unlabelled is None else whole.tallies.rows
        labelled = pd.Series(rows[cells], whole.windows[cells])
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
