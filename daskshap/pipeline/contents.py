"""The pieces that the folder is to hold: made from the input, or carried over as stored."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from daskshap.errors import InputError
from daskshap.pipeline.inspection import lies_outside
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece, Trim
from daskshap.pipeline.retention import retained_pieces
from daskshap.pipeline.survey import Records, Survey
from daskshap.pipeline.trimming import plan_trims
from daskshap.store.delta import delta_types
from daskshap.store.names import digest
from daskshap.store.records import FileRecord, PieceRecord
from daskshap.tables import types
from daskshap.tables.files import DataFile
from daskshap.tables.reader import common_readings
from daskshap.tables.text import Readings
from daskshap.times import Period


@dataclass
class Contents:
    files: Records
    kept: pa.Schema  # the types of the kept columns
    readings: dict[str, Readings]  # by file
    fresh: list[Piece]  # which may be stored already
    carried: list[PieceRecord]
    trims: list[Trim] = field(default_factory=list)
    patched: set[str] = field(default_factory=set)  # these three as in the ledger
    behind: set[str] = field(default_factory=set)
    overhanging: set[str] = field(default_factory=set)
    untrimmable: Collection[str] = ()


def contents_of(run: OpenRun, survey: Survey) -> Contents:
    prepared, last = run.prepared, run.history.ledger
    records = {name: each for name, each in survey.records.items() if name not in survey.skipped}
    current = {name: each for name, each in records.items() if not lies_outside(each, prepared)}
    carried, partly = retained_pieces(run, current, survey)
    from_before = {piece.file: last.files[piece.file] for piece in carried}
    current = {name: each for name, each in current.items() if name not in from_before}
    earlier = last if carried or partly else run.history.reusable
    kept = _kept_types(run, [earlier.types, *(each.types for each in current.values())])
    textual = [each.name for each in kept if each.type == pa.string()]
    own = {name: each.readings for name, each in current.items()}
    readings = common_readings(own, prepared.needs, textual)
    found = Contents(records | from_before, kept, readings, [], carried)

    stored, narrowed = last.pieces_by_file(), []
    overhanging = set() if run.job.output.retain else set(last.overhanging)
    for file in (file for file in run.table.files if file.name in current):
        name, record = file.name, current[file.name]
        if name not in survey.standing and name not in survey.stuck:
            found.fresh += pieces_of(run, file, record, readings[name])
        elif prepared.period and (record.clip != last.files[name].clip or name in overhanging):
            narrowed += stored.get(name, [])
        else:
            carried += stored.get(name, [])
    staying = {piece.file for piece in [*carried, *narrowed]}
    found.overhanging = {piece.file for piece in carried}.intersection(last.overhanging)
    found.patched = staying.intersection(last.patched) | {piece.file for piece in narrowed}
    found.behind = staying.intersection(last.behind)
    if prepared.period:
        whole, found.trims, found.untrimmable = plan_trims(run, narrowed, prepared.period, True)
        carried += whole
        made = {piece.key for piece in found.fresh}
        replaced = [x for x in partly if x.file not in staying and x.key not in made]
        _retain_outside(run, found, replaced, prepared.period)
    return found


def _retain_outside(
    run: OpenRun, found: Contents, pieces: list[PieceRecord], period: Period
) -> None:
    """These pieces are replaced, but only within the period."""
    last = run.history.ledger
    whole, trims, failed = plan_trims(run, pieces, period, False)
    for name, reason in failed.items():
        if name in found.files and found.files[name].has_content_of(last.files[name]):
            raise InputError(
                f"{name} must be explained again, and output.retain cannot keep its rows outside "
                f"data.start and data.end: {reason}."
            )
    found.carried += whole
    found.trims += trims
    for name in {piece.file for piece in [*whole, *(trim.piece for trim in trims)]}:
        found.files.setdefault(name, last.files[name])
        found.overhanging.add(name)


def pieces_of(
    run: OpenRun, file: DataFile, record: FileRecord, readings: Readings, *salt: Any
) -> list[Piece]:
    """A piece's key covers all that its results depend on."""
    prepared, pieces = run.prepared, []
    version = [prepared.version] if prepared.version > 1 else []
    job = digest(prepared.settings, run.history.generation, *version, *salt)
    source: list[Any] = [job, file.name, file.partition, record.identity, record.dialect]
    source += sorted(name for name in readings if readings[name] != record.readings[name])
    source += filter(None, [record.revision, record.labels])
    for start, stop, rows in record.pieces:
        key = digest(source, start, stop, record.clip if rows < stop - start else False)
        seconds = rows * prepared.row_seconds
        pieces.append(Piece(file, key, start, stop, rows, readings, seconds, record.labels))
    return pieces


def _kept_types(run: OpenRun, found: list[str | None]) -> pa.Schema:
    """With the earlier types among them, a column's type only ever widens."""
    data = run.prepared.data
    schemas = [types.from_text(each) for each in dict.fromkeys(found) if each]
    kept = types.unified(schemas, data.time, data.timezone)
    kept = delta_types(kept) if run.job.output.format == "delta" else kept
    return types.from_text(types.as_text(kept))  # storing renames nested parts
