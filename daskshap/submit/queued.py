"""Put the driver and its workers in a scheduler's queue, and learn their ids."""

import asyncio
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from daskshap.errors import RunError
from daskshap.logs import log
from daskshap.submit.schedulers import Scheduler
from daskshap.submit.submission import Echo, Submission, exit_code


@dataclass(frozen=True)
class Queued(Submission):
    """The driver's job."""

    scheduler: Scheduler = field(kw_only=True)

    def send(self, echo: Echo) -> int:
        self._prepare()
        process = subprocess.Popen(
            self.command,
            cwd=self.log.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",  # a banner may be in any encoding
            start_new_session=True,
        )
        try:
            return self._follow(process, echo)
        except KeyboardInterrupt:
            raise RunError(f"stopped waiting. The job goes on; its log is {self.log}.") from None

    def _follow(self, process: subprocess.Popen[str], echo: Echo) -> int:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process.stdin:  # it may refuse before it reads
            process.stdin.write(self.stdin or "")
        number, output = None, ""
        with process.stdout:
            for line in process.stdout:  # to the end, or a full pipe would block the command
                if not number and (number := self.scheduler.announced_id(line)):
                    echo(f"Job id: {number}\nLog: {self.log}")
                else:
                    sys.stderr.write(line)
                    output += line
        status = process.wait()
        if not number:
            number = self.scheduler.job_id(output)
            # After a wait, the status may be the job's own.
            if status and not (self.wait and number):
                raise RunError(
                    f"{self.command[0]} refused the job (status {status}); see above."
                    + self.scheduler.advice
                )
            echo(f"Job id: {number or 'unknown; see above'}\nLog: {self.log}")
        return exit_code(status)


def worker_job(base: Any, scheduler: Scheduler) -> Any:
    """dask-jobqueue's job. It takes the first digits for the id, and would cancel by those."""
    from distributed import Status

    class WorkerJob(base):
        refusal: RunError | None = None

        async def start(self) -> None:
            try:
                await super().start()
            except RunError as error:  # kept, since Dask would lose it in a callback
                log.warning(str(error))
                self.refusal, self.status = error, Status.running

        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # which Dask asserts of any job that is still in memory

        async def _submit_job(self, script: str) -> str:
            return await asyncio.to_thread(_submit_worker, scheduler, Path(script))

        def _job_id_from_submit_output(self, output: str) -> str:
            if number := scheduler.job_id(output):
                return number
            raise RunError(
                f"{scheduler.command} gave no clear id for a worker's job, so cancel it yourself."
                f" It said: {' '.join(output.split())}"
            )

    return WorkerJob


def _submit_worker(scheduler: Scheduler, script: Path) -> str:
    piped = scheduler.command == "bsub"  # it reads a header only from its input
    done = subprocess.run(
        [scheduler.command] if piped else [scheduler.command, script],
        input=script.read_text() if piped else "",
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        reason = " ".join((done.stderr or done.stdout).split()).rstrip(".")
        raise RunError(f"{scheduler.command} refused the workers: {reason}.{scheduler.advice}")
    return done.stdout
