"""Of all that a run would change, keep only what lies in one period."""

from collections import defaultdict
from dataclasses import replace

from daskshap.errors import InputError
from daskshap.pipeline.contents import Contents, pieces_of
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece
from daskshap.pipeline.survey import Survey, inspected, same_content
from daskshap.pipeline.trimming import Trimmed, plan_trims
from daskshap.store.records import FileRecord, PieceRecord
from daskshap.times import Period


def files_to_overwrite(run: OpenRun) -> set[str]:
    if not (run.backfill and run.backfill.overwrite):
        return set()
    files = run.history.ledger.files
    return {name for name, each in files.items() if _reaches_into(each, run.backfill.period)}


def confined(run: OpenRun, survey: Survey, full: Contents) -> Contents:
    """`full` is what the folder would hold after a whole run."""
    assert run.backfill is not None
    last, period = run.history.ledger, run.backfill.period
    stored = last.pieces_by_file()
    fresh: dict[str, list[Piece]] = defaultdict(list)
    for piece in full.fresh:
        fresh[piece.file.name].append(piece)
    alone = survey.unseen.union(x.file for x in [*full.carried, *(x.source for x in full.trims)])
    keys = {name: [piece.key for piece in pieces] for name, pieces in stored.items()}
    same = {name for name in keys if keys[name] == [piece.key for piece in fresh.get(name, [])]}
    same -= files_to_overwrite(run)
    changing = sorted({*stored, *fresh} - alone - same)
    inside = _rows_inside(run, full, {name: fresh[name] for name in changing if name in fresh})
    outside = _rows_outside(run, [piece for name in changing for piece in stored.get(name, [])])

    whole = {piece.key for piece in outside.whole}
    touched = {piece.file.name for piece in inside}
    touched.update(name for name in changing if not whole.issuperset(keys.get(name, [])))
    waiting = {name for name in full.files if name not in stored and name not in fresh}
    untouched = stored.keys() - touched - same
    # A file keeps its old record until we touch it, so that a later run sees what has changed.
    files = {name: last.files[name] for name in stored}
    files |= {name: full.files[name] for name in touched | same | waiting if name in full.files}
    found = replace(full, files=files, trims=outside.trims, untrimmable=())
    found.fresh = inside + [piece for name in sorted(same) for piece in fresh[name]]
    found.carried = [piece for piece in outside.whole if piece.file in touched]
    found.carried += [piece for name in sorted(untouched) for piece in stored[name]]
    found.patched = untouched.intersection(last.patched) | touched
    found.behind = untouched.intersection(last.behind)
    with_rest = {piece.file for piece in [*outside.whole, *(x.piece for x in outside.trims)]}
    for name in touched:
        new = full.files.get(name)
        is_replaced = new and _lies_within(new, period) and name not in with_rest
        is_unchanged = new and name in stored and name not in last.behind
        if not (is_replaced or (new and is_unchanged and _has_same_rows(last.files[name], new))):
            found.behind.add(name)
    return found


def _rows_inside(run: OpenRun, full: Contents, fresh: dict[str, list[Piece]]) -> list[Piece]:
    """These files' pieces, as far as they lie in the period."""
    assert run.backfill is not None
    (start, end), own = run.backfill.period, run.prepared.period or run.backfill.period
    period = max(start, own[0]), min(end, own[1])
    files = [x[0].file for name, x in fresh.items() if _reaches_into(full.files[name], period)]
    spanning = [file for file in files if not _lies_within(full.files[file.name], period)]
    clipped, pieces = inspected(run, spanning, period=period), []
    salt = [run.history.ledger.serial] if run.backfill.overwrite else []
    for file in files:
        record, part = full.files[file.name], clipped.get(file.name)
        if isinstance(part, str):
            raise InputError(part)
        if part:
            record = record.model_copy(update={"pieces": part.pieces, "clip": part.clip})
        found = pieces_of(run, file, record, full.readings[file.name], *salt)
        pieces += [replace(piece, period=period) for piece in found]
    return pieces


def _rows_outside(run: OpenRun, pieces: list[PieceRecord]) -> Trimmed:
    assert run.backfill is not None
    last, period = run.history.ledger, run.backfill.period
    whole, doubtful, behind = [], [], set(last.behind)
    for piece in pieces:
        record = last.files[piece.file]
        if piece.file in behind:  # whose record is not that of all its pieces
            doubtful.append(piece)
        elif not _reaches_into(record, period):
            whole.append(piece)
        elif not _lies_within(record, period):
            doubtful.append(piece)
    found = plan_trims(run, doubtful, period, False)
    for name, reason in found.failed.items():
        raise InputError(f"--only cannot replace a part of {name}: {reason}.")
    return found._replace(whole=whole + found.whole)


def _has_same_rows(old: FileRecord, new: FileRecord) -> bool:
    return same_content(old, new) and (old.clip, old.labels) == (new.clip, new.labels)


def _reaches_into(record: FileRecord, period: Period) -> bool:
    earliest, latest, _ = record.span
    return period[0] <= latest and earliest < period[1]


def _lies_within(record: FileRecord, period: Period) -> bool:
    earliest, latest, timeless = record.span
    return period[0] <= earliest and latest < period[1] and not timeless
