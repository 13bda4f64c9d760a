"""Which old results `output.retain` keeps, so that no row is lost and none counts twice."""

import posixpath

from daskshap.errors import InputError
from daskshap.pipeline.expiry import Expiry
from daskshap.pipeline.opening import OpenRun
from daskshap.store.records import FileRecord, PieceRecord
from daskshap.tables.partitions import partition_of


def retained_pieces(
    run: OpenRun, current: dict[str, FileRecord], skipped: dict[str, str]
) -> list[PieceRecord]:
    """`current` has the files with rows in the period."""
    history, table, last = run.history, run.table, run.history.ledger
    if not (run.job.output.retain and history.same_job and last.pieces):
        return []
    readable = [file for file in table.files if file.name not in skipped]
    listed = {file.name for file in table.files}.union(table.empty)
    living = {posixpath.dirname(file.name) for file in readable if file.partition}
    identities = {record.identity for record in current.values()}

    expiry = Expiry(run, current) if table.fates else None

    def stays(name: str) -> bool:
        old = last.files[name]
        if name in current:
            same = old.identity == current[name].identity
            return same and _had_more(name, old, current[name], history.overwritten)
        if name in listed:  # it is outside the period, or cannot be read tonight
            return True
        if expiry:
            return expiry.stays(name)
        # Not expired: it has another name now, or its partition was rewritten.
        return old.identity not in identities and posixpath.dirname(name) not in living

    names = set(filter(stays, {each.file for each in last.pieces}))
    keys = list(table.files[0].partition)
    # A Delta table's own file names need not show its partitions.
    places = {each.file: each.values if expiry else each.file for each in last.pieces}
    odd = [x for x in sorted(names) if (place := places[x]) and list(partition_of(place)) != keys]
    if odd and not history.overwritten:
        raise InputError(
            f"the retained results of {odd[0]} are partitioned otherwise than {table.files[0]}. "
            "Give the table's own folder, and select with data.start and data.end."
        )
    names.difference_update(odd)
    return [each for each in last.pieces if each.file in names]


def _had_more(name: str, old: FileRecord, new: FileRecord, overwritten: bool) -> bool:
    """Whether the period now leaves out rows of the file that it used to take."""
    (first, end), (new_first, new_end) = old.period, new.period
    if new_first <= first and end <= new_end:
        return False
    if first <= new_first and new_end <= end:
        return True
    if overwritten:
        return False
    raise InputError(
        f"both ends of the period moved within {name}, so its retained rows would be lost. "
        "With output.retain, leave data.start where it was."
    )
