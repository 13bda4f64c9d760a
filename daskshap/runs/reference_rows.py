"""Have today's model explain the rows of the drift reference, where it has not done so yet.

They are a table of their own, or a sample of the windows that earlier models explained.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from daskshap import times
from daskshap.config.monitoring import Reference
from daskshap.config.sections import Dialect
from daskshap.errors import InputError, naming
from daskshap.logs import counted, log
from daskshap.monitoring.references import ReferenceWindows, against
from daskshap.monitoring.views import windows_to_sample
from daskshap.reducers.cells import windows_of
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import OF_LABELS, Summary, merge
from daskshap.reducers.versions import Version, Versions
from daskshap.runs.reference_checks import reference_setup
from daskshap.scan.pieces import Chunk, Piece
from daskshap.scan.setup import Setup
from daskshap.scan.shards import (
    Batches,
    Faults,
    Shard,
    rows_of,
    scan,
    shards_of,
    table_of,
    whole_table,
)
from daskshap.scan.workers import Workers
from daskshap.store.names import digest
from daskshap.store.records import Ledger
from daskshap.store.summaries import encode_part, merge_parts
from daskshap.tables.files import DataFile, Table, size_and_date
from daskshap.tables.listing import list_table

_MOST_SAMPLED = 200_000  # rows
_LEAST_SAMPLED = 2000
_SAMPLE_SECONDS = 600  # of one core; a slow model explains fewer rows


def with_reference(
    workers: Workers,
    table: Table,
    ledger: Ledger,
    versions: Versions,
    reference: Reference | None,
    other_folder: Summary | None,
) -> Versions:
    latest = versions.latest
    is_own = latest.number == workers.setup.version
    if not (reference and reference.is_external):
        return _with_sample(workers, table, ledger, versions, reference) if is_own else versions
    if not is_own and latest.external:  # today's model has no rows yet
        return against(versions, latest)
    if reference.data:
        with naming("drift.reference.data"):
            own = _with_table(workers, latest, reference.data)
    else:
        own = Version(latest.number, latest.summary, other_folder)
    if own.reference and not is_own:
        own = Version(own.number, own.summary, inputs_as(own.reference, own.summary.layout))
    return against(versions, own)


def _with_table(workers: Workers, version: Version, url: str) -> Version:
    files = list_table(url).files
    setup = reference_setup(workers.setup, files)
    stamps = [(file.name, size_and_date(file.stamp), file.view) for file in files]
    dialect = setup.data.model_dump(include=set(Dialect.model_fields))
    joined = [setup.labels.version] if setup.labels else []
    joined += [repr(setup.layout.reduce)] if setup.layout.weight or setup.layout.bins else []
    if version.table == (key := digest(stamps, dialect, *joined)):
        return version
    workers = Workers.of(workers.engine, setup)
    pieces, _, _ = whole_table(workers, files)
    if not pieces:
        raise InputError(f"{url} has no rows to explain. Check its path, and its labels.")
    log.info(f"Explaining the drift reference: {counted(rows_of(pieces), 'row')}.")
    return Version(version.number, version.summary, _summary(workers, pieces), key)


def _with_sample(
    workers: Workers, table: Table, ledger: Ledger, versions: Versions, setting: Reference | None
) -> Versions:
    if len(versions.each) == 1:
        return versions
    latest = versions.latest
    reference = ReferenceWindows.of(versions, setting, broken=np.empty(0, np.int64))
    wanted = versions.checksums(windows_to_sample(versions, reference))
    due = {x: checksum for x, checksum in wanted.items() if latest.sampled.get(x) != checksum}
    if not due:
        return versions
    most = np.clip(_SAMPLE_SECONDS / workers.setup.row_seconds, _LEAST_SAMPLED, _MOST_SAMPLED)
    rows = versions.rows.loc[list(wanted)].to_numpy().sum()
    names = {x for x, own in ledger.files.items() if any(each.start in due for each in own.windows)}
    files = [file for file in table.files if file.name in names]
    parts = [_sample(workers, files, list(due), step=int(np.ceil(rows / most)))]
    if latest.sample and len(others := np.setdiff1d(latest.sample.windows, list(due))):
        parts.append(latest.sample.of_windows(others))
    sample = merge(filter(None, parts))
    own = Version(latest.number, latest.summary, sample, sampled=latest.sampled | due)
    return replace(versions, each=[*versions.each[:-1], own])


def _sample(
    workers: Workers, files: list[DataFile], windows: list[int], step: int
) -> Summary | None:
    """One row in `step`, which stands for that many, so that all windows weigh as they should."""
    setup = workers.setup
    layout = replace(setup.layout, pairs=None, interaction_rows=None)
    end = times.window_ends(np.array([max(windows)]), layout.window or "", layout.timezone)
    setup = replace(
        setup,
        task=replace(setup.task, kept=None, layout=layout),
        layout=layout,
        data=setup.data.model_copy(update={"on_error": "skip"}),
        period=(min(windows), int(end[0])),
        models={},
    )
    workers = Workers.of(workers.engine, setup)
    pieces, _, faults = whole_table(workers, files)
    _warn_of(faults)
    if (sample := _summary(workers, pieces, step, windows)) is None:
        return None
    log.info(f"For drift, the new model explained {counted(sample.rows, 'earlier row')}.")
    return sample.with_state(sample.tallies.scaled(step))


def _summary(
    workers: Workers, pieces: list[Piece], step: int = 1, windows: list[int] | None = None
) -> Summary | None:
    """Of about one row in `step`, in these windows or in all."""
    row_seconds = workers.setup.row_seconds / step + 2e-7
    reduce = partial(_reduce, step, windows)
    outcomes = scan(workers, shards_of(pieces, row_seconds), reduce, row_seconds)
    return merge_parts(workers.setup.layout, (part for _, part in outcomes))


def _reduce(step: int, windows: list[int] | None, setup: Setup, shard: Shard) -> bytes:
    def drawn(chunk: Chunk) -> Chunk:
        random = np.random.default_rng(int(digest(chunk.source.file.name, int(chunk.lines[0])), 16))
        chosen = random.integers(step, size=len(chunk.lines)) == 0
        if windows is not None:
            chosen &= np.isin(windows_of(chunk.times, setup.layout), windows)
        return chunk.where(chosen)

    def summary(chunks: list[Chunk]) -> Summary | None:
        table = table_of(list(map(drawn, chunks)))
        return next(setup.task.run([table])).summary if len(table) else None

    batches = Batches(setup, shard)
    whole = merge(filter(None, batches.map(summary)))
    _warn_of(batches.faults)
    return encode_part(whole and whole.without(OF_LABELS))


def _warn_of(faults: Faults) -> None:
    if faults:
        log.warning(
            f"The new model cannot explain all of the drift reference. {faults[min(faults)]}"
        )
