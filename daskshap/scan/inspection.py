"""A first look at each new input file: its pieces, types and times. Faults show here, early."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array, packed
from daskshap.config.sections import Dialect
from daskshap.errors import InputError, TableError, naming
from daskshap.explainers.doubts import require_clear_offset
from daskshap.reducers.cells import Cell, cells_of, times_of, windows_of
from daskshap.reducers.reducer import weights_in
from daskshap.reducers.summary import check_size, count_cells
from daskshap.scan.labelling import (
    as_targets,
    digest_of,
    join_seconds,
    own_labels,
    stage_targets,
    targets_by_file,
)
from daskshap.scan.setup import FILE_SECONDS, TASK_SECONDS, Setup
from daskshap.scan.workers import Workers
from daskshap.store.names import digest
from daskshap.store.records import FileRecord, FileWindow
from daskshap.tables import text, types
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.hashes import number_of
from daskshap.tables.reader import Reader, key_reading
from daskshap.times import ALWAYS, NO_TIME, Period, instants, within

_MOST_PIECE_ROWS = 1_000_000
_REMOTE_PIECE_SECONDS = 300

Records = dict[str, FileRecord]


def inspect(
    workers: Workers, files: list[DataFile], settled_labels: Mapping[str, str | None] = {}
) -> tuple[Records, dict[str, InputError]]:
    """Each file's record, or its fault. Labels are staged, unless their digest is a settled one."""
    # Each group reads all the labels, so it must be large enough to repay that.
    joining = join_seconds(workers.setup.labels)
    groups = packed(files, reading_seconds, min(10, 0.5 + 10 * joining))
    tasks = [[(file, settled_labels.get(file.name)) for file in group] for group in groups]
    seconds = sum(map(reading_seconds, files)) + joining * len(groups)
    outcomes = (each for group in workers.gather(_inspect_all, tasks, seconds) for each in group)
    found = {file.name: each for file, each in zip(files, outcomes, strict=True)}
    records = {name: each for name, each in found.items() if isinstance(each, FileRecord)}
    return records, {name: each for name, each in found.items() if isinstance(each, InputError)}


def check_labels(workers: Workers) -> None:
    workers.gather(_check_keys, [None], join_seconds(workers.setup.labels))


def reading_seconds(file: DataFile) -> float:
    return FILE_SECONDS / 3 + file.size / (1e7 if file.is_sequential else 1e8)


def home_of(setup: Setup, file: DataFile) -> int:
    return number_of(f"{file.name} {file.version} {dialect_of(setup, file)}")


def dialect_of(setup: Setup, file: DataFile) -> str:
    chosen = set(Dialect.model_fields) if file.is_sequential else {"time_format"}
    return setup.data.model_dump_json(include=chosen, exclude_defaults=True)


def asked_of(setup: Setup, span: tuple[int, int, int]) -> str:
    """All that a file's record depends on, besides the file."""
    start, end = setup.period or ALWAYS
    # Cut to the file's own times, so that moving the period's other end changes nothing here.
    clip = [max(start, span[0]), min(end, span[1] + 1)] if setup.needs_labels else None
    layout, joined = setup.layout, setup.labels and [setup.labels.version, setup.labels.key]
    return digest(layout.window, layout.by, layout.bins, layout.label, layout.weight, joined, clip)


def may_reach(setup: Setup, file: DataFile, period: Period | None) -> bool:
    """A file whose path or log gives its time need not be opened."""
    data = setup.data
    if period is None or data.time not in file.partition:
        return not file.outside
    with naming(str(file)):
        value = text.constant(file.partition[data.time], key_reading(file, data.time, "time", data))
    times = instants(pa.repeat(value, 1), data.time, data.timezone, data.time_format)
    return bool(within(times, period)[0])


def _check_keys(setup: Setup, _: None) -> None:
    if setup.labels:
        setup.labels.check_keys()


def _inspect_all(
    setup: Setup, task: list[tuple[DataFile, str | None]]
) -> list[FileRecord | InputError]:
    files = [file for file, _ in task]
    joined: list[Any] = targets_by_file(setup, files) if setup.labels else [None] * len(files)
    found: list[FileRecord | InputError] = []
    for (file, settled), targets in zip(task, joined, strict=True):
        own = targets if isinstance(targets, InputError) else _inspect_one(setup, file, targets)
        if isinstance(own, FileRecord) and own.labels not in (None, settled):
            stage_targets(setup, targets)
        found.append(own)
    return found


def _inspect_one(setup: Setup, file: DataFile, targets: Array | None) -> FileRecord | InputError:
    """A file that an earlier model explained need not have the columns of today's."""

    def record(version: int) -> FileRecord:
        with naming(str(file)), open_reader(file, setup.data) as reader:
            return _record(setup, reader, version, targets)

    try:
        return record(setup.version)
    except InputError as error:
        for version in sorted(setup.models.keys() - {setup.version}, reverse=True):
            with suppress(InputError):
                return record(version).model_copy(update={"fault": str(error)})
        if isinstance(error, TableError):
            raise
        return InputError(str(error))


