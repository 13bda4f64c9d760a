"""Run a job in five steps: check, plan, explain, merge, commit."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from daskshap.config.job import Job, monitoring_of, reference_of
from daskshap.config.sections import Edges, edges_of
from daskshap.engines.choice import open_engine, planned_workers
from daskshap.engines.engine import Engine
from daskshap.exports.exporting import export
from daskshap.logs import Laps, log
from daskshap.notify.notifying import notify
from daskshap.results.stored import Results
from daskshap.runs.checks import checked
from daskshap.runs.committing import commit_run
from daskshap.runs.explaining import task_for
from daskshap.runs.history import History, read_history
from daskshap.runs.manifest import run_record
from daskshap.runs.merging import merge_parts
from daskshap.runs.planning import Plan, make_plan
from daskshap.runs.progress import reporting
from daskshap.runs.reference_rows import with_reference
from daskshap.runs.refusals import check_plan, discarded_rows
from daskshap.runs.rules import Rules
from daskshap.runs.stocktaking import Holdings, take_stock
from daskshap.runs.survey import Survey, survey
from daskshap.runs.working import Work, explain, revised_ledger, values_format
from daskshap.scan.estimate import estimate, listed
from daskshap.scan.workers import Workers
from daskshap.store.heartbeat import Heartbeat
from daskshap.store.lock import claimed
from daskshap.store.names import output_folder
from daskshap.store.overlay import overlaid
from daskshap.store.stock import stock_of
from daskshap.tables.files import Table


def run(
    job: Job | str | os.PathLike[str],
    client: Any = None,
    *,
    overwrite: bool = False,
    only: str | tuple[Any, Any] | None = None,
) -> Results:
    """Explain the rows that are new since the last run, and bring the output folder up to date.

    Args:
        job: A `Job`, or the path of a job file.
        client: A Dask `Client` or a `SparkSession` to use in place of the job's `[cluster]`.
        overwrite: Whether to explain everything again, as a changed model or option requires.
        only: A period, as `(start, end)` or `"START..END"`, which becomes what the table has now.
            Results outside it stay as they are.

    Returns:
        The folder's `Results`.

    Example:
        >>> again = daskshap.run(job).manifest["last_run"]
        >>> again["rows_explained"], again["rows_reused"]
        (0, 1000)
    """
    job = job.anchored(Path.cwd()) if isinstance(job, Job) else Job.load(job)
    with running(job, client, overwrite, None if only is None else edges_of(only)) as results:
        return results


@contextmanager
def running(
    job: Job, client: Any, overwrite: bool, only: Edges | None, laps: Laps | None = None
) -> Iterator[Results]:
    """The run holds the folder until the caller has reported its results."""
    folder, laps = output_folder(job.output.path), laps or Laps()
    laps.end("start")
    with Heartbeat() as heartbeat, reporting(folder, heartbeat) as status:
        table, setup, model, rules, reference = checked(job, folder, overwrite, only)
        laps.end("prepare")
        with claimed(folder, heartbeat) as confirm_claim:
            setup, history = read_history(job, setup, model, rules)
            with closing(open_engine(job.cluster, client)) as engine:
                workers = Workers.of(engine, setup)
                workers.check(table)

                status.step = "planning"
                holdings = take_stock(workers, table, history.ledger)
                files = survey(workers, table, holdings.ledger, rules)
                plan = _plan(job, workers, table, history, holdings, files, rules)
                laps.end("plan")

                status.step = "explaining"
                work, said = Work(), _announce(plan, [])
                while faults := explain(workers, plan, work, status):
                    files = files.without(faults)
                    holdings = replace(holdings, stock=stock_of(folder))
                    plan = _plan(job, workers, table, history, holdings, files, rules)
                    said = _announce(plan, said)
                ledger = revised_ledger(workers, history.before, plan, work)
                laps.end("explain")

                status.step = "merging"
                versions = merge_parts(workers, history, ledger)
                if monitoring_of(job):
                    versions = with_reference(
                        workers, table, ledger, versions, reference_of(job), reference
                    )
                laps.end("merge")
                record = run_record(
                    job, workers, table, history, plan, work, ledger, versions, rules
                )

            status.step = "committing"
            results = commit_run(setup, history, ledger, versions, record, laps, confirm_claim)
            if job.notify:
                notify(job.notify, folder, results._plot_data())
            export(job.export, folder, results._plot_data())
            yield results


def dry_run(job: Job, overwrite: bool, only: Edges | None) -> str:
    """Says what a run would do. It changes nothing, and uses no cluster."""
    with overlaid(output_folder(job.output.path)) as folder:
        table, setup, model, rules, _ = checked(job, folder, overwrite, only)
        setup, history = read_history(job, setup, model, rules)
        workers = Workers.of(Engine(), setup)
        holdings = take_stock(workers, table, history.ledger)
        files = survey(workers, table, holdings.ledger, rules)
        plan = _plan(job, workers, table, history, holdings, files, rules)
        lines = listed(plan.shards) + [f"Would skip {reason}" for reason in plan.skipped.values()]
        lines += [plan.outline(), *plan.notices, *plan.warnings]
        if plan.shards:
            task = task_for(setup, values_format(plan.ledger))
            lines.insert(0, estimate(setup, [task], plan.shards, planned_workers(job.cluster)))
    return "\n".join(lines)


def _plan(
    job: Job,
    workers: Workers,
    table: Table,
    history: History,
    holdings: Holdings,
    files: Survey,
    rules: Rules,
) -> Plan:
    plan = make_plan(workers, table, holdings, files, rules)
    check_plan(job, workers.setup, table, plan, rules)
    rows, warning = discarded_rows(workers.setup, history, holdings, plan, rules)
    return (
        replace(plan, rows_discarded=rows, warnings=[*plan.warnings, warning]) if warning else plan
    )


def _announce(plan: Plan, said: list[str]) -> list[str]:
    for notice in [] if said else [plan.outline(), *plan.notices]:
        log.info(notice)
    for warning in plan.warnings:
        if warning not in said:
            log.warning(warning)
    return [*said, plan.outline(), *plan.warnings]
