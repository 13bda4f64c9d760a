"""Checks that come before any heavy work."""

from __future__ import annotations

import socket

import numpy as np

from daskshap.engines.engine import retried
from daskshap.engines.parcel import Parcel
from daskshap.errors import InputError, RunError, listing
from daskshap.explainers.explainer import cores
from daskshap.job import ClusterSection, Job
from daskshap.logs import counted, say
from daskshap.monitoring.references import check_comparable, in_period
from daskshap.pipeline.lock import check_ours
from daskshap.pipeline.plan import Plan
from daskshap.pipeline.work import Work
from daskshap.reducers.summary import Summary
from daskshap.reducers.times import NO_TIME
from daskshap.results.findings import comparable
from daskshap.results.stored import open_results
from daskshap.tables.listing import DataFile, Table, list_table, reaches
from daskshap.tables.storage import Folder


def prepare(job: Job) -> tuple[Table, Work, Summary | None]:
    """The input files, the loaded job, and the drift reference if that is another folder."""
    output = Folder(job.output.path.rstrip("/"))
    for key, path in (
        ("data.path", job.data.path),
        ("explainer.background", job.explainer.background),
    ):
        if path and retried(reaches, path, output):
            raise InputError(
                f"the output folder {output.url} and the input {path} ({key}) lie one inside the "
                "other, so a run would read its own results. Choose an output folder elsewhere."
            )
    retried(check_ours, output)
    table = retried(list_table, job.data.path)
    if table.version is not None and job.output.retain:
        raise InputError(
            "output.retain cannot tell expired rows from rewritten ones in a Delta table, and "
            "would count some twice. Remove it."
        )
    if table.ignored:
        say(
            f"Ignoring {counted(len(table.ignored), 'file')} of another kind: "
            f"{listing(table.ignored, 3)}."
        )
    work, other = retried(Work.of, job), None
    work.attributor.check_kept([*job.data.copied, *table.files[0].partition])
    if job.drift and job.drift.reference.path:
        other = comparable(retried(open_results, job.drift.reference.path), work.attributor.facts())
        check_comparable(work.layout, other.layout)
    return table, work, other


def probe(parcel: Parcel[Work], file: DataFile) -> None:
    """On a worker: reach the output and the input, and load the model."""
    for folder, name in ((parcel.folder, parcel.name), (file.folder, file.name)):
        if folder and not folder.exists(name):
            raise RunError(
                f"the worker on {socket.gethostname()} cannot reach {folder.url}. Put the input "
                "and the output on storage that all workers share, and give them its credentials."
            )
    parcel.open()


def check_reference(job: Job, plan: Plan) -> None:
    if job.drift and (job.drift.reference.start or job.drift.reference.end):
        starts = np.array(sorted(set(plan.windows()) - {NO_TIME}), np.int64)
        in_period(starts, job.drift.reference, plan.work.layout)


def likely_workers(settings: ClusterSection) -> int:
    return 1 if settings.engine == "serial" else settings.workers or cores()
