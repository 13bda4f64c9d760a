"""What is to be submitted, and the one way in which it is shown or sent."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from daskshap.config.job import Job
from daskshap.config.options import Section
from daskshap.config.sections import Location
from daskshap.errors import InputError, RunError

Echo = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    job: Job
    file: Path  # the job's
    when: str
    arguments: list[str]  # of the `daskshap` command that the driver runs
    flags: list[str]
    wait: bool

    @classmethod
    def of(
        cls, job: str, cluster: str, settings: Sequence[str], flags: list[str], wait: bool
    ) -> Request:
        loaded, path = Job.load(job, settings), Path(job).absolute()
        arguments = ["run", str(path), "--cluster", os.path.abspath(cluster), *flags]
        arguments += [f"--set={setting}" for setting in settings]
        return cls(loaded, path, f"{datetime.now():%Y%m%d-%H%M%S}", arguments, flags, wait)

    @property
    def stem(self) -> str:
        """How the job's names start. It is safe in any file name or header."""
        own = re.sub(r"[^a-z0-9]+", "-", self.file.stem.lower())[:20].strip("-")
        return f"daskshap-{own or 'job'}"

    @property
    def name(self) -> str:
        """Of this submission."""
        return f"{self.stem}-{self.when}-{os.getpid()}"


class Sendable(Protocol):
    def shown(self) -> str: ...

    def send(self, echo: Echo) -> int: ...


@dataclass(frozen=True)
class Submission:
    """A command that is itself the driver. It goes on in the background unless we wait."""

    command: list[str]
    log: Path
    wait: bool
    files: dict[Path, str] = field(default_factory=dict)
    stdin: str | None = None
    needs: str | None = None  # the program, if the command does not start with it

    def shown(self) -> str:
        parts = [f"# {path}\n{content}" for path, content in self.files.items()]
        return "\n".join(
            [*parts, f"# in {self.log.parent}", shlex.join(self.command), self.stdin or ""]
        ).rstrip()

    def send(self, echo: Echo) -> int:
        self._prepare()
        with self.log.open("wb") as log:
            driver = subprocess.Popen(
                self.command,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that logging out does not end it
            )
        echo(f"Job id: {driver.pid} (the driver's process on this machine)\nLog: {self.log}")
        return exit_code(self._waited(driver)) if self.wait else 0

    def _prepare(self) -> None:
        require(self.needs or self.command[0])
        self.log.parent.mkdir(parents=True, exist_ok=True)
        for path, content in self.files.items():
            path.write_text(content, encoding="utf-8")

    def _waited(self, process: subprocess.Popen[Any]) -> int:
        try:
            return process.wait()
        except KeyboardInterrupt:
            raise RunError(f"stopped waiting. The job goes on; its log is {self.log}.") from None


class Target(Section):
    """One kind of cluster file."""

    kind: str
    logs: Location | None = None

    def submission(self, request: Request) -> Sendable:
        return Submission(
            [sys.executable, "-m", "daskshap", *request.arguments], self.log(request), request.wait
        )

    def joined(self, job: Job) -> tuple[Job, Any]:
        """In the driver: the job with this cluster's settings, and the `client` to run it with."""
        raise NotImplementedError

    def log(self, request: Request) -> Path:
        return Path(self.logs or request.file.parent / "logs", f"{request.name}.log")


def on_cluster(job: Job, **settings: Any) -> Job:
    cluster = {"timeout": job.cluster.timeout} | {
        key: each for key, each in settings.items() if each
    }
    return Job(**job.model_dump(exclude_unset=True) | {"cluster": cluster})


def require(program: str) -> None:
    if not shutil.which(program):
        raise InputError(f"{program} is not on the PATH. Submit from a machine that has it.")


def exit_code(status: int) -> int:
    """A job that a signal or its scheduler ended has failed."""
    return status if status in (0, 1, 2, 3) else 1
