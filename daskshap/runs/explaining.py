"""What a worker does with a shard: explain its rows, and stage them as a part."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from daskshap.explainers.audits import Audit
from daskshap.reducers.summary import Summary, merge
from daskshap.runs.resuming import piece_key
from daskshap.runs.sighting import index_of
from daskshap.scan.pieces import Chunk
from daskshap.scan.setup import Setup
from daskshap.scan.shards import Batches, Faults, Shard, table_of
from daskshap.store.index import described, write_index
from daskshap.store.names import digest, index_name, summary_name
from daskshap.store.records import Part
from daskshap.store.staging import ValuesFormat, ValuesWriter
from daskshap.store.summaries import encode
from daskshap.tables.partitions import partition_path
from daskshap.tables.types import conformed
from daskshap.task import Output, Task


class Outcome(NamedTuple):
    part: Part | None  # None if there are faults
    faults: Faults
    seconds: dict[str, float]  # by stage
    audits: list[Audit]


def task_for(setup: Setup, form: ValuesFormat | None) -> Task:
    return replace(setup.task, kept=form.kept.names if form else None)


def explain_shard(run: str, form: ValuesFormat | None, setup: Setup, shard: Shard) -> Outcome:
    """Without a `form`, no values are stored. The index comes last, and marks the part as done."""
    pieces = [piece_key(setup, run, piece) for piece in shard]
    key, task, batches = digest(pieces), task_for(setup, form), Batches(setup, shard)
    writer = ValuesWriter(setup.folder, form or ValuesFormat(pa.schema([])), key, setup.version)
    watch, indexes, audits = batches.watch, [], []

    def explain(chunks: list[Chunk]) -> tuple[list[Chunk], pa.Table, Output]:
        table = table_of(chunks)
        [output] = task.run([table], watch)
        with watch.timing("write"):
            if form:
                values = conformed(output.values, form.kept, setup.data.time, setup.data.timezone)
                output = output._replace(values=values)
            scores = output.outcomes.scores if output.outcomes else None
            index = index_of(setup, chunks, table, setup.models[setup.version].inputs, scores)
        return chunks, index, output

    def summaries() -> Iterator[Summary]:
        for chunks, index, output in batches.map(explain):
            indexes.append(index)
            audits.append(output.audit)
            if form:
                with watch.timing("write"):
                    _write(writer, chunks, output.values, len(setup.layout.outputs))
            yield output.summary

    with writer:
        summary = merge(summaries())
    if batches.faults:
        return Outcome(None, batches.faults, watch.seconds, audits)
    with watch.timing("reduce"):
        setup.folder.write(summary_name(key), encode(summary))
    with watch.timing("write"):
        index = pa.concat_tables(indexes).unify_dictionaries().combine_chunks()
        part = Part(
            key=key,
            model=setup.version,
            rows=len(index),
            homes=[],
            values=writer.records,
            summary=summary_name(key),
            index=index_name(key),
            pieces=pieces,
        )
        names = {piece.source.record.home: piece.name for piece in shard}
        part = described(part, index, setup.layout, names)
        write_index(setup.folder, part, index)
    return Outcome(part, {}, watch.seconds, audits)


def _write(writer: ValuesWriter, chunks: list[Chunk], values: pa.Table, outputs: int) -> None:
    for folder, own in groupby(chunks, lambda chunk: partition_path(chunk.source.file.partition)):
        rows = sum(len(chunk.lines) for chunk in own)
        writer.write(folder, values[: rows * outputs], rows)
        values = values[rows * outputs :]
