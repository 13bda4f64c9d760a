"""The one path that rows take, from a file or a DataFrame: bind, explain, check, reduce."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.errors import naming
from daskshap.explainers.audits import Audit
from daskshap.explainers.checks import Checker, is_checked
from daskshap.explainers.explained import Explained
from daskshap.explainers.method import Method
from daskshap.explainers.reasons import Reasoner
from daskshap.explainers.scoring import goal_of, predicted_scores, require_goal, scores_in
from daskshap.logs import Stopwatch
from daskshap.models.binding import bind
from daskshap.models.rows import Rows, concatenate
from daskshap.models.tabular import arrow_columns
from daskshap.models.targets import targets_of
from daskshap.models.vectors import unpacked
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Outcomes, weights_in
from daskshap.reducers.summary import Summary, summarise


class Output(NamedTuple):
    values: Any  # an Arrow table of the kept columns and the values, if the task makes one
    summary: Any  # if the task has a layout
    outcomes: Outcomes | None  # likewise, and if the scores are known
    audit: Audit


@dataclass(frozen=True)
class Task:
    """What to do with each batch of rows."""

    method: Method
    kept: list[str] | None  # the columns beside the values; None makes no values
    layout: Layout | None
    label: str | None
    reasoner: Reasoner | None = None
    checker: Checker = field(default_factory=Checker)

    def __post_init__(self) -> None:
        self.empty_values()  # refuses a kept column that has the name of a result
        if self.label and self.layout:
            require_goal(self.method.game)

    def run(self, tables: Sequence[Any], watch: Stopwatch | None = None) -> Iterator[Output]:
        """An output for each pandas or Arrow table. They share one call of the kernel."""
        watch = watch or Stopwatch()
        for table, (rows, explained) in zip(tables, self.explain(tables, watch), strict=True):
            values: pa.Table | None = None
            summary: Summary | None = None
            outcomes: Outcomes | None = None
            if self.kept is not None:
                with watch.timing("write"):
                    values = self._values(explained, rows, arrow_columns(table, self.kept))
            if self.layout is not None and len(rows):
                with watch.timing("reduce"):
                    keys = arrow_columns(table, self.layout.columns)
                    outcomes = self.outcomes(table, rows, explained)
                    weights = weights_in(keys, self.layout.weight)
                    batch = Batch(
                        self.method, self.layout, rows, explained, keys, outcomes, weights
                    )
                    summary = summarise(batch)
            yield Output(values, summary, outcomes, explained.audit)

    def outcomes(self, table: Any, rows: Rows, explained: Explained) -> Outcomes | None:
        """Only labels are worth asking the model for scores that the values do not tell."""
        game = self.method.game
        if goal_of(game) is None:
            return None
        scores, labels = scores_in(game, explained.output), rows.target
        if not self.label:
            return None if scores is None else Outcomes(scores, np.full(len(rows), np.nan))
        if labels is None:
            with naming(f"column {self.label!r}"):
                labels = targets_of(game.model, self._labels(table))
        return Outcomes(predicted_scores(game, rows) if scores is None else scores, labels)

    def explain(self, tables: Sequence[Any], watch: Stopwatch) -> Iterator[tuple[Rows, Explained]]:
        """Each table's rows and their values, once those have been checked."""
        game = self.method.game
        with watch.timing("read"):
            tables = [unpacked(table, game.model.schema) for table in tables]
            bound = [game.bind(table, self._labels(table)) for table in tables]
        with watch.timing("explain"):
            whole = self.method.explain(concatenate(bound))
        for table, rows in zip(tables, bound, strict=True):
            explained, whole = whole[: len(rows)], whole[len(rows) :]
            with watch.timing("check"):
                verdict = self.checker.check(self.method, table, rows, explained.output)
                audit = self.checker.audit(self.method, rows, explained.values)
            explained = replace(explained, mismatch=verdict.difference, findings=verdict.findings)
            yield rows, replace(explained, audit=audit)

    def try_on(self, table: Any) -> None:
        """Only the driver can ask Spark, so it checks a Spark model on a table's first rows."""
        if self.method.game.model.library == "pyspark" and is_checked(self.method):
            schema = self.method.game.model.schema
            table = unpacked(table, schema)
            rows = replace(bind(table, schema), target=np.zeros(len(table)))  # any label will do
            outputs = self.method.outputs_for(rows) if len(rows) else np.empty((0, 0))
            self.checker.check(self.method, table, rows, outputs)

    def empty_values(self) -> pa.Table:
        kept = pa.table({name: pa.nulls(0) for name in self.kept or []})
        rows = Rows.none(self.method.game.model.schema)
        return self._values(self.method.explain_nothing(), rows, kept)

    def _values(self, explained: Explained, rows: Rows, kept: pa.Table) -> pa.Table:
        game, reasoner = self.method.game, self.reasoner
        players = [] if reasoner and reasoner.settings.only else game.players.names
        reasons = reasoner and reasoner.columns(explained.values, rows)
        return explained.table(players, game.output_names, kept, reasons)

    def _labels(self, table: Any) -> pa.Array | None:
        return arrow_columns(table, [self.label])[0].combine_chunks() if self.label else None
