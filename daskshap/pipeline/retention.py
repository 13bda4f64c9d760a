"""Which old results `output.retain` keeps, so that no row is lost and none counts twice."""

import posixpath

from daskshap.errors import InputError
from daskshap.store.records import FileRecord, Ledger, PieceRecord
from daskshap.tables.files import Table
from daskshap.tables.partitions import partition_of


def retained_pieces(
    last: Ledger, table: Table, current: dict[str, FileRecord], skipped: dict[str, str]
) -> list[PieceRecord]:
    """`current` has the files with rows in the period."""
    listed = {file.name for file in table.files}
    living = {posixpath.dirname(file.name) for file in table.files if file.partition}
    identities = {record.identity for record in current.values()}

    def stays(name: str) -> bool:
        old = last.files[name]
        if name in current:
            return old.identity == current[name].identity and _had_more(name, old, current[name])
        if name in listed:
            return name not in skipped
        # Not expired: it has another name now, or its partition was rewritten.
        return old.identity not in identities and posixpath.dirname(name) not in living

    names = set(filter(stays, {each.file for each in last.pieces}))
    keys = list(table.files[0].partition)
    if odd := [name for name in sorted(names) if list(partition_of(name)) != keys]:
        raise InputError(
            f"the retained results of {odd[0]} are partitioned otherwise than {table.files[0]}. "
            "Give the table's own folder, and select with data.start and data.end."
        )
    return [each for each in last.pieces if each.file in names]


def _had_more(name: str, old: FileRecord, new: FileRecord) -> bool:
    """Whether the period now leaves out rows of the file that it used to take."""
    (first, end), (new_first, new_end) = (each.clip or (-(2**63), 2**63) for each in (old, new))
    if new_first <= first and end <= new_end:
        return False
    if first <= new_first and new_end <= end:
        return True
    raise InputError(
        f"both ends of the period moved within {name}, so its retained rows would be lost. "
        "With output.retain, leave data.start where it was."
    )
