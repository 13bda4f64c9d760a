"""Compare two stored models on a table of files, on any engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial

from daskshap.comparing import folder as output
from daskshap.comparing.changes import Changes, decode, encode, merge
from daskshap.comparing.comparer import Comparer
from daskshap.comparing.comparison import Comparison
from daskshap.comparing.contest import Referee
from daskshap.comparing.pair import Pair
from daskshap.comparing.setups import setups_of
from daskshap.comparing.tables import check_kept
from daskshap.config.job import Job
from daskshap.engines.broadcast import Broadcast
from daskshap.engines.choice import open_engine, planned_workers
from daskshap.engines.engine import Engine
from daskshap.errors import naming
from daskshap.explainers.description import fingerprint_of
from daskshap.logs import counted, log
from daskshap.retries import retried
from daskshap.scan import estimate
from daskshap.scan.pieces import Chunk
from daskshap.scan.setup import Setup
from daskshap.scan.shards import (
    Batches,
    Shard,
    require_rows,
    rows_of,
    scan,
    shards_of,
    table_of,
    whole_table,
)
from daskshap.scan.workers import Workers
from daskshap.storage import Folder
from daskshap.store.names import PARTS, digest
from daskshap.store.overlay import overlaid
from daskshap.store.seals import DamagedError
from daskshap.tables.files import DataFile, Table
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_input
from daskshap.task import Task
from daskshap.times import period_of

MakeComparer = Callable[[Sequence[Task]], Comparer]


def compare_jobs(old: Job, new: Job) -> Comparison:
    """Writes the output folder. The jobs differ only in their models and how they are explained."""
    folder, kept = output.comparison_folder(old.output.path), old.data.copied
    table, setups = _checked(old, new, folder, output.work_folder(folder))
    with output.holding(folder), closing(open_engine(old.cluster, None)) as engine:
        # They travel apart, because each model may have code of its own.
        both = [Workers.of(engine, setup) for setup in setups]
        workers = max(both, key=lambda each: each.setup.row_seconds)  # which sizes the pieces
        workers.check(table)
        shards, left_out = _shards(workers, table, setups)
        methods = [setup.task.method for setup in setups]
        columns = _columns(shards[0][0].source.file, old)
        pair = Pair.of(methods, columns, [old.model.source, new.model.source])
        referee, bins = Referee.of(methods, old.data.label), setups[0].layout.bins
        make = partial(
            Comparer,
            matching=pair.matching,
            by=old.reduce.by,
            bins=bins,
            kept=kept,
            weight=old.data.weight,
            referee=referee,
        )
        changes = merge(_changes(workers, [each.shared for each in both], shards, make, [old, new]))
        assert changes is not None  # a table without rows has been refused
        comparison = Comparison(pair, changes, kept, referee, left_out)
        data = old.data.model_dump(mode="json", exclude_defaults=True, exclude={"features", "keep"})
        output.write(folder, comparison, data, old.report.rows)
    return comparison


def dry_run(old: Job, new: Job) -> str:
    folder = output.comparison_folder(old.output.path)
    with overlaid(output.work_folder(folder)) as work:
        table, setups = _checked(old, new, folder, work)
        costlier = max(setups, key=lambda setup: setup.row_seconds)
        shards, _ = _shards(Workers.of(Engine(), costlier), table, setups)
        tasks, workers = [setup.task for setup in setups], planned_workers(old.cluster)
        return "\n".join(
            [estimate.estimate(costlier, tasks, shards, workers), *estimate.listed(shards)]
        )


def _checked(old: Job, new: Job, folder: Folder, work: Folder) -> tuple[Table, list[Setup]]:
    check_kept(old.data.copied)
    output.check_folder(folder, [old, new])
    period = period_of((old.data.start, old.data.end), old.data.timezone)
    table = list_input(old.data, period)
    return table, setups_of([old, new], table, period, work)


def _shards(workers: Workers, table: Table, setups: list[Setup]) -> tuple[list[Shard], int]:
    """And the rows that are left out, since a loss needs their labels."""
    pieces, records, faults = whole_table(workers, table.files)
    waiting = sum(each.unlabelled for record in records.values() for each in record.windows)
    require_rows(workers.setup, rows_of(pieces), waiting, faults)
    log.info(f"Comparing the models on {counted(rows_of(pieces), 'row')}.")
    if waiting:
        log.warning(f"Leaving out {counted(waiting, 'row')} without a label.")
    return shards_of(pieces, sum(setup.row_seconds for setup in setups)), waiting


@retried
def _columns(file: DataFile, job: Job) -> list[str]:
    with naming(str(file)), open_reader(file, job.data) as reader:
        return reader.columns


def _changes(
    workers: Workers,
    shared: list[Broadcast[Setup]],
    shards: list[Shard],
    make: MakeComparer,
    jobs: list[Job],
) -> Iterator[Changes | None]:
    """Each shard's are stored, so that a comparison that was stopped goes on."""
    setups, folder = [each.open() for each in shared], workers.setup.folder
    games = [setup.task.method.game for setup in setups]
    key = digest(
        [fingerprint_of(setup.task.method) for setup in setups],
        [game.background and game.background.digest() for game in games],
        [job.model_dump(mode="json", include={"data", "explainer", "reduce"}) for job in jobs],
    )
    stored, left = folder.listing(PARTS), []
    for shard in shards:
        name, changes = _name(key, workers.setup, shard), None
        with suppress(DamagedError):
            changes = decode(folder.read(f"{PARTS}/{name}")) if name in stored else None
        left += [] if changes else [shard]
        yield changes
    if len(left) < len(shards):
        log.info(f"Reusing {counted(len(shards) - len(left), 'shard')} from the last attempt.")
    row_seconds = sum(setup.row_seconds for setup in setups)
    for _, content in scan(workers, left, partial(_compare, key, shared, make), row_seconds):
        yield decode(content)


def _name(key: str, setup: Setup, shard: Shard) -> str:
    return digest(key, [piece.key(setup) for piece in shard])


def _compare(
    key: str, shared: list[Broadcast[Setup]], make: MakeComparer, setup: Setup, shard: Shard
) -> bytes:
    comparer = make([each.open().task for each in shared])

    def compare(chunks: list[Chunk]) -> Changes | None:
        return comparer.in_batches([table_of(chunks)])

    changes = merge(Batches(setup, shard, comparer.batch_rows).map(compare))
    assert changes is not None
    setup.folder.write(f"{PARTS}/{_name(key, setup, shard)}", content := encode(changes))
    return content
