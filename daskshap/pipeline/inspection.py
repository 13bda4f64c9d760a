"""A first look at each new input file: its pieces, types and times. Faults show here, early."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.engines.parcel import Parcel
from daskshap.errors import InputError, TableError, naming
from daskshap.job import Dialect
from daskshap.pipeline.work import Work
from daskshap.reducers.cells import cells_of, times_of, windows_of
from daskshap.reducers.times import NO_TIME
from daskshap.tables import types
from daskshap.tables.listing import DataFile
from daskshap.tables.reader import Reader, open_reader

TASK_SECONDS = 3
_MOST_PIECE_ROWS = 1_000_000
_FOOTER_BYTES = 2**16


@dataclass(frozen=True)
class Facts:
    """As the ledger stores them. They hold while the stamp and the dialect are the same."""

    stamp: str
    dialect: str
    identity: str
    readings: dict[str, str]
    types: str | None
    span: list[int]  # earliest time, latest time, and rows without one
    clip: list[int] | None  # the period, if it left rows out
    pieces: list[list[int]]  # first row, end, and rows in the period
    cells: list[list[int]]  # each window's start, and its number of cells

    def lies_outside(self, period: tuple[int, int] | None) -> bool:
        return period is not None and (self.span[1] < period[0] or self.span[0] >= period[1])

    def hold_for(self, file: DataFile, work: Work) -> bool:
        same = (self.stamp, self.dialect) == (file.stamp, _dialect(file, work))
        return same and (
            self.lies_outside(work.period) or self.clip == _clip(self.span, work.period)
        )


def inspect_files(parcel: Parcel[Work], files: list[DataFile]) -> list[Facts | str]:
    """For a file that is to be skipped, the reason."""
    work = parcel.open()
    found: list[Facts | str] = []
    for file in files:
        try:
            with naming(str(file)), open_reader(file, work.data) as reader:
                found.append(_inspect(work, reader))
        except InputError as error:
            if work.data.on_error == "fail" or isinstance(error, TableError):
                raise
            found.append(str(error))
    return found


def within(times: Array, period: tuple[int, int] | None) -> Array:
    return (
        np.ones(len(times), bool) if period is None else (times >= period[0]) & (times < period[1])
    )


def _inspect(work: Work, reader: Reader) -> Facts:
    file, layout = reader.file, work.layout
    reader.learn(work.needs)
    bounds = np.array(_bounds(reader.groups, work.row_seconds, file.is_csv))
    rows, span, kinds = np.diff(bounds), [-NO_TIME - 1, NO_TIME, 0], {}
    cells: set[tuple[int, str]] = set()
    if len(rows):
        located = reader.locate(work.needs)
        stored = [name for name in work.data.copied if located[name] not in file.partition]
        kinds = {name: types.plain(reader.type_of(name, located[name])) for name in stored}
        fine = [name for name in stored if getattr(kinds[name], "unit", "") == "ns"]
        scanned, at = [*filter(None, [layout.time]), *layout.by, *fine], 0
        for batch in (
            reader.batches({name: work.needs[name] for name in scanned}) if scanned else ()
        ):
            times = times_of(batch, layout)
            timed, wanted = times[times != NO_TIME], within(times, work.period)
            span = [
                int(timed.min(initial=span[0])),
                int(timed.max(initial=span[1])),
                span[2] + len(times) - len(timed),
            ]
            np.subtract.at(rows, bounds.searchsorted(at + np.flatnonzero(~wanted), "right") - 1, 1)
            cells.update(
                cells_of(batch.filter(wanted), windows_of(times[wanted], layout), layout)[0]
            )
            fine, at = (
                [name for name in fine if name == layout.time or _whole_microseconds(batch[name])],
                at + len(batch),
            )
        # Spark cannot read nanoseconds, so they stay only where a kept column would lose them.
        kinds |= {name: pa.timestamp("us", kinds[name].tz) for name in fine}
    windows, counts = np.unique(
        np.array([window for window, _ in cells], np.int64), return_counts=True
    )
    return Facts(
        file.stamp,
        _dialect(file, work),
        _identity(file),
        reader.readings,
        types.spelt(pa.schema(kinds)) if kinds else None,
        span,
        _clip(span, work.period),
        np.array([bounds[:-1], bounds[1:], rows]).T[rows > 0].tolist(),
        np.array([windows, counts]).T.tolist(),
    )


def _bounds(groups: list[int], row_seconds: float, is_csv: bool) -> list[int]:
    """Where pieces start and end: at row groups, or inside those that are far too large."""
    target = int(np.clip(TASK_SECONDS / row_seconds, 1, _MOST_PIECE_ROWS))
    bounds, end = [0], 0
    for rows in groups:
        # A piece inside a group has to read past the rows before it, which must stay cheap.
        most = max(8, int(row_seconds / (1e-5 if is_csv else 2e-6)))
        parts = min(round(rows / target), most)
        if end > bounds[-1] and end + rows - bounds[-1] > 1.5 * target:
            bounds.append(end)
        bounds += [end + rows * part // parts for part in range(1, parts)]
        end += rows
    return [*bounds, end] if end > bounds[-1] else bounds


def _identity(file: DataFile) -> str:
    """Size, date and footer: so a copy that keeps its date is the same file."""
    with file.folder.open(file.name) as source:
        source.seek(max(0, file.size - _FOOTER_BYTES) if not file.is_csv else 0)
        digest = hashlib.sha256(" ".join(file.stamp.split()[:2]).encode())
        for block in iter(lambda: source.read(2**20), b""):
            digest.update(block)
    return digest.hexdigest()[:32]


def _dialect(file: DataFile, work: Work) -> str:
    chosen = set(Dialect.model_fields) if file.is_csv else {"time_format"}
    return work.data.model_dump_json(include=chosen, exclude_defaults=True)


def _clip(span: list[int], period: tuple[int, int] | None) -> list[int] | None:
    whole = period is None or (period[0] <= span[0] and span[1] < period[1] and not span[2])
    # Cut to the file's own times, so that moving the period's other end changes nothing here.
    return (
        None if whole or period is None else [max(period[0], span[0]), min(period[1], span[1] + 1)]
    )


def _whole_microseconds(column: pa.ChunkedArray) -> bool:
    return not (column.cast(pa.int64()).fill_null(0).to_numpy() % 1000).any()
