"""Step 2: which pieces the table has, and which of them are already done."""

import posixpath
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.errors import InputError
from daskshap.monitoring.references import in_period
from daskshap.pipeline.drops import dropped_by_input, lost_to_damage, unaccounted
from daskshap.pipeline.inspection import lies_outside
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece, Plan
from daskshap.pipeline.retention import retained_pieces
from daskshap.pipeline.stored_pieces import StoredPieces, find_pieces
from daskshap.pipeline.survey import Records, survey
from daskshap.reducers.summary import check_size
from daskshap.retries import retried
from daskshap.store.delta import delta_types
from daskshap.store.names import digest, values_name
from daskshap.store.records import Ledger, PieceRecord
from daskshap.tables import types
from daskshap.tables.partitions import partition_path
from daskshap.tables.reader import common_readings
from daskshap.times import NO_TIME


def plan_run(run: OpenRun) -> Plan:
    return retried(make_plan, run, *retried(survey, run))


def make_plan(run: OpenRun, inspected: Records, skipped: dict[str, str]) -> Plan:
    prepared, staging = run.prepared, run.prepared.staging
    ledger, pieces, retained = _contents(run, inspected, skipped)
    kept, keys = types.from_text(ledger.types or ""), {piece.key for piece in ledger.pieces}
    files = staging.piece_files()
    stored = find_pieces(run, files, keys, kept)
    done = stored.summaries - stored.damaged
    done = done & stored.values.keys() if prepared.stores_values else done
    to_explain = [piece for piece in pieces if piece.key not in done]
    staying = keys - {piece.key for piece in to_explain}
    values = [name for key, name in stored.values.items() if key in staying]
    retyped = [name for name in values if not staging.has_types(name, kept)]
    without_summary = sorted(retained - stored.summaries)
    ledger = _with_losses(run, ledger, stored, staying, without_summary)
    drops = dropped_by_input(run, ledger, skipped) + lost_to_damage(run, ledger)
    drops += unaccounted(run, files, keys)
    plan = Plan(ledger, to_explain, retyped, skipped, inspected, drops, without_summary)
    _check(run, plan)
    return plan


def _contents(
    run: OpenRun, inspected: Records, skipped: dict[str, str]
) -> tuple[Ledger, list[Piece], set[str]]:
    """The ledger to be, the input's pieces, and the keys of the retained ones."""
    prepared, last = run.prepared, run.history.ledger
    records = {name: each for name, each in inspected.items() if name not in skipped}
    current = {name: each for name, each in records.items() if not lies_outside(each, prepared)}
    retained = retained_pieces(run, current, skipped)
    from_before = {piece.file: last.files[piece.file] for piece in retained}
    current = {name: each for name, each in current.items() if name not in from_before}
    earlier = last if retained else run.history.reusable
    pieces, kept = _pieces(run, current, earlier)

    folders = {piece.key: posixpath.dirname(piece.values or "") for piece in retained}
    folders |= {piece.key: partition_path(piece.file.partition) for piece in pieces}
    entries = [(piece.file, piece.key, piece.rows) for piece in retained]
    entries += [(piece.file.name, piece.key, piece.rows) for piece in pieces]
    stored = []
    for file, key, rows in sorted(entries, key=lambda entry: entry[0]):
        values = values_name(key, kept, folders[key]) if prepared.stores_values else None
        stored.append(PieceRecord(key=key, file=file, rows=rows, values=values))
    listed = {file.name for file in run.table.files}
    ledger = Ledger(
        pieces=stored,
        files=records | from_before,
        types=types.as_text(kept),
        text_keys=sorted(_text_keys(pieces).union(last.text_keys if retained else ())),
        settings=prepared.settings,
        generation=run.history.generation,
        serial=last.serial + 1,
        hashes_footers=last.hashes_footers,
        table_version=run.table.version if run.table.fates else None,
        gone=sorted(from_before.keys() - listed) if run.table.fates else [],
        is_delta=run.job.output.format == "delta",
        spelling=prepared.staging.spelling,
    )
    return ledger, pieces, {piece.key for piece in retained}


def _pieces(run: OpenRun, records: Records, earlier: Ledger) -> tuple[list[Piece], pa.Schema]:
    """The pieces of these files, and the types of the kept columns."""
    prepared = run.prepared
    # With the earlier types among them, a column's type only ever widens.
    found = dict.fromkeys([earlier.types, *(each.types for each in records.values())])
    schemas = [types.from_text(each) for each in found if each]
    kept = types.unified(schemas, prepared.data.time, prepared.data.timezone)
    kept = delta_types(kept) if run.job.output.format == "delta" else kept
    textual = [field.name for field in kept if field.type == pa.string()]
    own = {name: each.readings for name, each in records.items()}
    readings = common_readings(own, prepared.needs, textual)
    job, pieces = digest(prepared.settings, run.history.generation), []
    for file in (file for file in run.table.files if file.name in records):
        record, common = records[file.name], readings[file.name]
        source: list[Any] = [job, file.name, file.partition, record.identity, record.dialect]
        source += sorted(name for name in common if common[name] != record.readings[name])
        source += [record.revision] if record.revision else []
        for start, stop, rows in record.pieces:
            key = digest(source, start, stop, record.clip if rows < stop - start else False)
            pieces.append(Piece(file, key, start, stop, rows, common, rows * prepared.row_seconds))
    return pieces, types.from_text(types.as_text(kept))  # storing renames nested parts


def _text_keys(pieces: list[Piece]) -> set[str]:
    return {
        key
        for piece in pieces
        for key in piece.file.partition
        if piece.file.is_text(key) or piece.readings.get(key) == "text"
    }


def _with_losses(
    run: OpenRun,
    ledger: Ledger,
    stored: StoredPieces,
    staying: Collection[str],
    without_summary: list[str],
) -> Ledger:
    """Says which of the pieces that will not be explained are whole."""
    staging = run.prepared.staging
    summed = run.history.summed([piece.key for piece in ledger.pieces])
    pieces = [piece for piece in ledger.pieces if piece.key in staying]
    own = [name for piece in pieces for name in staging.files_of(piece)]
    changes = {
        "lost": [each.key for each in pieces if each.values and each.key not in stored.values],
        "uncounted": [key for key in without_summary if key not in summed],
        "stamps": {name: stored.stamps[name] for name in own if name in stored.stamps},
    }
    return ledger.model_copy(update=changes)


def _check(run: OpenRun, plan: Plan) -> None:
    """Refuse now what would otherwise fail only after the work."""
    prepared, drift = run.prepared, run.job.drift
    if len(plan.ledger.pieces) == len(plan.ledger.uncounted):
        period = " between data.start and data.end" if prepared.period else ""
        cause = next(iter(plan.skipped.values()), "Check the path and the period.")
        raise InputError(f"{prepared.data.source} has no rows to explain{period}. {cause}")
    cells: dict[int, int] = {}  # of each window; too few where several files share one
    for name in {piece.file for piece in plan.ledger.pieces}:
        for window, count in plan.ledger.files[name].cells:
            cells[window] = max(count, cells.get(window, 0))
    check_size(prepared.layout, max(len(cells), 1), sum(cells.values()))
    if drift and (drift.reference.start or drift.reference.end):
        starts = np.array(sorted(cells.keys() - {NO_TIME}), np.int64)
        in_period(starts, drift.reference, prepared.layout)
