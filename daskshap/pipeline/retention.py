"""Which old results `output.retain` keeps, so that no row is lost and none counts twice."""

import posixpath
from typing import NamedTuple

from daskshap.errors import InputError
from daskshap.pipeline.expiry import Expiry
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.survey import Survey, has_no_new_rows
from daskshap.store.records import FileRecord, PieceRecord
from daskshap.tables.partitions import partition_of


class Retained(NamedTuple):
    whole: list[PieceRecord]
    partly: list[PieceRecord]  # of which only the rows outside the period stay


def retained_pieces(run: OpenRun, current: dict[str, FileRecord], survey: Survey) -> Retained:
    """`current` has the files with rows in the period."""
    history, table, last, skipped = run.history, run.table, run.history.ledger, survey.skipped
    if not (run.job.output.retain and history.same_job and last.pieces):
        return Retained([], [])
    due = survey.reopened.union(last.behind)
    readable = [file for file in table.files if file.name not in skipped]
    listed = {file.name for file in table.files}.union(table.empty)
    living = {posixpath.dirname(file.name) for file in readable if file.partition}
    identities = {record.identity for record in current.values()}

    expiry = Expiry(run, current) if table.fates else None

    def stays(name: str) -> bool:
        old = last.files[name]
        if name in current:
            new = current[name]
            same = old.identity == new.identity and name not in due
            return same and has_no_new_rows(old, new) and old.period != new.period
        if name in listed:  # it is outside the period, or cannot be read tonight
            return True
        if expiry:
            return expiry.stays(name)
        # Not expired: it has another name now, or its partition was rewritten.
        return old.identity not in identities and posixpath.dirname(name) not in living

    stored, period = {each.file for each in last.pieces}, run.prepared.period
    names = set(filter(stays, stored))
    partly = {x for x in stored - names if period and not last.files[x].lies_within(period)}
    partly |= set(last.overhanging) - names if period else set()
    keys = list(table.files[0].partition)
    # A Delta table's own file names need not show its partitions.
    places = {each.file: each.values if expiry else each.file for each in last.pieces}
    odd = [
        x
        for x in sorted(names | partly)
        if (place := places[x]) and list(partition_of(place)) != keys
    ]
    if odd and not history.overwritten:
        raise InputError(
            f"the retained results of {odd[0]} are partitioned otherwise than {table.files[0]}. "
            "Give the table's own folder, and select with data.start and data.end."
        )
    pieces = [each for each in last.pieces if each.file not in odd]
    return Retained(*([each for each in pieces if each.file in some] for some in (names, partly)))
