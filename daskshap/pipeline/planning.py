"""Step 2: which pieces the table has, and which of them are already done."""

import posixpath
from collections import Counter
from collections.abc import Collection

import numpy as np

from daskshap.errors import InputError, listing
from daskshap.logs import counted
from daskshap.monitoring.references import in_period
from daskshap.pipeline.backfill import confined, files_to_overwrite
from daskshap.pipeline.contents import Contents, contents_of
from daskshap.pipeline.drops import dropped_by_input, lost_to_damage, unaccounted
from daskshap.pipeline.inspection import lies_outside
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece, Plan
from daskshap.pipeline.stored_pieces import StoredPieces, find_pieces
from daskshap.pipeline.survey import Records, Survey, survey
from daskshap.reducers.cells import windows_of
from daskshap.reducers.summary import check_size
from daskshap.retries import retried
from daskshap.store.records import Ledger, PieceRecord
from daskshap.tables import types
from daskshap.tables.partitions import partition_path
from daskshap.times import NO_TIME, is_open


def plan_run(run: OpenRun, failed: dict[str, str] | None = None) -> Plan:
    """`failed` has the files that proved bad when they were explained, and why."""
    reopened = files_to_overwrite(run)
    while True:
        found = retried(survey, run, reopened)
        found.skipped.update(failed or {})
        contents = retried(contents_of, run, found)
        if run.backfill:
            contents = retried(confined, run, run.backfill, found, contents)
        files = retried(run.prepared.staging.piece_files)
        keys = {piece.key for piece in contents.fresh} | {x.key for x in contents.carried}
        keys.update(piece.key for trim in contents.trims for piece in (trim.piece, trim.source))
        stored = retried(find_pieces, run, files, keys, contents.kept)
        # What stands in the place of a file's own pieces must be whole, or the file is read again.
        sources = [*contents.carried, *(trim.source for trim in contents.trims)]
        broken = {piece.file for piece in sources if piece.key not in stored.done}
        if run.backfill and (cut := broken & {trim.source.file for trim in contents.trims}):
            raise InputError(
                f"the stored results of {min(cut)} are damaged. Run without --only to repair them."
            )
        broken = found.standing & broken.union(contents.untrimmable) - reopened
        if run.backfill or not broken:
            return retried(_plan, run, found, contents, files, stored)
        reopened |= broken


def _plan(
    run: OpenRun, found: Survey, contents: Contents, files: dict[str, str], stored: StoredPieces
) -> Plan:
    ledger, staging = _ledger(run, contents, found.records), run.prepared.staging
    to_explain = [piece for piece in contents.fresh if piece.key not in stored.done]
    to_trim = [trim for trim in contents.trims if trim.piece.key not in stored.done]
    keys = {piece.key for piece in ledger.pieces}
    staying = keys - {piece.key for piece in to_explain} - {trim.piece.key for trim in to_trim}
    with_values = [x for x in ledger.pieces if x.key in staying and x.key in stored.values]
    retyped = [x for x in with_values if not staging.has_types(stored.values[x.key], contents.kept)]
    without_summary = sorted({piece.key for piece in contents.carried} - stored.summaries)
    ledger = _with_losses(run, ledger, stored, staying, without_summary)
    drops = dropped_by_input(run, ledger, found.skipped) + lost_to_damage(run, ledger)
    drops += unaccounted(run, files, keys)
    said = (found.skipped, drops, _notices(run, found, ledger, to_explain))
    plan = Plan(ledger, to_explain, to_trim, retyped, stored.values, *said, without_summary)
    _check(run, plan)
    return plan


def _ledger(run: OpenRun, contents: Contents, surveyed: Records) -> Ledger:
    prepared, last = run.prepared, run.history.ledger

    def values(key: str, folder: str) -> str | None:
        name = prepared.staging.values_name(key, contents.kept, folder)
        return name if prepared.stores_values else None

    carried = [*contents.carried, *(trim.piece for trim in contents.trims)]
    pieces = [
        x.model_copy(update={"values": values(x.key, posixpath.dirname(x.values or ""))})
        for x in carried
    ]
    for piece in contents.fresh:
        name = values(piece.key, partition_path(piece.file.partition))
        own = {"key": piece.key, "file": piece.file.name, "rows": piece.rows, "values": name}
        pieces.append(PieceRecord.model_validate(own | {"model": prepared.version}))
    stored = {piece.file for piece in pieces}
    in_use = {prepared.version, *(piece.model for piece in pieces)}
    in_use.update(record.model for record in contents.files.values())
    gone = {piece.file for piece in carried} - {file.name for file in run.table.files}
    columns = prepared.staging.columns
    ledger = Ledger(
        pieces=sorted(pieces, key=lambda piece: piece.file),
        files=contents.files,
        types=types.as_text(contents.kept),
        text_keys=sorted(_text_keys(contents.fresh).union(last.text_keys if carried else ())),
        settings=prepared.settings,
        generation=run.history.generation,
        serial=last.serial + 1,
        hashes_footers=last.hashes_footers,
        table_version=run.table.version if run.table.fates else None,
        gone=sorted(gone) if run.table.fates else [],
        is_delta=run.job.output.format == "delta",
        spelling=prepared.staging.spelling,
        models=[each for each in run.history.models if each.version in in_use],
        columns=None if columns is None else types.as_text(columns),
        unlabelled=_unlabelled(run, contents.files | (surveyed if run.backfill else {}), stored),
        patched=sorted(contents.patched & stored),
        behind=sorted(contents.behind & stored),
        overhanging=sorted(contents.overhanging & stored),
    )
    if run.backfill and last.pieces:  # the next whole run must still see what the log has done
        return ledger.model_copy(update={"table_version": last.table_version, "gone": last.gone})
    return ledger


