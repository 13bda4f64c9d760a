"""A Dask cluster on this machine, started only for work that repays starting it."""

import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing import resource_tracker

from daskshap.config.sections import ClusterSection
from daskshap.engines.engine import Engine, Item, Result
from daskshap.explainers.threads import cores

_WORTH_A_CLUSTER = 4  # seconds of work


class LocalEngine(Engine):
    name = "dask"

    def __init__(self, settings: ClusterSection) -> None:
        self._settings = settings
        self._cluster: Future[Engine] | None = None
        self._probe: Callable[[], None] = lambda: None

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float = 0
    ) -> Generator[tuple[int, Result], None, None]:
        self.expect(seconds if len(items) > 1 else 0)
        cluster = self._cluster if len(items) > 1 else None
        if cluster and (cluster.done() or seconds > _WORTH_A_CLUSTER):
            return cluster.result().map(function, items)
        return super().map(function, items)

    def expect(self, seconds: float) -> None:
        """Workers take seconds to start, so they do that while the driver plans."""
        if self._cluster is None and seconds > _WORTH_A_CLUSTER:
            starter = ThreadPoolExecutor(1)
            self._cluster = starter.submit(self._start)
            starter.shutdown(wait=False)

    def check(self, probe: Callable[[], None]) -> None:
        self._probe = probe

    def workers(self) -> int:
        return self._settings.workers or cores()

    def close(self) -> None:
        if self._cluster and not self._cluster.exception():
            self._cluster.result().close()

    def _start(self) -> Engine:
        from daskshap.engines.dask import DaskEngine, local

        if hasattr(signal, "pthread_sigmask"):
            # Workers inherit this thread's mask, and so leave Ctrl-C to the driver.
            resource_tracker.ensure_running()  # starting it later would lift the mask
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        engine = DaskEngine(partial(local, self.workers()), self._settings.timeout)
        engine.warm_up(self._probe)
        return engine
