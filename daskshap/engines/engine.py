"""What every engine does, and the one that runs in this process."""

import os
import pickle
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any, TypeVar

import cloudpickle

import daskshap
from daskshap.engines.one_thread import one_thread
from daskshap.errors import DaskshapError, RunError, StorageError
from daskshap.logs import counted, log
from daskshap.retries import retried

Item = TypeVar("Item")
Result = TypeVar("Result")
Outcomes = Generator[tuple[int, Any], None, None]

_FEW = 8


class Engine:
    name = "serial"

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float = 0
    ) -> Generator[tuple[int, Result], None, None]:
        """Each item's number and result, as they finish. `seconds` is a guess at the whole work."""
        for at, item in enumerate(items):
            yield at, retried(function)(item)

    def gather(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float = 0
    ) -> list[Result]:
        results = dict(self.map(function, items, seconds))
        return [results[at] for at in range(len(items))]

    def expect(self, seconds: float) -> None:
        """Get ready for about this much work."""

    def check(self, probe: Callable[[], None]) -> None:
        """Run a function that raises if a worker is not fit for the job."""

    def workers(self) -> int:
        return 1

    def close(self) -> None:
        pass


class Remote(Engine):
    """Tasks travel as opaque bytes, so a scheduler needs none of our imports."""

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float = 0
    ) -> Generator[tuple[int, Result], None, None]:
        """A worker that is cut off for a while fails its tasks, so those get a second turn."""
        tasks = [pickled(partial(function, item)) for item in items]
        again: list[int] = []
        with closing(self.execute(tasks)) as outcomes:
            for at, outcome in outcomes:
                try:
                    result = result_of(outcome)
                except StorageError:
                    again.append(at)
                    if len(again) > max(_FEW, 2 * self.workers()):  # then storage itself is down
                        raise
                else:
                    yield at, result
        if again:
            log.warning(f"Trying {counted(len(again), 'task')} again after a fault of storage.")
            with closing(self.execute([tasks[at] for at in again])) as outcomes:
                for turn, outcome in outcomes:
                    yield again[turn], result_of(outcome)

    def check(self, probe: Callable[[], None]) -> None:
        list(self.map(lambda _: probe(), [None]))

    def execute(self, tasks: list[bytes]) -> Outcomes:
        raise NotImplementedError


def pickled(task: Callable[[], Any]) -> bytes:
    return bytes(cloudpickle.dumps(partial(_outcome, task, os.getpid())))


def result_of(outcome: bytes | str) -> Any:
    result = RunError(outcome) if isinstance(outcome, str) else pickle.loads(outcome)
    if isinstance(result, DaskshapError):
        raise result
    return result


def _outcome(task: Callable[[], Any], driver: int) -> bytes:
    """Our own errors return as results, so that no engine retries them or wraps them in its own."""
    try:
        with nullcontext() if os.getpid() == driver else one_thread():
            return pickle.dumps(retried(task)())
    except DaskshapError as error:
        return pickle.dumps(type(error)(str(error)))


def runner() -> Callable[[bytes], bytes | str]:
    """What a worker calls. Being a local function it travels by value, and needs no daskshap."""
    expected = daskshap.__version__

    def run_task(task: bytes) -> bytes | str:
        import pickle
        import socket

        worker = f"the worker on {socket.gethostname()}"
        fix = "Install the driver's packages there."
        try:
            from daskshap import __version__ as found

            if found != expected:
                return f"{worker} has daskshap {found}, but the driver has {expected}. {fix}"
            return bytes(pickle.loads(task)())
        except ImportError as error:
            return f"{worker} cannot import {error.name or error}. {fix}"

    return run_task
