"""Run tasks on a Dask cluster: the caller's, one at an address, or one that we start."""

import logging
import os
import queue
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.machinery import ModuleSpec
from ssl import SSLError
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Security, fire_and_forget
from distributed.comm.core import FatalCommClosedError

from daskshap.arrays import packed
from daskshap.config.sections import ClusterSection
from daskshap.engines.engine import Outcomes, Remote, pickled, result_of, runner
from daskshap.engines.malloc import MALLOC
from daskshap.errors import InputError, RunError, first_line
from daskshap.logs import duration, log

_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    # Every core is busy with a worker, so Dask's own timers take their time from the work.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    **{f"distributed.nanny.pre-spawn-environ.{key}": size for key, size in MALLOC.items()},
}
_CONNECT_SECONDS = 30
_MESSAGE_BYTES = 2**21  # of tasks; the scheduler does nothing else while it reads one
_FETCHED = 255  # further results, with the first
_WORKER_DEATHS = 3  # per task, on top of those that Dask itself allows


class DaskEngine(Remote):
    name = "dask"

    def __init__(self, connect: Callable[[ExitStack], Any], timeout: float) -> None:
        self._owned = ExitStack()
        self._timeout = timeout
        try:
            self._client = connect(self._owned)
        except BaseException:
            self._owned.close()
            raise
        log.info(f"Dask dashboard: {self._client.dashboard_link}")

    def execute(self, tasks: list[bytes]) -> Outcomes:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending: dict[Any, int] = {}
        deaths = [0] * len(tasks)

        def submit(numbers: list[int]) -> None:
            key = f"daskshap-{uuid.uuid4().hex}"
            for some in packed(numbers, lambda at: len(tasks[at]), _MESSAGE_BYTES):
                keys = [(key, at) for at in some]
                futures = self._client.map(runner(), [tasks[at] for at in some], key=keys)
                pending.update(zip(futures, some, strict=True))
                for future in futures:
                    future.add_done_callback(finished.put)

        try:
            submit(list(range(len(tasks))))
            while pending:
                # Together, or one round trip for each would hold many workers up.
                futures = [self._next(finished)]
                futures += [self._next(finished) for _ in range(min(finished.qsize(), _FETCHED))]
                for future, outcome in zip(futures, self._outcomes(futures), strict=True):
                    at = pending.pop(future)
                    future.release()
                    if outcome is not None:
                        yield at, outcome
                        continue
                    deaths[at] += 1
                    if deaths[at] >= _WORKER_DEATHS:
                        raise RunError(
                            "one task killed every worker that tried it. Give the workers more "
                            "memory, or lower explainer.memory_mb; finished work is kept."
                        )
                    submit([at])
        finally:
            if pending and self._client.status == "running":
                self._client.cancel(list(pending))

    def check(self, probe: Callable[[], None]) -> None:
        super().check(probe)  # as a task, which also makes an adaptive cluster start a worker
        for outcome in self._client.run(runner(), pickled(probe), on_error="ignore").values():
            result_of(outcome)

    def warm_up(self, probe: Callable[[], None]) -> None:
        """Have each worker load what it needs, without waiting. Real tasks will show any fault."""
        for worker in self._client.nthreads():
            loading = self._client.submit(runner(), pickled(probe), workers=worker, pure=False)
            fire_and_forget(loading)

    def workers(self) -> int:
        return sum(self._client.nthreads().values())

    def close(self) -> None:
        self._owned.close()

    def _outcomes(self, futures: list[Any]) -> list[Any]:
        """None for a task whose workers died."""
        try:
            return list(self._client.gather(futures))
        except KilledWorker:
            return [None] if len(futures) == 1 else [self._outcomes([each])[0] for each in futures]

    def _next(self, finished: queue.SimpleQueue[Any]) -> Any:
        staffed = time.monotonic()
        while True:
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                future = None
            if self._client.status != "running" or (future is not None and future.cancelled()):
                raise RunError("the Dask scheduler went away. Run again; finished work is kept.")
            if future is not None:
                return future
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            # Dask pauses a worker that nears its memory limit, and then it takes no task.
            if any(each["status"] != "paused" for each in workers):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._timeout:
                raise RunError(self._why_unstaffed(paused=bool(workers)))

    def _why_unstaffed(self, paused: bool) -> str:
        if paused:
            return (
                f"Dask has paused every worker for {self._timeout:g} seconds, as it does near "
                "their memory limit. Give them more memory; finished work is kept."
            )
        return (
            f"no worker arrived in {self._timeout:g} seconds. Start some, check their logs, or "
            "raise cluster.timeout."
        )


def at_address(settings: ClusterSection, owned: ExitStack) -> Any:
    tls = settings.tls
    security = tls and Security(
        require_encryption=True,
        tls_ca_file=tls.ca_file,
        tls_client_cert=tls.cert,
        tls_client_key=tls.key,
    )
    try:
        client = _once_it_listens(settings, security)
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise InputError(f"cluster.address or cluster.tls is wrong: {first_line(error)}.") from None
    except (OSError, RuntimeError) as error:
        raise RunError(
            f"cannot reach the Dask scheduler at {settings.address}: {first_line(error)}."
        ) from None
    return owned.enter_context(closing(client))  # its own context would make it the default


def _once_it_listens(settings: ClusterSection, security: Any) -> Any:
    """In short turns, since a client keeps its first patience for all of its later calls."""
    deadline = time.monotonic() + settings.timeout
    patience = min(settings.timeout, _CONNECT_SECONDS)
    while True:
        try:
            return Client(
                settings.address, security=security, set_as_default=False, timeout=patience
            )
        except OSError as error:
            left = deadline - time.monotonic()
            if left <= 0 or isinstance(error, FatalCommClosedError | FileNotFoundError | SSLError):
                raise
        log.info(f"Waiting up to {duration(left)} more for the scheduler at {settings.address}.")


def on_cluster(cluster: Any, owned: ExitStack) -> Any:
    running = owned.enter_context(cluster)
    return owned.enter_context(closing(Client(running, set_as_default=False)))


def local(workers: int, owned: ExitStack) -> Any:
    owned.enter_context(_script_not_rerun())
    owned.enter_context(dask.config.set(_LOCAL_SETTINGS))
    owned.callback(_restore_environment, dict(os.environ))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )
    return on_cluster(cluster, owned)


def _restore_environment(before: dict[str, str]) -> None:
    """Dask sets its workers' variables, such as one thread for each library, in our own."""
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


@contextmanager
def _script_not_rerun() -> Iterator[None]:
    """A new process imports the user's script again, unless it claims to be `__main__`."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
