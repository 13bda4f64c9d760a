"""The rows of a stored part, put together again from its index, its values and the table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, slices
from daskshap.explainers.explained import Explained
from daskshap.explainers.scoring import predicted_scores, scores_in
from daskshap.models.rows import Rows
from daskshap.reducers.reducer import Batch, Outcomes, weights_in
from daskshap.runs.sighting import notes_of, segments_of
from daskshap.runs.stored_rows import bound
from daskshap.scan.pieces import Source, chunks_of
from daskshap.scan.setup import Setup
from daskshap.store.index import NUMBERS, Notes, noted, outcome_notes
from daskshap.times import NO_TIME

UNKNOWN_SEGMENT = "\0"


class PartRows:
    """Its index as arrays. What batches learn from the table is noted in them."""

    def __init__(self, setup: Setup, version: int, index: pa.Table) -> None:
        self._setup, self._version, self.layout = setup, version, setup.models[version].layout
        notes, names, rows = Notes.of(self.layout), index.column_names, len(index)
        self.numbers = {name: np.asarray(index[name]).copy() for name in NUMBERS}
        self.segments = {  # of texts, with None where one is not known
            column: np.asarray(index[name].cast(pa.string()), object).copy()
            if name in names
            else np.full(rows, None)
            for column, name in notes.segments.items()
        }
        self.labels = self.numbers["target"] if setup.needs_labels else noted(index, notes.label)
        self.weights = noted(index, notes.weight)
        self.scores = np.full((len(self.layout.scored), rows), np.nan)
        for at, name in enumerate(notes.scores):
            self.scores[at] = noted(index, name)
        # They stay when the job names other columns, since expired rows could not get them back.
        self._earlier_notes = outcome_notes(index)
        self.places = np.full(rows, -1)  # of each row among the values
        self.values: Any = None  # once they are loaded

    def __len__(self) -> int:
        return len(self.places)

    @property
    def valued(self) -> Array:
        """The rows whose attributions are stored."""
        names = [] if self.values is None else self.values.column_names
        return (self.places >= 0) & (f"phi_{self.layout.players[0]}" in names)

    @property
    def unscored(self) -> Array:
        return np.asarray(np.isnan(self.scores).any(axis=0))

    def lie_in(self, sources: dict[int, Source]) -> Array:
        """The rows whose file is one of these."""
        return np.isin(self.numbers["home"], list(sources))

    def values_of(self, chosen: Array) -> pa.Table:
        outputs = len(self.layout.outputs)
        return self.values.take((self.places[chosen, None] * outputs + np.arange(outputs)).ravel())

    def notes(self) -> dict[str, Any]:
        segments = {name: pa.array(texts, pa.string()) for name, texts in self.segments.items()}
        notes = notes_of(self.layout, segments, self.labels, self.weights, self.scores)
        return self._earlier_notes | notes

    def with_inputs(
        self, chosen: Array, sources: dict[int, Source], explain: bool
    ) -> Iterator[Batch]:
        """Attributions that are not stored are computed again if `explain`, and else unknown."""
        homes = self.numbers["home"]
        for home in np.unique(homes[chosen]).tolist():
            own = np.flatnonzero(chosen & (homes == home))
            yield from self._of_file(
                own[self.numbers["line"][own].argsort()], sources[home], explain
            )

    def without_inputs(self, chosen: Array) -> Iterator[Batch]:
        """Nulls stand in for them."""
        layout = replace(self.layout, bins={})  # the index has the bins' names
        schema, rows = self._setup.models[self._version].schema, np.flatnonzero(chosen)
        for own in (rows[batch] for batch in slices(len(rows), self._setup.batch_rows)):
            columns = dict.fromkeys(layout.ids, pa.nulls(len(own), pa.string()))
            for name, texts in self.segments.items():
                columns[name] = pa.array(texts[own], pa.string()).fill_null(UNKNOWN_SEGMENT)
            if layout.time:
                times = self.numbers["time"][own]
                columns[layout.time] = pa.array(
                    times, pa.timestamp("us", "UTC"), mask=times == NO_TIME
                )
            blank = Rows(schema, np.full((len(layout.features), len(own)), np.nan))
            explained = self._stored(own)
            table = pa.table(columns | {"": pa.nulls(len(own))})
            weights = np.nan_to_num(self.weights[own], nan=layout.weight_unit)
            outcomes = self._outcomes(own, explained, None)
            batch = Batch(
                None, layout, blank, explained, table, outcomes, weights if layout.weight else None
            )
            batch.layout = self.layout
            yield batch

    def _of_file(self, chosen: Array, source: Source, explain: bool) -> Iterator[Batch]:
        setup, layout, lines = self._setup, self.layout, self.numbers["line"][chosen]
        method = setup.task.method if self._version == setup.version else None
        unjoined = replace(source, record=source.record.model_copy(update={"labels": None}))
        needs, valued = setup.needs_of(self._version), self.valued
        for chunk in chunks_of(setup, unjoined, needs, lines[0], lines[-1] + 1):
            first, end = lines.searchsorted([chunk.lines[0], chunk.lines[-1] + 1])
            if first == end:
                continue
            own, places = chosen[first:end], lines[first:end] - chunk.lines[0]
            table = chunk.table.take(places)
            inputs = bound(setup, self._version, table, self.numbers["target"][own])
            is_due = method and explain and not valued[own].all()
            explained = setup.task.method.explain(inputs) if is_due else self._stored(own)
            for name, texts in segments_of(table, layout).items():
                self.segments[name][own] = texts.dictionary_decode()
            if (weights := weights_in(table, layout.weight)) is not None:
                self.weights[own] = weights
            labels = chunk.labels[places]
            self.labels[own] = np.where(np.isnan(labels), self.labels[own], labels)
            outcomes = self._outcomes(own, explained, inputs if method else None)
            yield Batch(method, layout, inputs, explained, table, outcomes, weights)

    def _stored(self, chosen: Array) -> Explained:
        layout = self.layout
        if self.valued[chosen].all():
            return Explained.of_table(self.values_of(chosen), layout.players, len(layout.outputs))
        unknown = np.full((len(layout.outputs), len(layout.players), len(chosen)), np.nan)
        return Explained(unknown, unknown[:, 0], unknown[:, 0])

    def _outcomes(self, chosen: Array, explained: Explained, inputs: Rows | None) -> Outcomes:
        """`inputs` are given if the model is at hand."""
        game, scores = self._setup.task.method.game, self.scores[:, chosen]
        if np.isnan(scores).any() and (told := scores_in(game, explained.output)) is not None:
            scores = np.where(np.isnan(scores), told, scores)
        if np.isnan(scores).any() and self.layout.label and inputs is not None:
            scores = predicted_scores(game, inputs)
        self.scores[:, chosen] = scores
        return Outcomes(scores, self.labels[chosen])
