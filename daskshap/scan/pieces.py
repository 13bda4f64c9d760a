"""Cut a table into pieces, and read them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, even_size
from daskshap.errors import RunError, naming
from daskshap.models.targets import labels_of
from daskshap.reducers.cells import times_of
from daskshap.scan.labelling import as_targets, own_labels, staged_targets
from daskshap.scan.setup import Setup
from daskshap.scan.workers import Workers
from daskshap.store.names import SCRATCH, digest
from daskshap.store.records import FileRecord
from daskshap.store.spills import Spill, unspill
from daskshap.store.staging import writing_tables
from daskshap.tables.files import DataFile, stamp
from daskshap.tables.formats import open_reader
from daskshap.tables.reader import Needs, Reader, common_readings
from daskshap.tables.text import Readings
from daskshap.times import within


@dataclass(frozen=True)
class Source:
    """An inspected file, with the readings that it shares with the table's other files."""

    file: DataFile
    record: FileRecord
    readings: Readings
    copy: DataFile | None = None  # to read in its place

    @property
    def as_text(self) -> list[str]:
        """Its columns that are read as text only because they are text in other files."""
        own = self.record.readings if self.file.is_sequential else {}
        return sorted(name for name in own if self.readings[name] != own[name])

    @contextmanager
    def open(self, setup: Setup, needs: Needs) -> Iterator[Reader]:
        """The file may have been inspected for other columns than these."""
        copy = self.copy if needs.keys() <= setup.needs.keys() else None
        with open_reader(copy or self.file, setup.data, self.readings) as reader:
            if unread := {name: need for name, need in needs.items() if name not in self.readings}:
                reader.learn(unread)
            yield reader

    def ready_for(self, setup: Setup, needs: Needs) -> "Source":
        """Raises if the file lacks one of the columns."""
        with self.open(setup, needs) as reader:
            reader.locate(needs)
            return replace(self, readings=reader.readings)

    def require_unchanged(self) -> None:
        if not self.file.is_unchanged():
            raise self.changed()

    def changed(self) -> RunError:
        return RunError(
            f"{self.file.name} changed during the run. Run again; finished work is kept."
        )


@dataclass(frozen=True)
class Piece:
    """Of some consecutive rows of a file, those that are in the period and have their label."""

    source: Source
    start: int
    stop: int
    rows: int
    chosen: list[Spill] | None = None  # the lines to take, if not all of those
    choice: int = 0  # a hash of them

    @property
    def name(self) -> str:
        return self.source.file.name

    def key(self, setup: Setup) -> str:
        """Covers all that decides which rows it gives."""
        record = self.source.record
        clip = record.extent(setup.period) if setup.period else None
        extent = [self.start, self.stop, self.rows, self.choice, clip]
        return digest(record.home, record.labels, self.source.readings, extent)


class Chunk(NamedTuple):
    """Some rows of one file."""

    source: Source
    table: pa.Table
    lines: Array
    times: Array
    labels: Array  # NaN where one is missing
    targets: Array  # NaN where the row has to wait for it

    def where(self, chosen: Array) -> "Chunk":
        if chosen.all():
            return self
        arrays = (each[chosen] for each in (self.lines, self.times, self.labels, self.targets))
        return Chunk(self.source, self.table.filter(chosen), *arrays)


def sources_of(
    files: Iterable[DataFile],
    records: Mapping[str, FileRecord],
    needs: Needs,
    known_text: Iterable[str] = (),
) -> dict[str, Source]:
    own = {name: each.readings for name, each in records.items()}
    readings = common_readings(own, needs, known_text)
    return {
        x.name: Source(x, records[x.name], readings[x.name]) for x in files if x.name in records
    }


def pieces_of(sources: Iterable[Source]) -> list[Piece]:
    return [Piece(source, *extent) for source in sources for extent in source.record.pieces]


def chunks_of(setup: Setup, source: Source, needs: Needs, start: int, stop: int) -> Iterator[Chunk]:
    """All the rows between two lines."""
    staged = source.record.labels
    joined = staged_targets(setup, staged, start, stop) if staged else None
    size, at = max(even_size(stop - start, setup.batch_rows), setup.batch_rows // 2), start
    with naming(str(source.file)), source.open(setup, needs) as reader:
        for table in reader.batches(needs, size, start, stop):
            lines = np.arange(at, at + len(table))
            labels = own_labels(setup, table) if joined is None else joined[lines - start]
            times = times_of(table, setup.layout, len(table))
            yield Chunk(source, table, lines, times, labels, as_targets(setup, labels))
            at += len(table)
    if at != stop:
        raise source.changed()
    source.require_unchanged()


def read_piece(setup: Setup, piece: Piece) -> Iterator[Chunk]:
    chosen = np.full(piece.stop - piece.start, piece.chosen is None)
    chosen[unspill(setup.folder, piece.chosen or [], np.dtype(np.int64)) - piece.start] = True
    for whole in chunks_of(setup, piece.source, setup.needs, piece.start, piece.stop):
        wanted = within(whole.times, setup.period) & ~np.isnan(whole.targets)
        chunk = whole.where(wanted & chosen[whole.lines - piece.start])
        if len(chunk.lines):
            yield chunk._replace(table=with_labels(setup, chunk.table, chunk.labels))


def with_labels(setup: Setup, table: pa.Table, targets: Array) -> pa.Table:
    """Those that came from a table of their own, as a column."""
    if not setup.labels:
        return table
    return table.append_column(setup.task.label, labels_of(setup.task.method.game.model, targets))


def with_copies(workers: Workers, sources: Iterable[Source]) -> dict[str, Source]:
    """Text can only be read from its start, so a file of several pieces is copied as Parquet."""
    found = {source.file.name: source for source in sources}
    long = [
        source
        for source in found.values()
        if source.file.is_sequential and len(source.record.pieces) > 1 and not source.record.fault
    ]
    copies = zip(long, workers.gather(_copy, long, len(long)), strict=True)
    return found | {source.file.name: replace(source, copy=copy) for source, copy in copies}


def _copy(setup: Setup, source: Source) -> DataFile:
    name = f"{SCRATCH}/{digest(source.record.home, list(setup.needs))}.parquet"
    writing = writing_tables(setup.folder, name, [])
    with naming(str(source.file)), writing as write, source.open(setup, setup.needs) as reader:
        for table in reader.batches(setup.needs, setup.batch_rows):
            write(table)
    return DataFile(setup.folder, name, stamp(setup.folder, name))
