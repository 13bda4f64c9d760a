"""Slurm, PBS, SGE and LSF. The driver is one batch job, and dask-jobqueue submits its workers."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated, Any

from pydantic import model_validator

from daskshap.config.job import Job
from daskshap.config.options import shaped
from daskshap.errors import InputError
from daskshap.submit.certificates import security_in_files
from daskshap.submit.queued import Queued, worker_job
from daskshap.submit.resources import Resources, Workers
from daskshap.submit.schedulers import SCHEDULERS
from daskshap.submit.submission import Request, Submission, Target, on_cluster, require

# These go into a header unquoted. In a name, `*` matches several.
Word = Annotated[str, shaped(r"[\w.,:@/+=-]+", "Use only letters, digits and any of `_.,:@/+=-`")]
Name = Annotated[str, shaped(r"[\w.*-]+", "Use only letters, digits and any of `_.*-`")]

_LOOPBACK = "127.0.0.1"
_ANY_LOCAL_PORT = f"{_LOOPBACK}:0"


class Batch(Target):
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    host: Word = _LOOPBACK
    setup: list[str] = []  # shell lines
    parallel_environment: Name = "smp"
    memory_resource: Name = "mem_free"  # not h_vmem, which also counts memory that is never used
    driver: Resources = Resources()
    workers: Workers

    @model_validator(mode="after")
    def _keys_of_grid_engine(self) -> Batch:
        for key in ("parallel_environment", "memory_resource"):
            if key in self.model_fields_set and self.kind != "sge":
                raise ValueError(f"{key} is only for kind = 'sge'. Remove it.")
        return self

    def submission(self, request: Request) -> Submission:
        scheduler, log = SCHEDULERS[self.kind], self.log(request)
        # Through dask-jobqueue, so that the driver's header is spelt as its workers' is.
        job = self._cluster_class().job_cls(
            name=request.name, job_name=request.name, **self._settings(self.driver)
        )
        lines = [
            "#!/usr/bin/env bash",
            *filter(None, job.job_header.splitlines()),
            # Named from the folder of submission, so that no path needs a header's quoting.
            scheduler.logging.format(log.name),
            f"cd {shlex.quote(str(log.parent))} || exit 1",
            *self.setup,
            f"exec {shlex.join([sys.executable, '-m', 'daskshap', *request.arguments])}",
        ]
        command = [scheduler.command, *scheduler.waiting * request.wait]
        script = "\n".join(lines) + "\n"
        return Queued(command, log, request.wait, stdin=script, scheduler=scheduler)

    def joined(self, job: Job) -> tuple[Job, Any]:
        return on_cluster(job), self._started

    @contextmanager
    def _started(self) -> Iterator[Any]:
        scheduler, cluster_class = SCHEDULERS[self.kind], self._cluster_class()
        require(scheduler.command)
        network = {"interface": self.interface} if self.interface else {"host": self.host}
        with (
            nullcontext() if self._on_loopback else security_in_files() as security,
            cluster_class(
                **self._settings(self.workers),
                job_cls=worker_job(cluster_class.job_cls, scheduler),
                job_name="daskshap-worker",
                log_directory="." if self.kind == "lsf" else None,  # or LSF mails each log
                job_script_prologue=self.setup,
                python=shlex.quote(sys.executable),
                interface=self.interface,
                security=security,
                worker_extra_args=self._worker_arguments(),
                scheduler_options=network | {"dashboard_address": _ANY_LOCAL_PORT},
            ) as cluster,
        ):
            self._scale(cluster)
            yield cluster

    def _scale(self, cluster: Any) -> None:
        workers = self.workers
        if not workers.jobs:
            cluster.adapt(
                minimum_jobs=workers.minimum_jobs, maximum_jobs=workers.maximum_jobs, wait_count=30
            )
            return
        cluster.scale(jobs=workers.jobs)
        cluster.sync(cluster._correct_state)  # so that a refusal shows now
        refusals = [each.refusal for each in cluster.workers.values()]
        if all(refusals):  # a limit on jobs may refuse only some, and the rest can do the work
            raise refusals[0]

    @property
    def _on_loopback(self) -> bool:
        return self.host == _LOOPBACK and not self.interface

    def _worker_arguments(self) -> list[str]:
        arguments = ["--no-dashboard", "--dashboard-address", _ANY_LOCAL_PORT]
        return [*arguments, "--host", _LOOPBACK] if self._on_loopback else arguments

    def _cluster_class(self) -> Any:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError(
                f"kind = {self.kind!r} needs dask-jobqueue. Install the extra `slurm`."
            ) from None
        return getattr(dask_jobqueue, SCHEDULERS[self.kind].cluster)

    def _settings(self, resources: Resources) -> dict[str, Any]:
        return {
            "queue": self.queue,
            "account" if self.kind in ("slurm", "pbs") else "project": self.account,
            "cores": resources.cores,
            "processes": resources.cores,
            "memory": resources.memory,
            "walltime": resources.walltime_for(self.kind),
            "job_extra_directives": [*self._omitted(resources), *resources.directives],
        }

    def _omitted(self, resources: Resources) -> list[str]:
        """The directives that dask-jobqueue leaves out, unless the user gives their like."""
        found, per_slot = [], resources.mebibytes_per_core()
        if self.kind == "sge":
            if not resources.directs(r"(^|\s)-S\s"):
                found.append("-S /bin/bash")  # a queue may ignore `#!`, and run csh
            if resources.cores > 1 and not resources.directs(r"(^|\s)-pe\s"):
                found.append(f"-pe {self.parallel_environment} {resources.cores}")
            if not resources.directs(rf"\b{re.escape(self.memory_resource)}="):
                found.append(f"-l {self.memory_resource}={per_slot}M")
        if self.kind == "lsf" and not resources.directs(r"rusage\[[^]]*\bmem="):
            # -M only limits. Many sites reserve per slot, where the whole might fit no node.
            found.append(f'-R "rusage[mem={per_slot}MB]"')
        return found
