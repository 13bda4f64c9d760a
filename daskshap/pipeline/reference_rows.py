"""Have today's model explain the rows of the drift reference, where it has not done so yet.

They are a table of their own, or a sample of the windows that earlier models explained.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap import times
from daskshap.arrays import packed
from daskshap.engines.broadcast import Broadcast
from daskshap.errors import InputError, naming
from daskshap.logs import counted, log
from daskshap.monitoring.references import ReferenceWindows, against, thin_windows
from daskshap.monitoring.views import windows_to_sample
from daskshap.pipeline.contents import pieces_of
from daskshap.pipeline.explaining import with_copies
from daskshap.pipeline.labelling import stage_targets
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Piece
from daskshap.pipeline.prepared import FILE_SECONDS, TASK_SECONDS, PreparedJob
from daskshap.pipeline.reference_checks import reference_job
from daskshap.pipeline.shard import Shard
from daskshap.pipeline.survey import inspected
from daskshap.reducers.cells import times_of, windows_of
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import Summary, merge
from daskshap.reducers.versions import Version, Versions
from daskshap.retries import retried
from daskshap.config.sections import Dialect, Reference
from daskshap.store.names import digest
from daskshap.store.records import FileRecord, Ledger
from daskshap.store.summaries import encode_part, merge_parts
from daskshap.tables.files import DataFile, size_and_date
from daskshap.tables.listing import list_table
from daskshap.tables.reader import common_readings

_MOST_SAMPLED = 200_000  # rows
_LEAST_SAMPLED = 2000
_SAMPLE_SECONDS = 600  # of one core; a slow model explains fewer rows


def with_reference(run: OpenRun, ledger: Ledger, versions: Versions) -> Versions:
    reference = run.job.drift.reference if run.job.drift else None
    latest, is_own = versions.latest, versions.latest.number == run.prepared.version
    if reference is None:
        return versions
    if not reference.is_external:
        return _with_sample(run, ledger, versions, reference) if is_own else versions
    if not is_own and latest.external:  # today's model has no rows yet
        return against(versions, latest)
    if reference.data:
        with naming("drift.reference.data"):
            own = _with_table(run, latest, reference.data)
    else:
        own = Version(latest.number, latest.summary, run.reference)
    if own.reference and not is_own:
        own = Version(own.number, own.summary, inputs_as(own.reference, own.summary.layout))
    return against(versions, own)


def _with_table(run: OpenRun, version: Version, url: str) -> Version:
    files = retried(list_table, url).files
    changes = retried(reference_job, run.prepared, files)
    stamps = [(file.name, size_and_date(file.stamp), file.view) for file in files]
    dialect = run.prepared.data.model_dump(include=set(Dialect.model_fields))
    joined = [changes["labels"].version] if changes["labels"] else []
    if version.table == (key := digest(stamps, dialect, *joined)):
        return version
    pieces, _ = _pieces(run, files, changes)
    if not pieces:
        raise InputError(f"{url} has no rows to explain. Check its path, and its labels.")
    log.info(f"Explaining the drift reference: {counted(sum(x.rows for x in pieces), 'row')}.")
    return Version(version.number, version.summary, _summary(run, pieces, changes), key)


def _with_sample(run: OpenRun, ledger: Ledger, versions: Versions, setting: Reference) -> Versions:
    if len(versions.each) == 1:
        return versions
    prepared, latest = run.prepared, versions.latest
    reference = ReferenceWindows.of(versions.whole, setting, None, thin_windows(versions))
    wanted = versions.checksums(windows_to_sample(versions, reference))
    due = {x: checksum for x, checksum in wanted.items() if latest.sampled.get(x) != checksum}
    if not due:
        return versions
    most = np.clip(_SAMPLE_SECONDS / prepared.row_seconds, _LEAST_SAMPLED, _MOST_SAMPLED)
    rows = versions.rows.loc[list(wanted)].to_numpy().sum()
    parts = [_sample(run, ledger, list(due), step=int(np.ceil(rows / most)))]
    if latest.sample and len(others := np.setdiff1d(latest.sample.windows, list(due))):
        parts.append(latest.sample.of_windows(others))
    sample = merge(filter(None, parts))
    own = Version(latest.number, latest.summary, sample, sampled=latest.sampled | due)
    return replace(versions, each=[*versions.each[:-1], own])


def _sample(run: OpenRun, ledger: Ledger, windows: list[int], step: int) -> Summary | None:
    """One row in `step`, which stands for that many, so that all windows weigh as they should."""
    prepared = run.prepared
    files = [x for x in run.table.files if _has_rows_in(ledger.files.get(x.name), windows)]
    layout = replace(prepared.layout, pairs=None, interaction_rows=None)
    end = times.window_ends(np.array([max(windows)]), layout.window or "", layout.timezone)
    changes = {"layout": layout, "period": (min(windows), int(end[0])), "data": prepared.lenient}
    pieces, faults = _pieces(run, files, changes)
    if faults:
        log.warning(f"The new model cannot explain all of the drift reference. {faults[0]}")
    sample: Summary | None = _summary(run, pieces, changes, step, windows)
    if sample is None:
        return None
    log.info(f"For drift, the new model explained {counted(sample.rows, 'earlier row')}.")
    return sample.with_state(sample.tallies.scaled(step))


def _has_rows_in(record: FileRecord | None, windows: list[int]) -> bool:
    return record is not None and any(window in windows for window, _ in record.cells)


def _pieces(
    run: OpenRun, files: list[DataFile], changes: dict[str, Any]
) -> tuple[list[Piece], list[str]]:
    """And what is wrong with the files that have none."""
    found = inspected(run, files, **changes)
    records = {name: each for name, each in found.items() if isinstance(each, FileRecord)}
    needs = changes.get("needs", run.prepared.needs)
    readings = common_readings({name: each.readings for name, each in records.items()}, needs)
    pieces = [
        piece
        for file in files
        if file.name in records
        for piece in pieces_of(run, file, records[file.name], readings[file.name], "reference")
    ]
    return pieces, [each for each in found.values() if isinstance(each, str)]


def _summary(
    run: OpenRun,
    pieces: list[Piece],
    changes: dict[str, Any],
    step: int = 1,
    windows: list[int] | None = None,
) -> Any:
    """Of about one row in `step`, in these windows or in all."""

    def seconds(piece: Piece) -> float:
        return FILE_SECONDS + piece.seconds / step + piece.rows * 2e-7

    stage_targets(run.engine, run.shared, pieces)
    shards = packed(with_copies(run, pieces, **changes), seconds, TASK_SECONDS)
    reduce = partial(_reduce, run.shared, changes, step, windows)
    total, layout = sum(map(seconds, pieces)), changes["layout"]
    run.engine.expect(total if len(shards) > 1 else 0)
    with closing(run.engine.map(reduce, shards, total)) as outcomes:
        return merge_parts(layout, (part for _, part in outcomes))


def _reduce(
    shared: Broadcast[PreparedJob],
    changes: dict[str, Any],
    step: int,
    windows: list[int] | None,
    pieces: list[Piece],
) -> bytes:
    job = replace(shared.open(), **changes)
    task = replace(job.task, kept=None, layout=job.layout, label=job.label_column)

    def summaries(piece: Piece) -> Iterator[Summary]:
        random = np.random.default_rng(int(digest(piece.file.name, piece.start), 16))
        with naming(str(piece.file)):
            for table in Shard(job, pa.schema([])).read(piece):
                chosen = random.integers(step, size=len(table)) == 0
                if windows is not None:
                    own = windows_of(times_of(table, job.layout, len(table)), job.layout)
                    chosen &= np.isin(own, windows)
                if chosen.any():
                    yield next(task.run([table.filter(chosen)])).summary

    def readable(piece: Piece) -> Summary | None:
        try:
            return merge(summaries(piece))  # type: ignore[no-any-return]
        except InputError as error:
            log.warning(f"The drift reference goes without {job.reason_to_skip(error)}")
            return None

    return encode_part(merge(filter(None, map(readable, pieces))))
