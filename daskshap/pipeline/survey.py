"""Find the input files that are new or changed, and have the workers inspect them."""

from functools import partial

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.errors import naming
from daskshap.pipeline.inspection import inspect_files, still_holds
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.prepared import FILE_SECONDS, PreparedJob
from daskshap.store.records import FileRecord
from daskshap.tables import text
from daskshap.tables.files import DataFile
from daskshap.tables.reader import key_reading
from daskshap.times import instants, within

Records = dict[str, FileRecord]


def survey(run: OpenRun) -> tuple[Records, dict[str, str]]:
    """The record of each file that may have rows in the period, and the files to skip."""
    prepared, known = run.prepared, run.history.reusable.files
    records, skipped, new = {}, {}, []
    for file in run.table.files:
        if not _may_be_in_period(file, prepared):
            continue
        if file.name in known and still_holds(known[file.name], file, prepared):
            records[file.name] = known[file.name]
        else:
            new.append(file)

    def seconds(file: DataFile) -> float:
        return FILE_SECONDS / 3 + file.size / (1e7 if file.is_csv else 1e8)

    # Rows are not yet counted, but sizes hint at how much there is to explain.
    likely_rows = sum(file.size for file in new) / (8 * len(prepared.needs))
    run.engine.expect(FILE_SECONDS * len(new) + likely_rows * prepared.row_seconds)
    groups = packed(new, seconds, 0.5)
    inspect = partial(inspect_files, run.shared, run.history.ledger.hashes_footers)
    found = run.engine.gather(inspect, groups, sum(map(seconds, new)))
    for file, record in zip(new, (each for group in found for each in group), strict=True):
        if isinstance(record, str):
            skipped[file.name] = record
        else:
            records[file.name] = _cut_as_before(record, known.get(file.name))
    return records, skipped


def _cut_as_before(new: FileRecord, old: FileRecord | None) -> FileRecord:
    """An unchanged file keeps its pieces, even if this release would cut it elsewhere."""
    if old is None or (old.identity, old.dialect) != (new.identity, new.dialect):
        return new
    # If an earlier release read it wrongly, its results cannot be reused.
    read_alike = (old.readings, old.span, old.types) == (new.readings, new.span, new.types)
    if read_alike and old.clip == new.clip:
        new = new.model_copy(update={"pieces": old.pieces})
    return new.model_copy(update={"revision": old.revision + (not read_alike)})


def _may_be_in_period(file: DataFile, prepared: PreparedJob) -> bool:
    """A file whose path or log gives its time need not be opened."""
    data = prepared.data
    if prepared.period is None or data.time not in file.partition:
        return not file.outside
    with naming(str(file)):
        value = text.constant(file.partition[data.time], key_reading(file, data.time, "time", data))
    times = instants(pa.repeat(value, 1), data.time, data.timezone, data.time_format)
    return bool(within(times, prepared.period)[0])
