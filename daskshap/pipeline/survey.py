"""Find the input files that are new or changed, and have the workers inspect them."""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.engines.broadcast import Broadcast
from daskshap.errors import naming
from daskshap.pipeline.inspection import inspect_files, lies_outside, still_holds
from daskshap.pipeline.labelling import join_seconds
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.prepared import FILE_SECONDS, PreparedJob
from daskshap.store.records import FileRecord
from daskshap.tables import text
from daskshap.tables.files import DataFile
from daskshap.tables.reader import key_reading
from daskshap.times import Period, instants, within

Records = dict[str, FileRecord]


class Survey(NamedTuple):
    records: Records  # of the files that may have rows in the period
    skipped: dict[str, str]  # bad files, and what is wrong with each
    standing: set[str]  # unchanged files whose stored pieces are not those that we would make
    stuck: dict[str, str]  # files that only an earlier model can read, and why
    unseen: set[str]  # changed files outside a backfill's period
    reopened: set[str]  # files whose stored pieces are to be replaced


def survey(run: OpenRun, reopened: Collection[str]) -> Survey:
    prepared, last = run.prepared, run.history.reusable
    files = [file for file in run.table.files if _may_be_in_period(file, prepared, prepared.period)]
    unseen = {file.name for file in files if _is_beyond_backfill(run, file)}
    files = [file for file in files if file.name not in unseen]
    _check_labels(run)
    unchanged = _as_their_models_read_them(run, files)
    standing = {
        name: record
        for name, record in unchanged.items()
        if lies_outside(record, prepared) or has_no_new_rows(last.files[name], record)
        if name not in reopened and name not in last.behind
    }
    others = [file for file in files if file.name not in standing]
    # A fault in one of these need not stop the run, as their stored results can stay.
    spared = unchanged.keys() | _known_to_lie_beyond_backfill(run)
    found = _current(run, [x for x in others if x.name in spared], data=prepared.lenient)
    faults = {name: reason for name, reason in found.items() if isinstance(reason, str)}
    stuck = {name: reason for name, reason in faults.items() if name in unchanged}
    unseen |= faults.keys() - stuck.keys()
    found |= _current(run, [file for file in others if file.name not in spared])
    records = {name: each for name, each in found.items() if isinstance(each, FileRecord)}
    skipped = {name: str(found[name]) for name in found.keys() - records.keys() - faults.keys()}
    records |= standing | {name: last.files[name] for name in stuck}
    return Survey(records, skipped, set(standing), stuck, unseen, set(reopened))


def inspected(run: OpenRun, files: list[DataFile], **changes: Any) -> dict[str, FileRecord | str]:
    """Each file's record, or the reason to skip it. The `changes` are to the job."""

    def seconds(file: DataFile) -> float:
        return FILE_SECONDS / 3 + file.size / (1e7 if file.is_csv else 1e8)

    # Each group reads all the labels, so it must be large enough to repay that.
    joining = join_seconds(run.prepared.labels)
    groups = packed(files, seconds, min(10, 0.5 + 10 * joining))
    inspect = partial(inspect_files, run.shared, run.history.ledger.hashes_footers, **changes)
    found = run.engine.gather(inspect, groups, sum(map(seconds, files)) + joining * len(groups))
    records = (each for group in found for each in group)
    return {file.name: record for file, record in zip(files, records, strict=True)}


def _current(run: OpenRun, files: list[DataFile], **changes: Any) -> dict[str, FileRecord | str]:
    """The last run's records where they still hold, and new ones for the rest."""
    prepared, known = run.prepared, run.history.reusable.files
    version = changes.get("version", prepared.version)
    found: dict[str, FileRecord | str] = {}
    for file in files:
        record = known.get(file.name)
        fits = record and (record.model == version or lies_outside(record, prepared))
        if record and fits and still_holds(record, file, prepared):
            found[file.name] = record
    new = [file for file in files if file.name not in found]
    # Rows are not yet counted, but sizes hint at how much there is to explain.
    likely_rows = sum(file.size for file in new) / (8 * len(prepared.needs))
    run.engine.expect(FILE_SECONDS * len(new) + likely_rows * prepared.row_seconds)
    for name, each in inspected(run, new, **changes).items():
        found[name] = each if isinstance(each, str) else _cut_as_before(each, known.get(name))
    return found


def _as_their_models_read_them(run: OpenRun, files: list[DataFile]) -> Records:
    """Of the files that an earlier model or a backfill has read, those with the same content.

    They need not have the columns of today's model.
    """
    prepared, last = run.prepared, run.history.reusable
    names = {piece.file for piece in last.pieces if piece.model != prepared.version}
    names.update(name for name, each in last.files.items() if each.model != prepared.version)
    names.update(last.patched)
    needs = {version: model.needs for version, model in prepared.earlier.items()}
    unchanged = {}
    for version, own in (needs | {prepared.version: prepared.needs}).items():
        some = [x for x in files if x.name in names and last.files[x.name].model == version]
        found = _current(run, some, needs=own, version=version, data=prepared.lenient)
        for name, record in found.items():
            if isinstance(record, FileRecord) and record.has_content_of(last.files[name]):
                unchanged[name] = record
    return unchanged


def has_no_new_rows(old: FileRecord, new: FileRecord) -> bool:
    """Neither from a wider period, nor from labels that came."""
    (first, end), (new_first, new_end) = old.period, new.period
    return old.labels == new.labels and first <= new_first and new_end <= end


def _check_labels(run: OpenRun) -> None:
    labels, known = run.prepared.labels, run.history.reusable.files
    if labels and not any(each.stamp.endswith(labels.version) for each in known.values()):
        run.engine.gather(_check_keys, [run.shared], join_seconds(labels))


def _check_keys(shared: Broadcast[PreparedJob]) -> None:
    if labels := shared.open().labels:
        labels.check_keys()


def _known_to_lie_beyond_backfill(run: OpenRun) -> set[str]:
    if run.backfill is None:
        return set()
    known = run.history.ledger.files
    return {name for name, each in known.items() if not each.reaches_into(run.backfill.period)}


def _is_beyond_backfill(run: OpenRun, file: DataFile) -> bool:
    if run.backfill is None or _may_be_in_period(file, run.prepared, run.backfill.period):
        return False
    record = run.history.ledger.files.get(file.name)
    return not (record and still_holds(record, file, run.prepared))


def _cut_as_before(new: FileRecord, old: FileRecord | None) -> FileRecord:
    """An unchanged file keeps its pieces, even if this release would cut it elsewhere."""
    if old is None or not new.has_content_of(old):
        return new
    # If an earlier release read it wrongly, its results cannot be reused.
    read_alike = (old.readings, old.span, old.types) == (new.readings, new.span, new.types)
    if read_alike and (old.clip, old.labels) == (new.clip, new.labels):
        new = new.model_copy(update={"pieces": old.pieces})
    return new.model_copy(update={"revision": old.revision + (not read_alike)})


def _may_be_in_period(file: DataFile, prepared: PreparedJob, period: Period | None) -> bool:
    """A file whose path or log gives its time need not be opened."""
    data = prepared.data
    if period is None or data.time not in file.partition:
        return not file.outside
    with naming(str(file)):
        value = text.constant(file.partition[data.time], key_reading(file, data.time, "time", data))
    times = instants(pa.repeat(value, 1), data.time, data.timezone, data.time_format)
    return bool(within(times, period)[0])
