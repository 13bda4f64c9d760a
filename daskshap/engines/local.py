"""A Dask cluster on this machine, started only for work that repays starting it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from functools import partial

from daskshap.engines.engine import Engine, Item, Result
from daskshap.explainers.explainer import cores
from daskshap.job import ClusterSection

_WORTH_A_CLUSTER = 4  # seconds of work


class LocalEngine(Engine):
    name = "dask"

    def __init__(self, settings: ClusterSection) -> None:
        self._settings = settings
        self._cluster: Engine | None = None

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float = 0
    ) -> Generator[tuple[int, Result], None, None]:
        if len(items) <= 1:
            return super().map(function, items)
        self.expect(seconds)
        return (self._cluster or Engine()).map(function, items)

    def expect(self, seconds: float) -> None:
        if self._cluster is None and seconds > _WORTH_A_CLUSTER:
            from daskshap.engines.dask import DaskEngine, local

            self._cluster = DaskEngine(partial(local, self.workers()), self._settings.timeout)

    def workers(self) -> int:
        return self._settings.workers or cores()

    def close(self) -> None:
        if self._cluster:
            self._cluster.close()
