"""The distribution of every series, and the profile of every input, in each cell.

With weights, all counts are scaled so that a cell's add up to its effective rows, (Σw)² / Σw². So
whatever reads them gets weighted means, and the uncertainty that goes with them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
        "counts": np.number,
        "unseen": np.number,
        "seen": np.number,
        "profiles": np.float64,
        "sizes": np.float64,
    }

    moments: Array  # these two as in `Distributions`
    counts: Array
    unseen: Array  # (cells, features)
    seen: Array  # the rows in which each feature was looked at; another model may have lacked it
    profiles: Array  # (cells, features, sums); rows that format 2 summarised are not in them
    sizes: Array  # (cells, 3): the rows, Σw and Σw²

    @classmethod
    def none(cls, layout: Layout, cells: int) -> Tallies:
        counts = np.zeros((cells, layout.series, BINS), float if layout.weight else np.uint32)
        unseen, seen = np.zeros((2, cells, len(layout.features)), float if layout.weight else int)
        sums, sizes = np.zeros((*seen.shape, profiles.WIDTH)), np.zeros((cells, 3))
        return cls(no_moments(cells, layout.series), counts, unseen, seen, sums, sizes)

    @classmethod
    def update(cls, batch: Batch) -> Tallies:
        layout, rows, cells = batch.layout, len(batch.rows), len(batch.cells)
        series = np.empty((layout.series, rows))
        series[layout.attributions] = batch.explained.values.reshape(-1, rows)
        series[layout.predictions] = batch.explained.output
        series[layout.inputs] = batch.inputs
        series[-1] = np.where(batch.times == NO_TIME, np.nan, batch.times)
        members, masses, kind = batch.members, batch.masses, float if layout.weight else int
        unseen = np.zeros((cells, len(layout.features)), kind)
        for feature, flagged in batch.rows.unseen().items():
            unseen[:, feature] = members.sums(flagged[None], masses)[:, 0]
        found = Distributions.of(series, batch.weights, members)
        seen = found.count[:, layout.player_of].astype(kind)
        sums = np.zeros((*seen.shape, profiles.WIDTH))
        profiles.tally(batch.keys, batch.weights, members.order, members.starts, sums)
        profiles.pool(sums, members.parts, members.wholes, sums)
        sizes = members.sums(np.array([np.ones(rows), masses, masses**2]), np.ones(rows))
        return cls(found.moments, found.counts, unseen, seen, sums, sizes)._effective()

    @classmethod
    def merge(cls, parts: Sequence[Tallies], cells: Cells, places: Sequence[Array]) -> Tallies:
        sources = [np.arange(len(each)) for each in places]
        return _pooled(list(zip(parts, sources, places, strict=True)), len(cells.cells))

    def results(self, cells: Cells) -> dict[str, pd.DataFrame | None]:
        return {"importance": self.importance(cells), "windows": self.by_window(cells)}

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return cells * (
            layout.series * ((8 if layout.weight else 4) * BINS + 56)
            + len(layout.features) * 8 * profiles.WIDTH
        )

    def __getitem__(self, cells: Array) -> Tallies:
        return Tallies(*(getattr(self, name)[cells] for name in self.schema))

    @property
    def distributions(self) -> Distributions:
        return Distributions(self.moments, self.counts)

    @property
    def rows(self) -> Array:
        return self.sizes[:, 0].astype(np.int64)

    @property
    def effective_rows(self) -> Array:
        return np.asarray(self.sizes[:, 1] * self._shrinkage)

    @property
    def _shrinkage(self) -> Array:
        _, weights, squares = self.sizes.T
        return np.divide(weights, squares, out=np.ones(len(weights)), where=squares > 0)

    def in_rows(self, counts: Array) -> Array:
        """(cells, any) counts as numbers of rows. With weights, as their share of the rows."""
        per_count = self.rows / np.maximum(self.effective_rows, 1e-300)
        return np.rint(counts * per_count[:, None]).astype(np.int64)

    def nulls(self, layout: Layout) -> Array:
        infinite = self.profiles[..., profiles.INFINITE]
        nulls = self.seen - self.distributions.count[:, layout.inputs] - self.unseen - infinite
        return np.where(nulls > 1e-12 * self.seen, nulls, 0)  # weights leave rounding errors

    def cut(self, cut: Cut) -> Tallies:
        return self[cut.cells]

    def scaled(self, factor: int) -> Tallies:
        """As if each row were there that many times."""
        scaled = self._times(np.full(len(self.sizes), factor, np.uint32))
        return replace(scaled, sizes=self.sizes * factor)

    def _effective(self) -> Tallies:
        """From sums of weights."""
        return self._times(self._shrinkage) if self.counts.dtype.kind == "f" else self

    def _weighed(self) -> Tallies:
        """The way back."""
        return self._times(1 / self._shrinkage) if self.counts.dtype.kind == "f" else self

    def _times(self, factors: Array) -> Tallies:
        moments, each = self.moments.copy(), factors[:, None]
        moments[..., [COUNT, SQUARES, SIZE]] *= each[:, None]
        counts = self.counts.astype(np.result_type(self.counts, np.uint64)) * each[:, None]
        sums = self.profiles * each[:, None]
        return Tallies(moments, counts, self.unseen * each, self.seen * each, sums, self.sizes)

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
            "rows": self.in_rows(found.count)[cells],
            "mean_abs": found.mean_abs[cells],
            "mean": found.mean[cells],
            "std": found.std[cells],
            "null_rate": per_series(self.nulls(layout)[cells] / seen, layout),
            "unseen_rate": per_series(self.unseen[cells] / seen, layout),
        }
        flat = {name: column.ravel() for name, column in columns.items()}
        return pd.DataFrame(series_keys(layout, self.rows[cells]) | flat)


def _pooled(parts: Sequence[tuple[Tallies, Array, Array]], cells: int) -> Tallies:
    if any(part.counts.dtype.kind == "f" for part, _, _ in parts):  # only what is needed is scaled
        parts = [(x[source]._weighed(), np.arange(len(source)), to) for x, source, to in parts]
    kind = np.result_type(*{part.seen.dtype for part, _, _ in parts})
    unseen, seen = np.zeros((2, cells, parts[0][0].unseen.shape[1]), kind)
    sums, sizes = np.zeros((*seen.shape, profiles.WIDTH)), np.zeros((cells, 3))
    for part, source, target in parts:
        profiles.pool(part.profiles, source, target, sums)
        for into, own in ((unseen, part.unseen), (seen, part.seen), (sizes, part.sizes)):
            np.add.at(into, target, own[source])
    pooling = [(part.distributions, source, target) for part, source, target in parts]
    found = Distributions.pooled(pooling, cells)
    return Tallies(found.moments, found.counts, unseen, seen, sums, sizes)._effective()
