"""An engine whose workers all have one setup."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from daskshap.arrays import packed
from daskshap.engines.broadcast import Broadcast
from daskshap.engines.engine import Engine, Remote
from daskshap.errors import RunError
from daskshap.explainers.checks import is_checked
from daskshap.kernels import shipping
from daskshap.scan.method import first_rows
from daskshap.scan.setup import TASK_SECONDS, Setup
from daskshap.tables.files import DataFile, Table

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    engine: Engine
    setup: Setup
    shared: Broadcast[Setup]
    compilations: int  # of the driver, when it made the broadcast

    @classmethod
    def of(cls, engine: Engine, setup: Setup) -> Workers:
        shared = Broadcast.of(setup, setup.folder, setup.code, isinstance(engine, Remote))
        return cls(engine, setup, shared, shipping.compilations())

    def with_new_kernels(self) -> Workers:
        """Those that the driver has compiled meanwhile, as it does for an estimate."""
        has_more = isinstance(self.engine, Remote) and shipping.compilations() > self.compilations
        return Workers.of(self.engine, self.setup) if has_more else self

    def check(self, table: Table) -> None:
        """That they reach the folder and the input, and can load the model."""
        self.engine.check(partial(_probe, self.shared, table.files[0]))
        setup, method = self.setup, self.setup.task.method
        # Only now can Spark be asked, since the engine may have brought the session.
        if method.game.model.library == "pyspark" and is_checked(method):
            rows = first_rows(table, setup.needs, setup.data)
            if rows:
                setup.task.try_on(rows)

    def map(
        self, work: Callable[[Setup, Item], Result], items: Sequence[Item], seconds: float
    ) -> closing[Any]:
        """Each item's number and result, as they finish. `seconds` is a guess at the whole work."""
        return closing(self.engine.map(partial(_call, self.shared, work), items, seconds))

    def gather(
        self, work: Callable[[Setup, Item], Result], items: Sequence[Item], seconds: float
    ) -> list[Result]:
        return self.engine.gather(partial(_call, self.shared, work), items, seconds)

    def each(
        self,
        work: Callable[[Setup, Item], Result],
        items: Sequence[Item],
        seconds: Callable[[Item], float],
    ) -> list[Result]:
        """For items so small that several share a task."""
        groups = packed(items, seconds, TASK_SECONDS)
        found = self.gather(partial(_call_each, work), groups, sum(map(seconds, items)))
        return [result for group in found for result in group]


def _call(shared: Broadcast[Setup], work: Callable[[Setup, Item], Result], item: Item) -> Result:
    return work(shared.open(), item)


def _call_each(
    work: Callable[[Setup, Item], Result], setup: Setup, items: list[Item]
) -> list[Result]:
    return [work(setup, item) for item in items]


def _probe(shared: Broadcast[Setup], file: DataFile) -> None:
    assert shared.folder is not None
    inputs = [] if file.opener or file.outside else [(file.folder, file.name)]
    for folder, name in [(shared.folder, shared.name), *inputs]:
        if not folder.exists(name):
            raise RunError(
                f"the worker on {socket.gethostname()} cannot reach {folder.url}. Put the input "
                "and the output on storage that all workers share, and give them its credentials."
            )
    shared.open()
