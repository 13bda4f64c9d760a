"""Of all that a run would change, keep only what lies in one period."""

from collections import Counter, defaultdict
from dataclasses import replace

from daskshap.errors import InputError
from daskshap.pipeline.contents import Contents, pieces_of
from daskshap.pipeline.opening import Backfill, OpenRun
from daskshap.pipeline.plan import Piece
from daskshap.pipeline.survey import Survey, has_no_new_rows, inspected
from daskshap.pipeline.trimming import Trimmed, plan_trims
from daskshap.store.records import PieceRecord


def files_to_overwrite(run: OpenRun) -> set[str]:
    if not (run.backfill and run.backfill.overwrite):
        return set()
    files = run.history.ledger.files
    return {name for name, each in files.items() if each.reaches_into(run.backfill.period)}


def confined(run: OpenRun, backfill: Backfill, survey: Survey, full: Contents) -> Contents:
    """`full` is what the folder would hold after a whole run."""
    last, stored = run.history.ledger, run.history.ledger.pieces_by_file()
    fresh: dict[str, list[Piece]] = defaultdict(list)
    for piece in full.fresh:
        fresh[piece.file.name].append(piece)
    # A whole run would keep these too, or they are as it would make them.
    kept = {x.file for x in [*full.carried, *(trim.piece for trim in full.trims)]}
    kept = (kept - fresh.keys() - full.overhanging.difference(last.overhanging)) | survey.unseen
    same = {x for x in stored if [y.key for y in stored[x]] == [y.key for y in fresh.get(x, [])]}
    same -= survey.reopened
    names = sorted({*stored, *fresh} - kept - same)
    inside = _rows_inside(run, backfill, full, [fresh[x][0] for x in names if x in fresh])
    marked = [_marked(run, full, piece) for name in names for piece in stored.get(name, [])]
    outside = _rows_outside(run, backfill, marked)
    touched = _out_of_date(backfill, marked, inside, outside)

    # A file keeps its old record until we touch it, so that a later run sees what has changed.
    waiting = full.files.keys() - stored.keys() - fresh.keys()
    files = {name: last.files[name] for name in stored}
    files |= {name: full.files[name] for name in touched | same | waiting if name in full.files}
    untouched = stored.keys() - touched - same
    found = replace(full, files=files, untrimmable=())
    found.fresh = [piece for piece in inside if piece.file.name in touched]
    found.fresh += [piece for name in sorted(same) for piece in fresh[name]]
    found.trims = [trim for trim in outside.trims if trim.piece.file in touched]
    found.carried = [piece for piece in outside.whole if piece.file in touched]
    found.carried += [piece for name in sorted(untouched) for piece in stored[name]]
    found.patched = untouched.intersection(last.patched) | touched
    found.behind = untouched.intersection(last.behind)
    found.overhanging = set(last.overhanging) - same
    _note_what_is_left(run, found, full, touched)
    return found


def _marked(run: OpenRun, full: Contents, piece: PieceRecord) -> PieceRecord:
    old, new = run.history.ledger.files[piece.file], full.files.get(piece.file)
    listed = piece.file in full.readings
    unchanged = listed and new and new.has_content_of(old) and new.labels == old.labels
    return piece if unchanged else piece.model_copy(update={"stale": True})


def _rows_inside(
    run: OpenRun, backfill: Backfill, full: Contents, firsts: list[Piece]
) -> list[Piece]:
    """The pieces in the period, of the files whose first pieces are given."""
    period = backfill.period
    files = [x.file for x in firsts if full.files[x.file.name].reaches_into(period)]
    spanning = [file for file in files if not full.files[file.name].lies_within(period)]
    clipped, pieces = inspected(run, spanning, period=period), []
    salt = [run.history.ledger.serial] if backfill.overwrite else []
    for file in files:
        record, part = full.files[file.name], clipped.get(file.name)
        if isinstance(part, str):
            raise InputError(part)
        if part:
            record = record.model_copy(update={"pieces": part.pieces, "clip": part.clip})
        found = pieces_of(run, file, record, full.readings[file.name], *salt)
        pieces += [replace(piece, period=period) for piece in found]
    return pieces


def _rows_outside(run: OpenRun, backfill: Backfill, pieces: list[PieceRecord]) -> Trimmed:
    last, whole, doubtful = run.history.ledger, [], []
    unknown = {*last.behind, *last.overhanging}  # whose records do not cover all their pieces
    for piece in pieces:
        record = last.files[piece.file]
        if piece.file not in unknown and not record.reaches_into(backfill.period):
            whole.append(piece)
        elif piece.file in unknown or not record.lies_within(backfill.period):
            doubtful.append(piece)
    found = plan_trims(run, doubtful, backfill.period, False)
    for name, reason in found.failed.items():
        raise InputError(f"--only cannot replace a part of {name}: {reason}.")
    return found._replace(whole=whole + found.whole)


def _out_of_date(
    backfill: Backfill, stored: list[PieceRecord], inside: list[Piece], outside: Trimmed
) -> set[str]:
    """The files whose stored rows in the period are not the ones that it has now."""
    left = {piece.key: piece.rows for piece in outside.whole}
    left |= {trim.source.key: trim.piece.rows for trim in outside.trims}
    lacking: Counter[str] = Counter()
    for new in inside:
        lacking[new.file.name] += new.rows
    names = set(lacking) if backfill.overwrite else set()
    for piece in stored:
        if rows := piece.rows - left.get(piece.key, 0):
            lacking[piece.file] -= rows
            names.update([piece.file] * piece.stale)
    return names | {name for name, rows in lacking.items() if rows}


def _note_what_is_left(run: OpenRun, found: Contents, full: Contents, touched: set[str]) -> None:
    """For the next whole run: which of the touched files it must read again, or trim."""
    last, rest = run.history.ledger, [*found.carried, *(trim.piece for trim in found.trims)]
    rows: Counter[str] = Counter()
    for piece in rest:
        rows[piece.file] += piece.rows
    for made in found.fresh:
        rows[made.file.name] += made.rows
    stale, known = {piece.file for piece in rest if piece.stale}, last.rows_by_file()
    for name in touched:
        record = found.files[name]
        old = last.files[name] if name in known else record
        if old.period != record.period:
            found.overhanging.add(name)
        if name in found.overhanging:  # whose rows cannot be told by their number
            is_whole = name in known and name not in last.behind and has_no_new_rows(old, record)
        else:
            is_whole = rows[name] == sum(count for _, _, count in record.pieces)
        if name in stale or name not in full.readings or not is_whole:
            found.behind.add(name)
