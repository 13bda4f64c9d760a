"""What happens to each batch of rows: both models explain it, and the differences are summed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.comparing.changes import Changes, check_size, merge
from daskshap.comparing.contest import Referee
from daskshap.comparing.matching import SIDES, Matching
from daskshap.comparing.top_rows import Side, top_rows
from daskshap.config.sections import By, columns_in
from daskshap.errors import naming
from daskshap.frames.columns import batches_of
from daskshap.kernels.changes import sum_changes
from daskshap.logs import Stopwatch
from daskshap.models.tabular import arrow_columns
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.reducer import weights_in
from daskshap.reducers.segments import Bins, segments_in
from daskshap.task import Task

_BATCH_ROWS = 2**17
_BATCH_VALUES = 2**22  # of one model
_ENDS = np.array([[0, 1], [0, 1]])  # both models have a base value and an output


@dataclass(frozen=True)
class Comparer:
    tasks: Sequence[Task]
    matching: Matching
    by: By
    bins: Bins
    kept: list[str]
    weight: str | None
    referee: Referee | None

    @property
    def batch_rows(self) -> int:
        """As many as memory allows, since each batch has a cost of its own."""
        games = [task.method.game for task in self.tasks]
        width = max(len(each.model.schema.features) * len(each.output_names) for each in games)
        return min(max(_BATCH_VALUES // width, 128), _BATCH_ROWS)

    def in_batches(self, tables: Iterable[Any]) -> Changes | None:
        """Of pandas or Arrow tables of any size."""
        batches = batches_of(tables, self.batch_rows)
        return merge(self.together([batch]) for batch in batches if len(batch))

    def together(self, tables: Sequence[Any]) -> Changes | None:
        """Of small tables, which share one call of each model's kernel."""
        sides = []
        for side, task in zip(SIDES, self.tasks, strict=True):
            with naming(f"the {side} model"):
                sides.append([Side(*each) for each in task.explain(tables, Stopwatch())])
        return merge(map(self._changes, tables, *sides))

    def _changes(self, table: Any, old: Side, new: Side) -> Changes:
        outputs = range(len(self.matching.outputs))
        columns = [*columns_in(self.by), *filter(None, [self.weight])]
        keys = arrow_columns(table, list(dict.fromkeys(columns)))
        segments, places = self._segments(keys, len(table))
        count, weights = len(segments), weights_in(keys, self.weight)
        weights = np.ones(len(table)) if weights is None else weights
        check_size(self.by, count, len(outputs), len(self.matching.features) + 2)
        sums = np.array([self._sums(old, new, weights, x, places, count) for x in outputs])
        sums = sums.transpose(2, 0, 1, 3)
        rows = np.bincount(places.ravel())
        masses = np.bincount(places.ravel(), np.tile(weights, len(places)))
        losses, contest = np.zeros((count, 0)), None
        if self.referee:
            outcomes = [self.tasks[0].outcomes(table, *old), self.tasks[1].outcomes(table, *new)]
            losses, contest = self.referee.judge((old, new), outcomes, weights, places, count)
        # Each grouping's segments hold every row, which saves a pass over them.
        for totals in (sums, rows, masses, losses) if self.by else ():
            totals[0] = totals.sum(axis=0) / len(self.by)
        ids = arrow_columns(table, self.kept)
        order = sorted(range(count), key=segments.__getitem__)
        return Changes(
            by=self.by,
            segments=sorted(segments),
            rows=rows[order],
            weights=masses[order],
            losses=losses[order],
            sums=sums[order],
            contest=contest,
            top=[top_rows(old, new, ids, self.matching, output) for output in outputs],
            unseen=[Counter(each.rows.unseen_counts()) for each in (old, new)],
        )

    def _sums(
        self, old: Side, new: Side, weights: Array, output: int, segments: Array, count: int
    ) -> Array:
        """(series, segments, sums)"""
        values = []
        ends = []
        for (_, own), at in zip((old, new), self.matching.output_places[:, output], strict=True):
            values.append(np.ascontiguousarray(own.values[at], np.float64))
            ends.append(np.array([own.base[at], own.output[at]], np.float64))
        places = self.matching.feature_places
        of_features = sum_changes(values[0], values[1], weights, places, segments, count)
        of_ends = sum_changes(ends[0], ends[1], weights, _ENDS, segments, count)
        return np.concatenate([of_features, of_ends])

    def _segments(self, keys: pa.Table, rows: int) -> tuple[list[str], Array]:
        """Their names, and each row's place among them: once per grouping, or that of all rows."""
        names, places = [ALL_ROWS], []
        for own, place in segments_in(keys, self.by, self.bins):
            places.append(place + len(names))
            names += own
        return names, np.array(places or [np.zeros(rows)], np.int64)
