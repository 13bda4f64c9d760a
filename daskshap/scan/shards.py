"""The one scan: pack pieces into shards, and have the workers go through them in batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.errors import InputError, naming
from daskshap.logs import Stopwatch, counted, progress
from daskshap.scan.inspection import Records, check_labels, inspect, may_reach
from daskshap.scan.pieces import Chunk, Piece, pieces_of, read_piece, sources_of, with_copies
from daskshap.scan.setup import FILE_SECONDS, TASK_SECONDS, Setup
from daskshap.scan.workers import Workers
from daskshap.tables.files import DataFile

Result = TypeVar("Result")
Shard = list[Piece]
Faults = dict[str, str]  # by file, why it is skipped

_MOST_SHARD_ROWS = 1_500_000


def whole_table(workers: Workers, files: list[DataFile]) -> tuple[list[Piece], Records, Faults]:
    """For a scan that builds on nothing stored."""
    setup = workers.setup
    if setup.labels:
        check_labels(workers)
    records, errors = inspect(workers, [x for x in files if may_reach(setup, x, setup.period)])
    faults = {name: setup.reason_to_skip(error) for name, error in errors.items()}
    pieces = pieces_of(sources_of(files, records, setup.needs).values())
    return [piece for piece in pieces if piece.rows], records, faults


def require_rows(
    setup: Setup, rows: int, unlabelled: int, faults: Faults, only: bool = False
) -> None:
    if rows:
        return
    period = " between data.start and data.end" if setup.period else ""
    period = " in the period of --only" if only else period
    cause = next(iter(faults.values()), "Check the path and the period.")
    if unlabelled:
        key = " Check that labels.key is spelt alike in both tables." if setup.labels else ""
        cause = f"None of its {counted(unlabelled, 'row')} has a label yet.{key}"
    raise InputError(f"{setup.data.source} has no rows to explain{period}. {cause}")


def shards_of(pieces: Iterable[Piece], row_seconds: float) -> list[Shard]:
    row_seconds = max(row_seconds, TASK_SECONDS / _MOST_SHARD_ROWS)
    return packed(pieces, lambda piece: seconds_of([piece], row_seconds), TASK_SECONDS)


def seconds_of(pieces: Iterable[Piece], row_seconds: float) -> float:
    return sum(FILE_SECONDS + piece.rows * row_seconds for piece in pieces)


def rows_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.rows for piece in pieces)


def scan(
    workers: Workers,
    shards: list[Shard],
    work: Callable[[Setup, Shard], Result],
    row_seconds: float,
) -> Iterator[tuple[Shard, Result]]:
    """Each shard with what the work made of it, as they finish."""
    pieces = [piece for shard in shards for piece in shard]
    seconds = seconds_of(pieces, row_seconds)
    workers = workers.with_new_kernels()
    workers.engine.expect(seconds if len(shards) > 1 else 0)
    sources = with_copies(workers, (piece.source for piece in pieces))
    tasks = [[replace(piece, source=sources[piece.name]) for piece in shard] for shard in shards]
    with progress(rows_of(pieces)) as advance, workers.map(work, tasks, seconds) as outcomes:
        for at, result in outcomes:
            advance(rows_of(shards[at]))
            yield shards[at], result


class Batches:
    """A shard's rows. Small pieces share one batch, since kernels are slow on few rows."""

    def __init__(self, setup: Setup, shard: Shard, size: int | None = None) -> None:
        self.faults: Faults = {}
        self.watch = Stopwatch()
        self._setup = setup
        self._groups = packed(shard, lambda piece: piece.rows, size or setup.batch_rows)

    def map(self, step: Callable[[list[Chunk]], Result]) -> Iterator[Result]:
        """The chunks of a batch have the same types. A bad file raises, or joins the faults."""
        for group in self._groups:
            together = self._together(group, step) if len(group) > 1 else None
            yield from self._alone(group, step) if together is None else together

    def _together(self, group: Shard, step: Callable[[list[Chunk]], Result]) -> list[Result] | None:
        try:
            chunks = [chunk for piece in group for chunk in self._read(piece)]
            return [step(list(alike)) for _, alike in groupby(chunks, lambda x: x.table.schema)]
        except InputError:
            return None  # alone, each piece shows whether the fault is its own

    def _alone(self, group: Shard, step: Callable[[list[Chunk]], Result]) -> Iterator[Result]:
        for piece in group:
            try:
                for chunk in self._read(piece):
                    with naming(str(piece.source.file)):
                        result = step([chunk])
                    yield result
            except InputError as error:
                self.faults[piece.name] = self._setup.reason_to_skip(error)

    def _read(self, piece: Piece) -> Iterator[Chunk]:
        return self.watch.timed("read", read_piece(self._setup, piece))


def table_of(chunks: list[Chunk]) -> pa.Table:
    return pa.concat_tables(chunk.table for chunk in chunks).combine_chunks()
