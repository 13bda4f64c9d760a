"""Step 2: which pieces the table has, and which of them are already done."""

import posixpath
from functools import partial

import numpy as np
import pyarrow as pa

from daskshap.arrays import packed
from daskshap.errors import InputError, naming
from daskshap.monitoring.references import in_period
from daskshap.pipeline.inspection import inspect_files, lies_outside, still_holds
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece, Plan
from daskshap.pipeline.prepared import FILE_SECONDS, PreparedJob
from daskshap.pipeline.retention import retained_pieces
from daskshap.reducers.summary import check_size
from daskshap.storage import retried
from daskshap.store.names import digest, values_name
from daskshap.store.records import FileRecord, Ledger, PieceRecord
from daskshap.tables import text, types
from daskshap.tables.files import DataFile
from daskshap.tables.partitions import partition_path
from daskshap.tables.reader import common_readings, key_reading
from daskshap.times import NO_TIME, instants, within

Records = dict[str, FileRecord]


def plan_run(run: OpenRun) -> Plan:
    with run.watch.timing("plan"):
        return retried(make_plan, run, *retried(_inspect, run))


def make_plan(run: OpenRun, records: Records, skipped: dict[str, str]) -> Plan:
    prepared, last = run.prepared, run.history.ledger
    records = {name: each for name, each in records.items() if name not in skipped}
    current = {name: each for name, each in records.items() if not lies_outside(each, prepared)}
    retained = retained_pieces(last, run.table, current, skipped) if run.job.output.retain else []
    records |= {piece.file: last.files[piece.file] for piece in retained}
    kept_from_before = {piece.file for piece in retained}
    current = {name: each for name, each in current.items() if name not in kept_from_before}
    pieces, kept = _pieces(run, current)

    folders = {piece.key: posixpath.dirname(piece.values or "") for piece in retained}
    folders |= {piece.key: partition_path(piece.file.partition) for piece in pieces}
    entries = [(piece.file, piece.key, piece.rows) for piece in retained]
    entries += [(piece.file.name, piece.key, piece.rows) for piece in pieces]
    stored = []
    for file, key, rows in sorted(entries, key=lambda entry: entry[0]):
        values = values_name(key, kept, folders[key]) if prepared.stores_values else None
        stored.append(PieceRecord(key=key, file=file, rows=rows, values=values))

    present, done = prepared.staging.values_files(kept), prepared.staging.done_pieces()
    done = done & present.keys() if prepared.stores_values else done
    if lost := [piece.file for piece in retained if piece.key not in done]:
        raise InputError(
            f"the retained results of {lost[0]} are gone from {prepared.staging.folder.url}. "
            "Restore them, or run once with output.retain = false to drop all that have expired."
        )
    finished = [present[piece.key] for piece in stored if piece.values and piece.key in done]
    retyped = [name for name in finished if not prepared.staging.has_types(name, kept)]
    ledger = Ledger(pieces=stored, files=records, types=types.as_text(kept))
    plan = Plan(ledger, [piece for piece in pieces if piece.key not in done], retyped, skipped)
    _check(run, plan)
    return plan


def _inspect(run: OpenRun) -> tuple[Records, dict[str, str]]:
    """The record of each file that may have rows in the period, and the files to skip."""
    prepared, known = run.prepared, run.history.ledger.files
    records, skipped, new = {}, {}, []
    for file in run.table.files:
        if not _may_be_in_period(file, prepared):
            continue
        if file.name in known and still_holds(known[file.name], file, prepared):
            records[file.name] = known[file.name]
        else:
            new.append(file)

    def seconds(file: DataFile) -> float:
        return FILE_SECONDS / 3 + file.size / (1e7 if file.is_csv else 1e8)

    # Rows are not yet counted, but sizes hint at how much there is to explain.
    likely_rows = sum(file.size for file in new) / (8 * len(prepared.needs))
    run.engine.expect(FILE_SECONDS * len(new) + likely_rows * prepared.row_seconds)
    groups = packed(new, seconds, 0.5)
    found = run.engine.gather(partial(inspect_files, run.shared), groups, sum(map(seconds, new)))
    for file, record in zip(new, (each for group in found for each in group), strict=True):
        if isinstance(record, str):
            skipped[file.name] = record
        else:
            records[file.name] = _cut_as_before(record, known.get(file.name))
    return records, skipped


def _cut_as_before(new: FileRecord, old: FileRecord | None) -> FileRecord:
    """An unchanged file keeps its pieces, even if this release would cut it elsewhere."""
    if old and (old.identity, old.dialect, old.clip) == (new.identity, new.dialect, new.clip):
        return new.model_copy(update={"pieces": old.pieces})
    return new


def _may_be_in_period(file: DataFile, prepared: PreparedJob) -> bool:
    """A file whose path gives its time need not be opened."""
    data = prepared.data
    if prepared.period is None or data.time not in file.partition:
        return True
    with naming(str(file)):
        value = text.constant(file.partition[data.time], key_reading(file, data.time, "time", data))
    return bool(within(instants(pa.repeat(value, 1), data.time, data.timezone), prepared.period)[0])


def _pieces(run: OpenRun, records: Records) -> tuple[list[Piece], pa.Schema]:
    """The pieces of these files, and the types of the kept columns."""
    prepared, last = run.prepared, run.history.ledger
    # With the last run's types among them, a column's type only ever widens.
    found = dict.fromkeys([last.types, *(each.types for each in records.values())])
    schemas = [types.from_text(each) for each in found if each]
    kept = types.unified(schemas, prepared.data.time, prepared.data.timezone)
    textual = [field.name for field in kept if field.type == pa.string()]
    own = {name: each.readings for name, each in records.items()}
    readings = common_readings(own, prepared.needs, textual)
    job, pieces = digest(prepared.settings, run.history.generation), []
    for file in (file for file in run.table.files if file.name in records):
        record, common = records[file.name], readings[file.name]
        source = [job, file.name, file.partition, record.identity, record.dialect]
        source += sorted(name for name in common if common[name] != record.readings[name])
        for start, stop, rows in record.pieces:
            key = digest(source, start, stop, record.clip if rows < stop - start else False)
            pieces.append(Piece(file, key, start, stop, rows, common, rows * prepared.row_seconds))
    return pieces, types.from_text(types.as_text(kept))  # storing renames nested parts


def _check(run: OpenRun, plan: Plan) -> None:
    """Refuse now what would otherwise fail only after the work."""
    prepared, drift = run.prepared, run.job.drift
    if not plan.rows:
        period = " between data.start and data.end" if prepared.period else ""
        cause = next(iter(plan.skipped.values()), "Check the path and the period.")
        raise InputError(f"{prepared.data.path} has no rows to explain{period}. {cause}")
    cells: dict[int, int] = {}  # of each window; too few where several files share one
    for name in {piece.file for piece in plan.ledger.pieces}:
        for window, count in plan.ledger.files[name].cells:
            cells[window] = max(count, cells.get(window, 0))
    check_size(prepared.layout, max(len(cells), 1), sum(cells.values()))
    if drift and (drift.reference.start or drift.reference.end):
        starts = np.array(sorted(cells.keys() - {NO_TIME}), np.int64)
        in_period(starts, drift.reference, prepared.layout)