def _record(setup: Setup, reader: Reader, version: int, targets: Array | None) -> FileRecord:
    file, needs = reader.file, setup.needs_of(version)
    reader.learn(needs)
    bounds = _bounds(reader.groups, setup.row_seconds, file)
    located = reader.locate(needs) if bounds[-1] else {}
    if located and version == setup.version:
        game, in_use = setup.task.method.game, [*located.values(), *file.partition]
        require_clear_offset(game.model, game.options, reader.columns, in_use)
    stored = [name for name in setup.data.copied if located and located[name] not in file.partition]
    kinds = {name: types.plain(reader.type_of(name, located[name])) for name in stored}
    # Spark cannot read nanoseconds, so they stay only where a kept column would lose them.
    coarse = [name for name in stored if getattr(kinds[name], "unit", "") == "ns"]
    counts = _Counts(setup, bounds)
    layout = setup.layout
    names = [layout.time, *layout.segment_columns, *coarse, setup.data.label, layout.weight]
    for batch in reader.batches({x: needs[x] for x in names if x}) if located else ():
        own = own_labels(setup, batch) if targets is None else targets[counts.rows :][: len(batch)]
        weights_in(batch, layout.weight)  # so that a bad one shows before the work
        counts.add(batch, ~np.isnan(as_targets(setup, own)))
        coarse = [x for x in coarse if x == setup.layout.time or _in_microseconds(batch[x])]
    kinds |= {name: pa.timestamp("us", kinds[name].tz) for name in coarse}
    return FileRecord(
        home=home_of(setup, file),
        asked=asked_of(setup, counts.span),
        stamp=file.version,
        dialect=dialect_of(setup, file),
        readings=reader.readings,
        types=types.as_text(pa.schema(kinds)) if kinds else None,
        span=counts.span,
        pieces=list(zip(bounds, bounds[1:], counts.by_piece.tolist(), strict=False)),
        windows=counts.windows,
        labels=None if targets is None else digest_of(targets),
    )


class _Counts:
    """Of a file's rows so far."""

    def __init__(self, setup: Setup, bounds: list[int]) -> None:
        self.rows = 0
        self.span = (ALWAYS[1], NO_TIME, 0)
        self.by_piece = np.zeros(len(bounds) - 1, np.int64)
        self._setup, self._bounds = setup, bounds
        self._cells: set[Cell] = set()
        self._labelled: Counter[int] = Counter()
        self._unlabelled: Counter[int] = Counter()

    def add(self, batch: pa.Table, labelled: Array) -> None:
        layout = self._setup.layout
        times = times_of(batch, layout, len(batch))
        timed, (earliest, latest, timeless) = times[times != NO_TIME], self.span
        timeless += len(times) - len(timed)
        self.span = (int(timed.min(initial=earliest)), int(timed.max(initial=latest)), timeless)
        windows, in_period = windows_of(times, layout), within(times, self._setup.period)
        wanted = in_period & labelled
        for counts, chosen in ((self._labelled, wanted), (self._unlabelled, in_period & ~labelled)):
            counts.update(pd.Series(windows[chosen]).value_counts(sort=False).to_dict())
        self.by_piece += np.diff((self.rows + np.flatnonzero(wanted)).searchsorted(self._bounds))
        self.rows += len(batch)
        self._cells.update(cells_of(batch.filter(wanted), windows[wanted], layout)[0])
        check_size(layout, *count_cells(self._cells))

    @property
    def windows(self) -> list[FileWindow]:
        cells = Counter(window for window, _ in self._cells)
        starts = sorted(self._labelled | self._unlabelled)
        return [FileWindow(x, self._labelled[x], self._unlabelled[x], cells[x]) for x in starts]


def _bounds(groups: list[int], row_seconds: float, file: DataFile) -> list[int]:
    """Where pieces start and end: at row groups, or inside those that are far too large."""
    target = int(np.clip(TASK_SECONDS / row_seconds, 1, _MOST_PIECE_ROWS))
    bounds, end = [0], 0
    for rows in groups:
        parts = round(rows / target)
        # A piece has to read past its group's earlier rows, which must stay cheap.
        if file.remote and not file.is_sequential:
            parts = min(parts, round(rows * row_seconds / _REMOTE_PIECE_SECONDS))
        elif not file.is_sequential:
            parts = min(parts, max(8, int(row_seconds / 2e-6)))
        if end > bounds[-1] and end + rows - bounds[-1] > 1.5 * target:
            bounds.append(end)
        bounds += [end + rows * part // parts for part in range(1, parts)]
        end += rows
    return [*bounds, end] if end > bounds[-1] else bounds


def _in_microseconds(column: pa.ChunkedArray) -> bool:
    return not (column.cast(pa.int64()).fill_null(0).to_numpy() % 1000).any()
