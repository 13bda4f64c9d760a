"""The stored rows that a run will drop or has found lost: how many, why, and how to keep them."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection

from daskshap.errors import InputError, listing
from daskshap.logs import counted
from daskshap.pipeline.expiry import overlap
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Drop
from daskshap.pipeline.stored_pieces import count_rows
from daskshap.store.records import Ledger
from daskshap.tables.partitions import partition_of

_RETAIN = "set output.retain = true"
_RESTORE = "restore the files"


def dropped_by_input(run: OpenRun, new: Ledger, skipped: Collection[str]) -> list[Drop]:
    old, table = run.history.ledger, run.table
    listed, empty = {file.name: file for file in table.files}, set(table.empty)

    def cause(name: str) -> tuple[str, str]:
        if name in empty:
            return "their files now have 0 bytes", f"{_RESTORE}, or {_RETAIN}"
        if name in skipped:
            return "their files are now skipped as bad", f"repair the files, or {_RETAIN}"
        if name not in listed:
            return "their files have left the table", _RETAIN
        if name in new.files and new.files[name].labels != old.files[name].labels:
            return "their labels are gone", "restore the labels"
        if name not in new.files or new.files[name].identity == old.files[name].identity:
            return "they lie outside data.start and data.end", f"widen the period, or {_RETAIN}"
        if table.format != "files":
            return "they were deleted from their files", "copy the output folder"
        return "their files were rewritten with fewer rows", _RESTORE

    causes: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    may_move = table.format != "files" or run.backfill or old.behind
    missing = _not_rewritten(run, new) if may_move else _missing_rows(old, new)
    for name, rows in missing.items():
        causes[cause(name)][name] = rows
    drops = []
    for (why, fix), files in causes.items():
        if not run.history.same_job:
            fix = "choose another output folder"
        elif _RETAIN in fix and (run.job.output.retain or table.format == "Iceberg"):
            fix = "copy the output folder"  # retain is on already, or cannot be
        rows = sum(files.values())
        what = f"{counted(rows, 'stored row')}, because {why}: {listing(files, 3)}"
        drops.append(Drop(rows, f"The run drops {what}. To keep them, stop it and {fix}."))
    return drops


def lost_to_damage(run: OpenRun, new: Ledger) -> list[Drop]:
    """Said on every run, so that it cannot be missed; but counted once."""
    old, url = run.history.ledger, run.prepared.staging.folder.url
    listed = {file.name for file in run.table.files}
    known, drops = {*old.lost, *old.uncounted}, []
    for what, keys in (("values", set(new.lost)), ("summaries", set(new.uncounted))):
        if pieces := [piece for piece in new.pieces if piece.key in keys]:
            count = sum(piece.rows for piece in pieces)
            files = listing(dict.fromkeys(piece.file for piece in pieces), 3)
            notice = (
                f"The {what} of {counted(count, 'retained row')} are lost: their files in {url} "
                f"are damaged or gone, and so is their input, {files}. To get them back, restore "
                "either and run again."
            )
            if any(piece.file in listed for piece in pieces):
                notice = (
                    f"The {what} of {counted(count, 'row')} are lost: their files in {url} are "
                    f"damaged or gone, and this run does not explain {files}. To get them back, "
                    "restore those, or run over their period with a model that can read them."
                )
            drops.append(Drop(sum(each.rows for each in pieces if each.key not in known), notice))
            known |= keys
    return drops


def unaccounted(run: OpenRun, files: dict[str, str], keys: Collection[str]) -> list[Drop]:
    """Without a ledger, nothing says whether stored rows that this job lacks were retained."""
    staging, history = run.prepared.staging, run.history
    if history.ledger.pieces or not staging.has_committed():
        return []
    stored = filter(staging.is_committed, files) if run.prepared.stores_values else files
    others = {name: files[name] for name in stored if staging.key_of(name) not in keys}
    rows = sum(filter(None, count_rows(run, others).values()))
    if not rows:
        return []
    what = (
        f"{staging.folder.url} has lost its ledger, and holds {counted(rows, 'row')} that the "
        f"input as it is now does not account for: {listing(others, 3)}."
    )
    must_stay = run.job.output.retain or run.job.model.on_change == "keep" or run.backfill
    if must_stay and not history.overwritten:
        raise InputError(f"{what} Restore `_state/run`, or copy them and use --overwrite.")
    return [Drop(rows, f"{what} The run drops them. To keep them, stop it and copy them.")]


def _missing_rows(old: Ledger, new: Ledger) -> dict[str, int]:
    """By file. Rows that moved to another name, or within their partition, are not missing."""
    before, after = old.rows_by_file(), new.rows_by_file()
    left = {old.files[name].identity for name in before.keys() - after.keys()}

    def home(name: str, ledger: Ledger) -> str:
        identity = ledger.files[name].identity
        if identity in renamed:
            return identity
        return posixpath.dirname(name) if partition_of(name) else name

    renamed = left & {new.files[name].identity for name in after.keys() - before.keys()}
    arrived: Counter[str] = Counter()
    for name in after.keys() - before.keys():
        arrived[home(name, new)] += after[name]
    missing = {}
    for name, rows in (before - after).items():
        moved = 0 if name in after else min(rows, arrived[home(name, old)])
        arrived[home(name, old)] -= moved
        if rows > moved:
            missing[name] = rows - moved
    return missing


def _not_rewritten(run: OpenRun, new: Ledger) -> dict[str, int]:
    """The same for rows that may move to any file of the same time: by a log, or a backfill."""
    old = run.history.ledger
    before, after = old.rows_by_file(), new.rows_by_file()
    arrived, missing = after - before, {}
    for name, rows in (before - after).items():
        for heir in [heir for heir, left in arrived.items() if left]:
            if rows and (not run.job.data.time or overlap(old.files[name], new.files[heir])):
                moved = min(rows, arrived[heir])
                arrived[heir] -= moved
                rows -= moved
        if rows:
            missing[name] = rows
    return missing
