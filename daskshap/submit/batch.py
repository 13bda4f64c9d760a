"""Slurm, PBS, SGE and LSF. The driver is one batch job, and dask-jobqueue submits its workers."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, model_validator

from daskshap.errors import InputError, RunError
from daskshap.job import Job
from daskshap.options import Section
from daskshap.submit.submission import Echo, Request, Submission, Target, exit_code, on_cluster

# dask-jobqueue's cluster, the command that submits, and its flags that wait.
SCHEDULERS = {
    "slurm": ("SLURMCluster", ["sbatch", "--parsable"], ["--wait"]),
    "pbs": ("PBSCluster", ["qsub"], ["-W", "block=true"]),
    "sge": ("SGECluster", ["qsub", "-terse"], ["-sync", "y"]),
    "lsf": ("LSFCluster", ["bsub"], ["-K"]),
}
Word = Annotated[str, Field(pattern=r"^[\w.,:@/+=-]+$")]  # it goes into a header unquoted


class Resources(Section):
    cores: int = Field(1, gt=0)
    memory: str = Field("4GB", pattern=r"^\d+(\.\d+)? ?[KMGT]i?B$")
    walltime: str = Field("04:00:00", pattern=r"^[\d:-]+$")
    directives: list[Annotated[str, Field(pattern=r"^[^\r\n]+$")]] = []


class Workers(Resources):
    jobs: int | None = Field(None, gt=0)
    minimum_jobs: int = Field(0, ge=0)
    maximum_jobs: int | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _fixed_or_adaptive(self) -> Workers:
        if (self.jobs is None) == (self.maximum_jobs is None):
            raise ValueError("give either jobs, or maximum_jobs to adapt to the work.")
        return self


@dataclass(frozen=True)
class Queued(Submission):
    def send(self, echo: Echo) -> int:
        self._prepare()
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            self.command,
            cwd=self.log.parent,
            stdin=pipe,
            stdout=pipe,
            text=True,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        with process.stdin:
            process.stdin.write(self.stdin or "")
        number = re.search(r"\d[\w.-]*", process.stdout.readline())
        if not number:
            raise RunError(
                f"{self.command[0]} refused the job (status {process.wait()}); see above."
            )
        echo(f"Job id: {number[0]}\nLog: {self.log}")
        return exit_code(self._waited(process))


class Batch(Target):
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    host: Word = "127.0.0.1"
    setup: list[str] = []  # shell lines
    driver: Resources = Resources()
    workers: Workers

    def submission(self, request: Request) -> Submission:
        _, command, waiting = SCHEDULERS[self.kind]
        log, settings = self.log(request), self._settings(self.driver)
        # Through dask-jobqueue, so that the driver's header is spelt as its workers' is.
        job = self._cluster_class().job_cls(job_name=request.name, **settings)
        # The log is named from the folder of submission, so that no path needs a header's quoting.
        logging = {
            "slurm": "#SBATCH -o {}",
            "pbs": "#PBS -j oe\n#PBS -o {}",
            "sge": "#$ -o {}",
            "lsf": "#BSUB -o {}",
        }
        lines = [
            "#!/usr/bin/env bash",
            *filter(None, job.job_header.splitlines()),
            logging[self.kind].format(log.name),
            f"cd {shlex.quote(str(log.parent))} || exit 1",
            *self.setup,
            f"exec {shlex.join([sys.executable, '-m', 'daskshap', *request.arguments])}",
        ]
        return Queued(
            [*command, *waiting * request.wait], log, request.wait, stdin="\n".join(lines) + "\n"
        )

    def joined(self, job: Job) -> tuple[Job, Any]:
        def start() -> Any:
            workers = self.workers
            network = {"interface": self.interface} if self.interface else {"host": self.host}
            cluster = self._cluster_class()(
                **self._settings(workers),
                job_name="daskshap-worker",
                job_script_prologue=self.setup,
                python=shlex.quote(sys.executable),
                interface=self.interface,
                worker_extra_args=[
                    "--no-dashboard",
                    *["--host", self.host] * (self.host == "127.0.0.1" and not self.interface),
                ],
                scheduler_options=network | {"dashboard_address": "127.0.0.1:0"},
            )
            try:
                if workers.jobs:
                    cluster.scale(jobs=workers.jobs)
                    cluster.sync(cluster._correct_state)  # so that a refusal shows now
                else:
                    cluster.adapt(
                        minimum_jobs=workers.minimum_jobs,
                        maximum_jobs=workers.maximum_jobs,
                        wait_count=30,
                    )
            except RuntimeError as error:
                cluster.close()
                reason = " ".join(str(error).rpartition("stderr:")[2].split())
                raise RunError(f"{self.kind} refused the workers: {reason}") from None
            return cluster

        return on_cluster(job), start

    def _cluster_class(self) -> Any:
        try:
            import dask_jobqueue
        except ImportError:
            raise InputError(
                f"kind = {self.kind!r} needs dask-jobqueue. Install the extra `slurm`."
            ) from None
        return getattr(dask_jobqueue, SCHEDULERS[self.kind][0])

    def _settings(self, resources: Resources) -> dict[str, Any]:
        lsf = {"use_stdin": True} if self.kind == "lsf" else {}
        return {
            "queue": self.queue,
            "account" if self.kind in ("slurm", "pbs") else "project": self.account,
            "cores": resources.cores,
            "processes": resources.cores,
            "memory": resources.memory,
            "walltime": re.sub(r"^(\d+:\d+):\d+$", r"\1", resources.walltime)
            if lsf
            else resources.walltime,
            "job_extra_directives": resources.directives,
        } | lsf