def _unlabelled(
    run: OpenRun, files: Records, stored: Collection[str]
) -> list[tuple[int, int]] | None:
    if run.job.explainer.scale != "loss":
        return None
    rows: Counter[int] = Counter()
    for name, record in files.items():
        if name in stored or not lies_outside(record, run.prepared):
            rows.update(dict(record.unlabelled))
    if run.backfill and run.history.ledger.pieces:  # other windows stay as they were
        layout, (start, end) = run.prepared.layout, run.backfill.period
        first = start if is_open(start) else int(windows_of(np.array([start]), layout)[0])
        found = [(x, count) for x, count in rows.items() if first <= x < end]
        before = run.history.ledger.unlabelled or []
        return sorted(found + [(x, count) for x, count in before if not first <= x < end])
    return sorted(rows.items())


def _notices(run: OpenRun, found: Survey, ledger: Ledger, to_explain: list[Piece]) -> list[str]:
    version, last, notices = run.prepared.version, run.history.reusable, []
    if last.pieces and len(run.history.models) > 1 and last.settings != ledger.settings:
        notices.append(
            f"The model has changed. Stored rows stay; new ones get model_version {version}."
        )
    files, keys = {piece.file.name for piece in to_explain}, {x.key for x in ledger.pieces}
    replaced = (x for x in last.pieces if x.file in files and x.key not in keys)
    if names := sorted({piece.file for piece in replaced if piece.model != version}):
        notices.append(
            f"Model version {version} takes over rows of {counted(len(names), 'file')} from an "
            f"earlier one, since they must be explained again: {listing(names, 3)}."
        )
    if found.stuck:
        notices.append(
            f"The stored results of {counted(len(found.stuck), 'file')} stay out of date, since "
            f"this model cannot explain them. {found.stuck[min(found.stuck)]}"
        )
    return notices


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
    keys = {piece.key for piece in ledger.pieces}
    summed = {key for each in ledger.models for key in run.history.summed(keys, each.version)}
    pieces = [piece for piece in ledger.pieces if piece.key in staying]
    own = [name for piece in pieces for name in staging.files_of(piece)]
    lost = [piece for piece in pieces if piece.values and piece.key not in stored.values]
    # A tiny piece's summary is made from its values, once its model is gone.
    earlier = run.prepared.earlier
    tiny = [
        x.key for x in lost if x.model in earlier and x.rows <= earlier[x.model].layout.sample_rows
    ]
    changes = {
        "lost": [piece.key for piece in lost],
        "uncounted": sorted({*without_summary, *tiny} - summed),
        "stamps": {name: stored.stamps[name] for name in own if name in stored.stamps},
    }
    return ledger.model_copy(update=changes)


def _check(run: OpenRun, plan: Plan) -> None:
    """Refuse now what would otherwise fail only after the work."""
    prepared, drift = run.prepared, run.job.drift
    if len(plan.ledger.pieces) == len(plan.ledger.uncounted):
        period = " between data.start and data.end" if prepared.period else ""
        cause = next(iter(plan.skipped.values()), "Check the path and the period.")
        if waiting := plan.unlabelled_rows:
            key = " Check that labels.key is spelt alike in both tables." * bool(prepared.labels)
            cause = f"None of its {counted(waiting, 'row')} has a label yet.{key}"
        period = " in the period of --only" if run.backfill else period
        raise InputError(f"{prepared.data.source} has no rows to explain{period}. {cause}")
    cells: dict[int, int] = {}  # of each window; too few where several files share one
    for name in {piece.file for piece in plan.ledger.pieces}:
        for window, count in plan.ledger.files[name].cells:
            cells[window] = max(count, cells.get(window, 0))
    check_size(prepared.layout, max(len(cells), 1), sum(cells.values()))
    if drift and (drift.reference.start or drift.reference.end) and not plan.ledger.behind:
        starts = np.array(sorted(cells.keys() - {NO_TIME}), np.int64)
        in_period(starts, drift.reference, prepared.layout)
