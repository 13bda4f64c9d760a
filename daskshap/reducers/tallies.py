"""The distribution of every series, and the profile of every input, in each cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels import profiles
from daskshap.kernels.histograms import BINS, COUNT, SIZE, SQUARES, no_moments
from daskshap.reducers.cells import ALL_ROWS, Cells
from daskshap.reducers.columns import cell_keys, per_series, series_keys, texts
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer
from daskshap.times import NO_TIME


@dataclass(frozen=True)
class Tallies(Reducer):
    name = "tallies"
    schema: ClassVar = {
        "moments": np.float64,
        "counts": np.unsignedinteger,
        "unseen": np.int64,
        "seen": np.int64,
        "profiles": np.float64,
    }

    moments: Array  # these two as in `Distributions`
    counts: Array
    unseen: Array  # (cells, features)
    seen: Array  # the rows in which each feature was looked at; another model may have lacked it
    profiles: Array  # (cells, features, sums); rows that format 2 summarised are not in them

    @classmethod
    def none(cls, layout: Layout, cells: int) -> Tallies:
        counts = np.zeros((cells, layout.series, BINS), np.uint32)
        unseen, seen = np.zeros((2, cells, len(layout.features)), np.int64)
        sums = np.zeros((*seen.shape, profiles.WIDTH))
        return cls(no_moments(cells, layout.series), counts, unseen, seen, sums)

    @classmethod
    def update(cls, batch: Batch) -> Tallies:
        layout, rows, cells = batch.layout, len(batch.rows), len(batch.cells)
        series = np.empty((layout.series, rows))
        series[layout.attributions] = batch.explained.values.reshape(-1, rows)
        series[layout.predictions] = batch.explained.output
        series[layout.inputs] = batch.inputs
        series[-1] = np.where(batch.times == NO_TIME, np.nan, batch.times)
        unseen = np.zeros((cells, len(layout.features)), np.int64)
        for feature, flagged in batch.rows.unseen().items():
            unseen[:, feature] = np.bincount(batch.places[:, flagged].ravel(), minlength=cells)
        found = Distributions.of(series, batch.places, cells)
        seen = found.count[:, layout.player_of].astype(np.int64)
        sums = np.zeros((*seen.shape, profiles.WIDTH))
        profiles.tally(batch.keys, batch.places, sums)
        return cls(found.moments, found.counts, unseen, seen, sums)

    @classmethod
    def merge(cls, parts: Sequence[Tallies], cells: Cells, places: Sequence[Array]) -> Tallies:
        sources = [np.arange(len(each)) for each in places]
        return _pooled(list(zip(parts, sources, places, strict=True)), len(cells.cells))

    def results(self, cells: Cells) -> dict[str, pd.DataFrame | None]:
        return {"importance": self.importance(cells), "windows": self.by_window(cells)}

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return cells * (layout.series * (4 * BINS + 56) + len(layout.features) * 8 * profiles.WIDTH)

    def __getitem__(self, cells: Array) -> Tallies:
        return Tallies(*(getattr(self, name)[cells] for name in self.schema))

    @property
    def distributions(self) -> Distributions:
        return Distributions(self.moments, self.counts)

    @property
    def rows(self) -> Array:
        """A cell may lack its rows' inputs, or their attributions."""
        counted = self.moments[..., COUNT].max(axis=1).astype(np.int64)
        return np.asarray(np.maximum(self.seen.max(axis=1), counted))

    def nulls(self, layout: Layout) -> Array:
        infinite = self.profiles[..., profiles.INFINITE]
        return self.seen - self.distributions.count[:, layout.inputs] - self.unseen - infinite

    def cut(self, cut: Cut) -> Tallies:
        return self[cut.cells]

    def scaled(self, factor: int) -> Tallies:
        """As if each row were there that many times."""
        moments = self.moments.copy()
        moments[..., [COUNT, SQUARES, SIZE]] *= factor
        counts = self.counts.astype(np.uint64) * np.uint64(factor)
        return Tallies(
            moments, counts, self.unseen * factor, self.seen * factor, self.profiles * factor
        )

    def pooled(self, groups: Sequence[Array]) -> Tallies:
        """One cell for each list of cells."""
        source = np.concatenate([np.empty(0, np.int64), *groups])
        target = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return _pooled([(self, source, target)], len(groups))

    def importance(self, cells: Cells) -> pd.DataFrame:
        table = self.pooled([cells.segments[ALL_ROWS]])._table(cells.layout)
        table = table.drop(columns=["null_rate", "unseen_rate"])
        return table.sort_values("mean_abs", ascending=False, kind="stable", ignore_index=True)

    def by_window(self, cells: Cells) -> pd.DataFrame:
        chosen = np.concatenate([cells.windowed(segment) for segment in cells.segments])
        chosen = chosen[cells.windows[chosen].argsort(kind="stable")]
        return pd.concat([cell_keys(cells, chosen), self._table(cells.layout, chosen)], axis=1)

    def by_segment(self, cells: Cells) -> pd.DataFrame:
        names = [segment for segment in cells.segments if segment != ALL_ROWS]
        table = self.pooled([cells.segments[name] for name in names])._table(cells.layout)
        each_line = np.arange(len(names)).repeat(cells.layout.attributions.stop)
        table.insert(0, "segment", texts(names, each_line))
        return table

    def _table(self, layout: Layout, cells: Any = slice(None)) -> pd.DataFrame:
        found, seen = self.distributions[:, layout.attributions], self.seen[cells].clip(1)
        columns = {
            "rows": found.count[cells].astype(np.int64),
            "mean_abs": found.mean_abs[cells],
            "mean": found.mean[cells],
            "std": found.std[cells],
            "null_rate": per_series(self.nulls(layout)[cells] / seen, layout),
            "unseen_rate": per_series(self.unseen[cells] / seen, layout),
        }
        flat = {name: column.ravel() for name, column in columns.items()}
        return pd.DataFrame(series_keys(layout, self.rows[cells]) | flat)


def _pooled(parts: Sequence[tuple[Tallies, Array, Array]], cells: int) -> Tallies:
    unseen, seen = np.zeros((2, cells, parts[0][0].unseen.shape[1]), np.int64)
    sums = np.zeros((*seen.shape, profiles.WIDTH))
    for part, source, target in parts:
        profiles.pool(part.profiles, source, target, sums)
        np.add.at(unseen, target, part.unseen[source])
        np.add.at(seen, target, part.seen[source])
    pooling = [(part.distributions, source, target) for part, source, target in parts]
    found = Distributions.pooled(pooling, cells)
    return Tallies(found.moments, found.counts, unseen, seen, sums)
