"""Give rows their labels from the job's table of labels. One join serves many files."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, packed
from daskshap.engines.broadcast import Broadcast
from daskshap.engines.engine import Engine
from daskshap.errors import InputError, naming
from daskshap.pipeline.plan import Piece
from daskshap.pipeline.prepared import PreparedJob
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.labels import LabelTable, changed_during_run, has_label

_BYTES_PER_SECOND = 2e7  # of labels, in a join


def join_seconds(labels: LabelTable | None) -> float:
    return 0.1 + sum(file.size for file in labels.files) / _BYTES_PER_SECOND if labels else 0


def targets_by_file(job: PreparedJob, files: list[DataFile]) -> list[Array | InputError]:
    """For each file, its rows' encoded labels with NaN for none; or what is wrong with it."""
    labels, counts, faults = job.labels, [0] * len(files), {}
    assert labels is not None

    def keys() -> Iterator[pa.Table]:
        for at, file in enumerate(files):
            try:
                with naming(str(file)), open_reader(file, job.data) as reader:
                    reader.learn(labels.key_needs)
                    for table in reader.batches(labels.key_needs) if sum(reader.groups) else ():
                        counts[at] += len(table)
                        yield table
            except InputError as error:
                faults[at] = error

    parts = np.split(labels.targets_of(keys()), np.cumsum(counts)[:-1])
    return [faults.get(at, part) for at, part in enumerate(parts)]


def labelled(job: PreparedJob, rows: pa.Table, targets: Array | None) -> Array:
    """Which of the rows have a label, or need none."""
    if targets is not None:
        return ~np.isnan(targets)
    return has_label(rows[job.own_label]) if job.own_label else np.ones(len(rows), bool)


def digest_of(targets: Array) -> str:
    return hashlib.sha256(targets).hexdigest()[:32]


def stage_targets(engine: Engine, shared: Broadcast[PreparedJob], pieces: list[Piece]) -> None:
    """So that explaining a piece needs no join of its own."""
    seconds = join_seconds(shared.open().labels)
    by_file = [list(own) for _, own in groupby(pieces, lambda piece: piece.file.name)]
    by_file = [own for own in by_file if own[0].labels]
    groups = packed(by_file, lambda own: own[0].file.size / 1e8, min(10, 10 * seconds))
    engine.gather(partial(_stage, shared), groups, seconds * len(groups))


def targets_of_piece(job: PreparedJob, piece: Piece) -> Array:
    with suppress(FileNotFoundError):  # a dry run stages nothing
        return job.staging.read_targets(piece.key)
    return next(_joined(job, [[piece]]))[1]


def _stage(shared: Broadcast[PreparedJob], by_file: list[list[Piece]]) -> None:
    job = shared.open()
    for piece, targets in _joined(job, by_file):
        job.staging.write_targets(piece.key, targets)


def _joined(job: PreparedJob, by_file: list[list[Piece]]) -> Iterator[tuple[Piece, Array]]:
    found = targets_by_file(job, [pieces[0].file for pieces in by_file])
    for pieces, targets in zip(by_file, found, strict=True):
        if isinstance(targets, InputError) or digest_of(targets) != pieces[0].labels:
            raise changed_during_run()
        yield from ((piece, targets[piece.start : piece.stop]) for piece in pieces)
