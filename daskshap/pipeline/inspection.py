"""A first look at each new input file: its pieces, types and times. Faults show here, early."""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.engines.broadcast import Broadcast
from daskshap.errors import InputError, naming
from daskshap.explainers.doubts import require_clear_offset
from daskshap.pipeline.labelling import digest_of, labelled, targets_by_file
from daskshap.pipeline.prepared import TASK_SECONDS, PreparedJob
from daskshap.reducers.cells import Cell, cells_of, times_of, windows_of
from daskshap.reducers.summary import check_size, count_cells
from daskshap.config.sections import Dialect
from daskshap.store.records import FileRecord
from daskshap.tables import types
from daskshap.tables.files import DataFile, size_and_date
from daskshap.tables.formats import open_reader
from daskshap.tables.reader import Reader
from daskshap.times import NO_TIME, Period, within

_MOST_PIECE_ROWS = 1_000_000
_REMOTE_PIECE_SECONDS = 300
_FOOTER_BYTES = 2**16


def inspect_files(
    shared: Broadcast[PreparedJob], hashes_footers: bool, files: list[DataFile], **changes: Any
) -> list[FileRecord | str]:
    """For a file that is to be skipped, the reason. The `changes` are to the job."""
    job = replace(shared.open(), **changes)
    joined: list[Any] = targets_by_file(job, files) if job.labels else [None] * len(files)
    found: list[FileRecord | str] = []
    for file, targets in zip(files, joined, strict=True):
        try:
            if isinstance(targets, InputError):
                raise targets
            with naming(str(file)), open_reader(file, job.data) as reader:
                found.append(_inspect(job, reader, hashes_footers, targets))
        except InputError as error:
            found.append(job.reason_to_skip(error))
    return found


def lies_outside(record: FileRecord, job: PreparedJob) -> bool:
    return job.period is not None and not record.reaches_into(job.period)


def still_holds(record: FileRecord, file: DataFile, job: PreparedJob) -> bool:
    same = record.stamp == job.stamp_of(file) and record.dialect == _dialect(file, job)
    return same and (lies_outside(record, job) or record.clip == _clip(record.span, job.period))


def _inspect(
    job: PreparedJob, reader: Reader, hashes_footers: bool, targets: Array | None
) -> FileRecord:
    file, layout = reader.file, job.layout
    reader.learn(job.needs)
    bounds = np.array(_bounds(reader.groups, job.row_seconds, file))
    rows = np.diff(bounds)  # of each piece, in the period
    located = reader.locate(job.needs) if len(rows) else {}
    if located and job.version not in job.earlier:
        game, in_use = job.task.method.game, [*located.values(), *file.partition]
        require_clear_offset(game.model, game.options, reader.columns, in_use)
    stored = [name for name in job.data.copied if located and located[name] not in file.partition]
    kinds = {name: types.plain(reader.type_of(name, located[name])) for name in stored}
    # Spark cannot read nanoseconds, so they stay only where a kept column would lose them.
    coarse = [name for name in stored if getattr(kinds[name], "unit", "") == "ns"]
    names = [layout.time, *layout.by, *coarse, job.own_label]
    if targets is not None:  # whose rows must be gone through, even with no time and no segments
        names.append(next(iter(job.needs)))
    scanned = {name: job.needs[name] for name in names if name}
    earliest, latest, timeless, at = -NO_TIME - 1, NO_TIME, 0, 0
    cells: set[Cell] = set()
    unlabelled: Counter[int] = Counter()
    for batch in reader.batches(scanned) if scanned and located else ():
        times = times_of(batch, layout, len(batch))
        timed, in_period = times[times != NO_TIME], within(times, job.period)
        earliest = int(timed.min(initial=earliest))
        latest = int(timed.max(initial=latest))
        timeless += len(times) - len(timed)
        own = None if targets is None else targets[at : at + len(batch)]
        wanted = in_period & labelled(job, batch, own)
        if (waiting := in_period & ~wanted).any():
            windows, counts = np.unique(windows_of(times[waiting], layout), return_counts=True)
            unlabelled.update(dict(zip(windows.tolist(), counts.tolist(), strict=True)))
        np.subtract.at(rows, bounds.searchsorted(at + np.flatnonzero(~wanted), "right") - 1, 1)
        at += len(batch)
        cells.update(cells_of(batch.filter(wanted), windows_of(times[wanted], layout), layout)[0])
        check_size(layout, *count_cells(cells))
        coarse = [name for name in coarse if name == layout.time or _in_microseconds(batch[name])]
    kinds |= {name: pa.timestamp("us", kinds[name].tz) for name in coarse}
    return FileRecord(
        stamp=job.stamp_of(file),
        dialect=_dialect(file, job),
        identity=_identity(file, reader.deviations(job.needs), hashes_footers),
        readings=reader.readings,
        types=types.as_text(pa.schema(kinds)) if kinds else None,
        span=[earliest, latest, timeless],
        clip=_clip([earliest, latest, timeless], job.period),
        pieces=np.array([bounds[:-1], bounds[1:], rows]).T[rows > 0].tolist(),
        cells=sorted(map(list, Counter(window for window, _ in cells).items())),
        labels=None if targets is None else digest_of(targets),
        unlabelled=sorted(unlabelled.items()),
        model=job.version,
    )


def _bounds(groups: list[int], row_seconds: float, file: DataFile) -> list[int]:
    """Where pieces start and end: at row groups, or inside those that are far too large."""
    target = int(np.clip(TASK_SECONDS / row_seconds, 1, _MOST_PIECE_ROWS))
    bounds, end = [0], 0
    for rows in groups:
        parts = round(rows / target)
        # A piece has to read past its group's earlier rows, which must stay cheap.
        if file.remote and not file.is_csv:
            parts = min(parts, round(rows * row_seconds / _REMOTE_PIECE_SECONDS))
        elif not file.is_csv:
            parts = min(parts, max(8, int(row_seconds / 2e-6)))
        if end > bounds[-1] and end + rows - bounds[-1] > 1.5 * target:
            bounds.append(end)
        bounds += [end + rows * part // parts for part in range(1, parts)]
        end += rows
    return [*bounds, end] if end > bounds[-1] else bounds


def _identity(file: DataFile, deviations: list[Any], hashes_footers: bool) -> str:
    """Size, date and footer: so a copy that keeps its date is the same file.

    An object store's own version of a file says enough, and spares fetching the footer.
    """
    size_and_version = size_and_date(file.stamp)
    digest = hashlib.sha256(" ".join(size_and_version).encode())
    if hashes_footers or not file.remote or len(size_and_version) < 2:
        with file.open() as source:
            source.seek(max(0, file.size - _FOOTER_BYTES) if not file.is_csv else 0)
            for block in iter(lambda: source.read(2**20), b""):
                digest.update(block)
    digest.update(json.dumps(deviations).encode() if deviations else b"")
    return digest.hexdigest()[:32]


def _dialect(file: DataFile, job: PreparedJob) -> str:
    chosen = set(Dialect.model_fields) if file.is_csv else {"time_format"}
    return job.data.model_dump_json(include=chosen, exclude_defaults=True)


def _clip(span: list[int], period: Period | None) -> list[int] | None:
    earliest, latest, timeless = span
    if period is None or (period[0] <= earliest and latest < period[1] and not timeless):
        return None
    # Cut to the file's own times, so that moving the period's other end changes nothing here.
    return [max(period[0], earliest), min(period[1], latest + 1)]


def _in_microseconds(column: pa.ChunkedArray) -> bool:
    return not (column.cast(pa.int64()).fill_null(0).to_numpy() % 1000).any()
