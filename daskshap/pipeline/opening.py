"""Step 1: check the job, load its model, claim the folder and reach the workers."""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from daskshap import times
from daskshap.engines.broadcast import Broadcast
from daskshap.engines.choice import open_engine
from daskshap.engines.engine import Engine
from daskshap.errors import InputError, RunError, listing
from daskshap.explainers.checks import is_checked
from daskshap.config.job import Job
from daskshap.logs import Laps, Stopwatch, counted, log
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.seasons import check_season
from daskshap.pipeline import destinations
from daskshap.pipeline.history import History
from daskshap.pipeline.job_method import first_rows
from daskshap.pipeline.model_versions import with_versions
from daskshap.pipeline.prepared import PreparedJob, prepare
from daskshap.pipeline.reference_checks import checked_reference
from daskshap.reducers.rearranging import union_of
from daskshap.reducers.summary import Summary
from daskshap.retries import retried
from daskshap.config.sections import Edges
from daskshap.store.lock import check_ours, claimed
from daskshap.store.names import output_folder
from daskshap.tables.files import DataFile, Table
from daskshap.tables.listing import list_input, reaches


class Backfill(NamedTuple):
    period: times.Period  # nothing outside it changes
    overwrite: bool


@dataclass(frozen=True)
class OpenRun:
    """What the later steps share."""

    job: Job
    table: Table
    prepared: PreparedJob
    reference: Summary | None  # for drift, if that is another folder
    history: History
    backfill: Backfill | None
    engine: Engine
    shared: Broadcast[PreparedJob]
    confirm_claim: Callable[[], None] = lambda: None
    laps: Laps = field(default_factory=Laps)
    workers_watch: Stopwatch = field(default_factory=Stopwatch)


@contextmanager
def open_run(
    job: Job, client: Any, overwrite: bool, only: Edges | None, laps: Laps
) -> Iterator[OpenRun]:
    table, prepared, reference = _checked(job, overwrite)
    backfill = _backfill(prepared, only, overwrite)
    laps.end("prepare")
    with claimed(prepared.staging.folder) as confirm:
        prepared, history = retried(_continued, job, prepared, overwrite and not backfill)
        with closing(open_engine(job.cluster, client)) as engine:
            shared = retried(Broadcast.of, prepared, prepared.staging, prepared.code)
            engine.check(partial(probe, shared, table.files[0]))
            if prepared.task.method.game.model.library == "pyspark":
                _compare_with_spark(prepared, table)
            loaded = (job, table, prepared, reference, history, backfill)
            yield OpenRun(*loaded, engine, shared, confirm, laps)


def _compare_with_spark(job: PreparedJob, table: Table) -> None:
    """Only now, since the engine may have brought the session."""
    if is_checked(job.task.method) and (rows := retried(first_rows, table, job.needs, job.data)):
        job.task.try_on(rows)


def open_dry_run(job: Job, overwrite: bool, only: Edges | None) -> OpenRun:
    """It writes nothing, and uses no cluster."""
    table, prepared, reference = _checked(job, overwrite)
    backfill = _backfill(prepared, only, overwrite)
    prepared, history = _continued(job, prepared, overwrite and not backfill)
    loaded = (job, table, prepared, reference, history, backfill)
    return OpenRun(*loaded, Engine(), Broadcast.of(prepared))


def _continued(job: Job, prepared: PreparedJob, overwrite: bool) -> tuple[PreparedJob, History]:
    """The job as it goes on from the folder's last run."""
    history = History.read(job, prepared, overwrite)
    some_stay = history.same_job and (job.output.retain or not overwrite)
    columns = history.ledger.columns if some_stay else None
    models = history.models if some_stay else history.models[-1:]
    prepared = with_versions(job, prepared, models, columns)
    if job.drift:  # a mute may name a feature that only an earlier model had
        layouts = [prepared.layout, *(each.layout for each in prepared.earlier.values())]
        Decisions.of(job.drift, union_of(layouts))
    return prepared, replace(history, models=models)


def _backfill(job: PreparedJob, only: Edges | None, overwrite: bool) -> Backfill | None:
    if only and not job.data.time:
        raise InputError("--only needs a time column. Set data.time.")
    if not (period := only and _period(only, job.data.timezone)):
        return None
    own = job.period or period
    start, end = max(period[0], own[0]), min(period[1], own[1])
    if start >= end:
        raise InputError("--only lies outside data.start and data.end. Widen those with --set.")
    return Backfill((start, end), overwrite)


def _checked(job: Job, overwrite: bool) -> tuple[Table, PreparedJob, Summary | None]:
    output = output_folder(job.output.path)
    inputs = {"data.path": job.data.path, "explainer.background": job.explainer.background}
    inputs["labels.path"] = job.labels.path if job.labels else None
    inputs["drift.reference.data"] = job.drift.reference.data if job.drift else None
    for key, path in inputs.items():
        if path and retried(reaches, path, output):
            raise InputError(
                f"the output folder {output.url} and the input {path} ({key}) lie one inside the "
                "other, so a run would read its own results. Choose an output folder elsewhere."
            )
    retried(check_ours, output)
    period = _period((job.data.start, job.data.end), job.data.timezone)
    table = retried(list_input, job.data, period)
    if table.format == "Iceberg" and job.output.retain:
        raise InputError(
            "output.retain cannot tell expired rows from overwritten ones in an Iceberg table, "
            "whose writers may commit an overwrite as a delete and an append. Remove it."
        )
    if ignored := table.ignored:
        log.info(
            f"Ignoring {counted(len(ignored), 'file')} of another kind: {listing(ignored, 3)}."
        )
    if empty := table.empty:
        log.info(f"Ignoring {counted(len(empty), 'file')} of 0 bytes: {listing(empty, 3)}.")
    prepared = retried(prepare, job, table, period, overwrite)
    if job.notify:
        destinations.library()
    if job.drift:  # its faults should not show only after the work
        check_season(job.drift.season, prepared.layout)
        if job.model.on_change != "keep":
            Decisions.of(job.drift, prepared.layout)
    return table, prepared, retried(checked_reference, job, prepared)


def _period(edges: Edges, zone: str) -> times.Period | None:
    """Relative times are resolved once, so that all of a run has one period."""
    now = datetime.now(UTC)
    start, end = (times.resolved(edge, zone, now) for edge in edges)
    return times.period(start, end, zone) if start or end else None


def probe(shared: Broadcast[PreparedJob], file: DataFile) -> None:
    """On a worker: reach the output and the input, and load the model."""
    assert shared.staging is not None
    model = shared.staging.broadcast_name(shared.digest)
    inputs = [] if file.opener or file.outside else [(file.folder, file.name)]
    for folder, name in [(shared.staging.folder, model), *inputs]:
        if not folder.exists(name):
            raise RunError(
                f"the worker on {socket.gethostname()} cannot reach {folder.url}. Put the input "
                "and the output on storage that all workers share, and give them its credentials."
            )
    shared.open()
