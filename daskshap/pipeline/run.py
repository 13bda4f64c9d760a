"""Run a job in five steps: open, plan, explain, merge, commit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from daskshap.config.job import Job
from daskshap.logs import Laps
from daskshap.pipeline.committing import commit_run
from daskshap.pipeline.explaining import explain_new_pieces
from daskshap.pipeline.heartbeat import heartbeat
from daskshap.pipeline.merging import merge_pieces
from daskshap.pipeline.notifying import notify
from daskshap.pipeline.opening import open_run
from daskshap.pipeline.planning import plan_run
from daskshap.pipeline.reference_rows import with_reference
from daskshap.results.stored import Results
from daskshap.retries import retried
from daskshap.config.sections import Edges, edges_of
from daskshap.store import unreported
from daskshap.store.names import output_folder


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
        only: A period, as `(start, end)` or `"START..END"`. Results outside it stay as they are.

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
    laps = laps or Laps()
    laps.end("start")
    with (
        heartbeat(output_folder(job.output.path)) as status,
        open_run(job, client, overwrite, only, laps) as opened,
    ):
        status.step = "planning"
        plan = plan_run(opened)
        laps.end("plan")
        status.step = "explaining"
        plan = explain_new_pieces(opened, plan, status)
        laps.end("explain")
        status.step = "merging"
        versions = with_reference(opened, plan.ledger, merge_pieces(opened, plan))
        laps.end("merge")
        status.step = "committing"
        results = commit_run(opened, plan, versions)
        if job.notify:
            notify(job.notify, opened.prepared.staging.folder, results._plot_data())
        yield results
        retried(opened.confirm_claim)
        retried(unreported.clear, opened.prepared.staging.folder)
