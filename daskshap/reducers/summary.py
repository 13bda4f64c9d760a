"""All the reductions of some rows, and their merge."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.explainers.attributor import Attributor
from daskshap.explainers.method import Explained
from daskshap.kernels.histograms import BINS
from daskshap.models.binding import bind
from daskshap.models.rows import Rows
from daskshap.reducers.cells import ALL_ROWS, Cell, cells_of, times_of, windows_of
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.times import NO_TIME

_PENDING_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Tallies:
    """What is known of each of some cells."""

    distributions: Distributions
    unseen: Array  # (cells, features)

    def __getitem__(self, cells: Array) -> Tallies:
        return Tallies(self.distributions[cells], self.unseen[cells])

    @property
    def rows(self) -> Array:
        return self.distributions.count[:, 0].astype(np.int64)

    def nulls(self, layout: Layout) -> Array:
        return self.rows[:, None] - self.distributions.count[:, layout.inputs] - self.unseen

    def pooled(self, groups: Sequence[Array]) -> Tallies:
        """One cell for each list of cells."""
        source = np.concatenate([np.empty(0, np.int64), *groups])
        target = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return _pooled([(self, source, target)], len(groups))


def _pooled(parts: Sequence[tuple[Tallies, Array, Array]], cells: int) -> Tallies:
    unseen = np.zeros((cells, parts[0][0].unseen.shape[1]), np.int64)
    for part, source, target in parts:
        np.add.at(unseen, target, part.unseen[source])
    pooling = [(part.distributions, source, target) for part, source, target in parts]
    return Tallies(Distributions.pooled(pooling, cells), unseen)


@dataclass(frozen=True)
class Summary:
    layout: Layout
    cells: list[Cell]
    tallies: Tallies
    dependence: Dependence
    interactions: Interactions
    sample: Sample
    worst: dict[str, float]  # errors, and quadrature nodes

    @cached_property
    def windows(self) -> Array:
        return np.array([window for window, _ in self.cells], np.int64)

    @cached_property
    def segments(self) -> dict[str, Array]:
        """Each segment's cells in order of time, with all rows first."""
        found: dict[str, list[int]] = {}
        for at in self.windows.argsort(kind="stable").tolist():
            found.setdefault(self.cells[at][1], []).append(at)
        return {segment: np.array(found[segment]) for segment in sorted(found)}

    @cached_property
    def total(self) -> Tallies:
        return self.tallies.pooled([self.segments[ALL_ROWS]])

    @property
    def rows(self) -> int:
        return int(self.total.rows[0])

    def windowed(self, segment: str = ALL_ROWS) -> Array:
        """A segment's cells, less that of the rows whose time is null."""
        cells = self.segments.get(segment, np.empty(0, np.int64))
        return cells[self.windows[cells] != NO_TIME] if self.layout.time else cells


def summarise(
    attributor: Attributor, layout: Layout, rows: Rows, explained: Explained, table: pa.Table
) -> Summary:
    """`table` has the rows' time, segment and id columns."""
    times = times_of(table, layout) if layout.time else np.full(len(rows), NO_TIME)
    windows = windows_of(times, layout)
    cells, places = cells_of(table, windows, layout)
    layout.check_size(int(places[0].max()) + 1, len(cells))
    series = np.empty((layout.series, len(rows)))
    series[layout.attributions] = explained.values.reshape(-1, len(rows))
    series[layout.predictions] = explained.output
    series[layout.inputs] = _positions(rows, layout)
    series[-1] = np.where(times == NO_TIME, np.nan, times)
    unseen = np.zeros((len(cells), len(layout.features)), np.int64)
    for feature, flagged in rows.unseen().items():
        unseen[:, feature] = np.bincount(places[:, flagged].ravel(), minlength=len(cells))
    every_pair = layout.pairs is not None and not layout.interaction_rows
    return Summary(
        layout,
        cells,
        Tallies(Distributions.of(series, places, len(cells)), unseen),
        Dependence.of(series[layout.inputs], explained.values[:, layout.player_of]),
        Interactions.of(attributor, rows, explained.values, windows)
        if every_pair
        else Interactions.none(layout),
        Sample.of(layout, rows, explained, table, times),
        {"additivity": explained.error, "library": explained.mismatch, "nodes": explained.nodes},
    )


def _positions(rows: Rows, layout: Layout) -> Array:
    """Inputs as they are binned: labels by code, and numbers by arcsinh, which tames outliers."""
    known = rows.known()
    positions = np.arcsinh(known).clip(-711, 711)
    for at, feature in enumerate(rows.schema.features):
        if feature.kind == "open":  # new labels have no code that all batches agree on
            own = len(feature.labels)
            codes = own + (rows.label_hashes(at) % max(BINS - own, 16)).astype(np.float64)
            codes[:own] = np.arange(own)
            positions[at] = rows.by_label(at, codes, np.nan)
        elif layout.labels[at] is not None:
            positions[at] = known[at].clip(-1, 2**31)
    return np.asarray(positions)


def sampled_interactions(attributor: Attributor, layout: Layout, sample: Sample) -> Interactions:
    rows = bind(sample.features(layout), replace(attributor.question.model.schema, named=True))
    values, windows = sample.values.transpose(1, 2, 0), windows_of(sample.times, layout)
    return Interactions.of(attributor, replace(rows, target=sample.target), values, windows)


def merge(parts: Iterable[Summary]) -> Summary:
    """Of one or more summaries, holding little more than twice the result in memory."""
    pending: list[Summary] = []
    for part in parts:
        pending.append(part)
        sizes = [part.layout.size(len(each.interactions.rows), len(each.cells)) for each in pending]
        if sum(sizes[1:]) > max(sizes[0], _PENDING_BYTES):
            pending = [_merged(pending)]
    return _merged(pending)


def _merged(parts: list[Summary]) -> Summary:
    layout = parts[0].layout
    if len(parts) == 1:
        return parts[0]
    cells = sorted({cell for part in parts for cell in part.cells})
    layout.check_size(sum(segment == ALL_ROWS for _, segment in cells), len(cells))
    place = {cell: at for at, cell in enumerate(cells)}
    pooling = [
        (part.tallies, np.arange(len(part.cells)), np.array([place[each] for each in part.cells]))
        for part in parts
    ]
    return Summary(
        layout,
        cells,
        _pooled(pooling, len(cells)),
        Dependence.merged([part.dependence for part in parts]),
        Interactions.merged([part.interactions for part in parts]),
        Sample.merged([part.sample for part in parts], layout.sampled_rows),
        {key: max(part.worst[key] for part in parts) for key in parts[0].worst},
    )
