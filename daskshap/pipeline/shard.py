"""What workers do in step 3: read some pieces, explain them, and stage the results."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from daskshap.arrays import Array, even_size, packed
from daskshap.engines.broadcast import Broadcast
from daskshap.errors import InputError, RunError, naming
from daskshap.logs import Stopwatch
from daskshap.models.targets import labels_of
from daskshap.pipeline.labelling import labelled, targets_of_piece
from daskshap.pipeline.plan import Piece
from daskshap.pipeline.prepared import PreparedJob
from daskshap.reducers.cells import times_of
from daskshap.reducers.summary import Summary, merge
from daskshap.store.records import PieceRecord
from daskshap.tables.files import DataFile, stamp
from daskshap.tables.formats import open_reader
from daskshap.tables.types import conformed
from daskshap.task import Output
from daskshap.times import within


class Outcome(NamedTuple):
    seconds: dict[str, float]  # by stage
    failed: dict[str, str]  # files to skip, and why


def explain_shard(shared: Broadcast[PreparedJob], kept: pa.Schema, pieces: list[Piece]) -> Outcome:
    shard = Shard(shared.open(), kept)
    for group in packed(pieces, lambda piece: piece.rows, shard.job.batch_rows):
        if len(group) == 1 or not shard.explain_together(group):
            for piece in group:
                shard.explain_alone(piece)
    return Outcome(shard.watch.seconds, shard.failed)


def retype(shared: Broadcast[PreparedJob], kept: pa.Schema, task: tuple[PieceRecord, str]) -> None:
    """Stage a copy of a piece's file of values, with today's columns and types."""
    job, (piece, name) = shared.open(), task
    staged = job.staging.writing_values(piece.key, kept, piece.model)
    with naming(f"the stored {name}"), staged as write:
        for table in job.staging.read_values(name):
            write(conformed(table, kept, job.data.time, job.data.timezone))


def copy_as_parquet(shared: Broadcast[PreparedJob], piece: Piece, **changes: Any) -> DataFile:
    """The columns that the job needs of the piece's whole file."""
    job, file = replace(shared.open(), **changes), piece.file
    name = job.staging.copy_name(piece.key)
    source = open_reader(file, job.data, piece.readings)
    with naming(str(file)), job.staging.writing_tables(name, []) as write, source as reader:
        for table in reader.batches(job.needs, job.batch_rows):
            write(table)
    return DataFile(job.staging.folder, name, stamp(job.staging.folder, name))


class Shard:
    def __init__(self, job: PreparedJob, kept: pa.Schema) -> None:
        self.job = job
        self.kept = kept
        self.task = replace(job.task, kept=kept.names if job.stores_values else None)
        self.watch = Stopwatch()
        self.failed: dict[str, str] = {}

    def explain_together(self, pieces: list[Piece]) -> bool:
        """Small pieces share one batch, since kernels are slow on few rows."""
        try:
            self._explain_small(pieces)
        except InputError:
            return False  # alone, each piece shows whether the fault is its own
        return True

    def explain_alone(self, piece: Piece) -> None:
        outputs = chain.from_iterable(
            self.task.run([each], self.watch) for each in self.read(piece)
        )
        try:
            with naming(str(piece.file)):
                if piece.rows <= self.job.tiny_rows:
                    self._explain_small([piece])
                else:
                    self._stage(piece, outputs)
        except InputError as error:
            self.failed[piece.file.name] = self.job.reason_to_skip(error)

    def _explain_small(self, pieces: list[Piece]) -> None:
        for tiny in (False, True):
            alike = [piece for piece in pieces if (piece.rows <= self.job.tiny_rows) == tiny]
            tables = [list(self.read(piece)) for piece in alike]
            task = replace(self.task, layout=None) if tiny else self.task
            outputs = task.run([table for own in tables for table in own], self.watch)
            for piece, own in zip(alike, tables, strict=True):
                self._stage(piece, islice(outputs, len(own)), own if tiny else None)

    def read(self, piece: Piece) -> Iterator[pa.Table]:
        job, file, count, at = self.job, piece.file, 0, 0
        targets = targets_of_piece(job, piece) if piece.labels else None
        with open_reader(piece.copy or file, job.data, piece.readings) as reader:
            size = max(even_size(piece.stop - piece.start, job.batch_rows), job.batch_rows // 2)
            batches = reader.batches(job.needs, size, piece.start, piece.stop)
            for batch in self.watch.timed("read", batches):
                own = None if targets is None else targets[at : at + len(batch)]
                table = self._wanted(piece, batch, own)
                at += len(batch)
                count += len(table)
                if len(table):
                    yield table
        if count != piece.rows or not file.is_unchanged():
            raise RunError(f"{file.name} changed during the run. Run again; finished work is kept.")

    def _wanted(self, piece: Piece, table: pa.Table, targets: Array | None) -> pa.Table:
        """The rows that lie in the period and have a label, with those that were joined."""
        job = self.job
        if piece.rows < piece.stop - piece.start:
            wanted = within(times_of(table, job.layout, len(table)), piece.period or job.period)
            wanted &= labelled(job, table, targets)
            table, targets = table.filter(wanted), None if targets is None else targets[wanted]
        if targets is None:
            return table
        return table.append_column(job.task.label, labels_of(job.task.method.game.model, targets))

    def _stage(
        self, piece: Piece, outputs: Iterable[Output], rows: list[pa.Table] | None = None
    ) -> None:
        """The values first, then the summary or the rows, which marks the piece as done."""
        job = self.job

        def summaries() -> Iterator[Summary]:
            with job.staging.writing_values(piece.key, self.kept, job.version) as write:
                for values, summary in outputs:
                    if values is not None:
                        with self.watch.timing("write"):
                            write(conformed(values, self.kept, job.data.time, job.data.timezone))
                    if summary is not None:
                        yield summary

        whole, name = merge(summaries()), job.staging.piece_name(piece.key)
        with self.watch.timing("reduce"):
            if rows:
                job.staging.write_rows(name, pa.concat_tables(rows))
            else:
                job.staging.write_summary(name, whole)
