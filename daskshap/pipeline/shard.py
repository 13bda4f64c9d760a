"""The task that workers run: read some pieces, explain them, publish their values and summaries."""

from __future__ import annotations

import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.engines.parcel import Parcel
from daskshap.errors import InputError, RunError, TableError, naming
from daskshap.explainers.method import Explained
from daskshap.models.rows import Rows, concatenate
from daskshap.pipeline.inspection import within
from daskshap.pipeline.plan import Piece, packed, values_name
from daskshap.pipeline.work import Work
from daskshap.reducers.cells import times_of
from daskshap.reducers.encoding import encode
from daskshap.reducers.summary import Summary, merge, summarise
from daskshap.results.ledger import PIECES, STAGED
from daskshap.tables.listing import stamp
from daskshap.tables.reader import open_reader
from daskshap.tables.types import conformed

Batch = tuple[pa.Table, Rows]


@dataclass
class Outcome:
    seconds: Counter[str] = field(default_factory=Counter)  # by stage
    failed: dict[str, str] = field(default_factory=dict)  # files to skip, and why

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - started  # type: ignore[assignment]


def explain_shard(parcel: Parcel[Work], kept: pa.Schema, pieces: list[Piece]) -> Outcome:
    shard = Shard(parcel.open(), kept)
    for group in packed(pieces, lambda piece: piece.rows, shard.work.batch_rows):
        shard.explain(group)
    return shard.outcome


def retype(parcel: Parcel[Work], kept: pa.Schema, name: str) -> None:
    """Stage a copy of finished values, with today's types in its kept columns."""
    shard, key = Shard(parcel.open(), kept), posixpath.basename(name).removeprefix("part-")[:32]
    with naming(f"the stored {name}"), shard.work.output.open(name) as file, ExitStack() as staging:
        stage = _Stager(shard, key, staging)
        for batch in pq.ParquetFile(file).iter_batches():
            stage(pa.table(batch))


class Shard:
    def __init__(self, work: Work, kept: pa.Schema) -> None:
        self.work, self.kept, self.outcome = work, kept, Outcome()

    def explain(self, pieces: list[Piece]) -> None:
        """Small pieces share one batch, since kernels are slow on few rows."""
        if len(pieces) > 1:
            try:
                return self._explain_together(pieces)
            except InputError:
                pass  # alone, each piece shows whether the fault is its own
        for piece in pieces:
            try:
                with naming(str(piece.file)):
                    self._publish(
                        piece, ((each, self._explained(each[1])) for each in self.read(piece))
                    )
            except InputError as error:
                if self.work.data.on_error == "fail" or isinstance(error, TableError):
                    raise
                self.outcome.failed[piece.file.name] = str(error)
        return None

    def read(self, piece: Piece) -> Iterator[Batch]:
        work, file, count = self.work, piece.file, 0
        started = time.perf_counter()
        with open_reader(file, work.data) as reader:
            reader.readings = piece.readings
            for table in reader.batches(work.needs, work.batch_rows, piece.start, piece.stop):
                if piece.rows < piece.stop - piece.start:
                    table = table.filter(within(times_of(table, work.layout), work.period))
                labels = table[work.data.label].combine_chunks() if work.data.label else None
                rows, count = work.attributor.bind(table, labels), count + len(table)
                self.outcome.seconds.update(read=time.perf_counter() - started)  # type: ignore[call-overload]
                if len(rows):
                    yield table, rows
                started = time.perf_counter()
        if count != piece.rows or stamp(file.folder, file.name) != file.stamp:
            raise RunError(f"{file.name} changed during the run. Run again; finished work is kept.")

    def _explain_together(self, pieces: list[Piece]) -> None:
        batches = [list(self.read(piece)) for piece in pieces]
        whole, at = self._explained(concatenate([rows for own in batches for _, rows in own])), 0
        for piece, own in zip(pieces, batches, strict=True):
            parts = []
            for table, rows in own:
                parts.append(((table, rows), whole[at : at + len(rows)]))
                at += len(rows)
            self._publish(piece, parts)

    def _explained(self, rows: Rows) -> Explained:
        with self.outcome.timing("explain"):
            return self.work.attributor.explain_checked(rows)

    def _publish(self, piece: Piece, parts: Iterable[tuple[Batch, Explained]]) -> None:
        """The values first, then the summary, which marks the piece as done."""
        work, timing = self.work, self.outcome.timing
        with ExitStack() as staging:
            stage = _Stager(self, piece.key, staging)

            def summaries() -> Iterator[Summary]:
                for (table, rows), explained in parts:
                    with timing("write"):
                        if work.stores_values:
                            stage(work.attributor.table(table.select(self.kept.names), explained))
                    with timing("reduce"):
                        summary = summarise(work.attributor, work.layout, rows, explained, table)
                    yield summary

            whole = merge(summaries())
            with timing("write"):
                staging.close()
        with timing("reduce"):
            work.output.write(f"{PIECES}/{piece.key}", encode(whole))


class _Stager:
    """Writes one file of values, which appears when the stack closes without an error."""

    def __init__(self, shard: Shard, key: str, stack: ExitStack) -> None:
        self._shard, self._key, self._stack = shard, key, stack
        self._writer: pq.ParquetWriter | None = None

    def __call__(self, table: pa.Table) -> None:
        work, kept = self._shard.work, self._shard.kept
        table = conformed(table, kept, work.data.time, work.data.timezone)
        if self._writer is None:
            name, indexed = f"{STAGED}/{values_name(self._key, kept)}", [*kept.names, "output_name"]
            file = self._stack.enter_context(work.output.writing(name))
            # Values are all different, so dictionaries and statistics would only cost time.
            writer = pq.ParquetWriter(
                file,
                table.schema,
                use_dictionary=[*indexed, "base_value"],
                write_statistics=indexed,
            )
            self._writer = self._stack.enter_context(writer)
        self._writer.write_table(table)
