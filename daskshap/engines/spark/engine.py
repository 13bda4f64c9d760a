"""Tasks go through the DataFrame API alone, so that Spark Connect works too."""

import logging
import pickle
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from daskshap.config.sections import ClusterSection
from daskshap.engines.engine import Outcomes, Remote, runner
from daskshap.engines.spark.background import ANSWER_SECONDS, in_background
from daskshap.engines.spark.drivers import Classic, Connect
from daskshap.engines.spark.failures import is_not_from_py4j, reported
from daskshap.engines.spark.sessions import open_session
from daskshap.errors import RunError

_JOBS = 32  # Spark reports only whole jobs, so progress needs several


class SparkEngine(Remote):
    name = "spark"

    def __init__(self, settings: ClusterSection, session: Any = None) -> None:
        self._timeout = settings.timeout
        self._tag = f"daskshap-{uuid.uuid4().hex}"
        self._checked = False
        with reported():
            self._session, self._owned = (session, False) if session else open_session(settings)
            kind = Connect if "connect" in type(self._session).__module__ else Classic
            self._driver = kind(self._session)
            if self._owned:  # a user's own session stays as it is
                self._driver.quieten()
        logging.root.addFilter(is_not_from_py4j)

    def execute(self, tasks: list[bytes]) -> Outcomes:
        size = -(-len(tasks) // _JOBS) or 1
        pending = {
            in_background(partial(self._job, tasks[at : at + size], at))
            for at in range(0, len(tasks), size)
        }
        try:
            with reported(self._driver.java_died):
                while pending:
                    job = self._next(pending)
                    pending.remove(job)
                    self._checked = True
                    yield from job.result()
        finally:
            if pending:
                wait([in_background(partial(self._driver.cancel, self._tag))], ANSWER_SECONDS)

    def workers(self) -> int:
        with reported(self._driver.java_died):
            return self._driver.workers()

    def close(self) -> None:
        if self._owned:
            self._owned = False
            with suppress(Exception):  # a Spark that died must not hide why the run failed
                self._driver.stop()
        logging.root.removeFilter(is_not_from_py4j)

    def _next(self, pending: set[Future[Any]]) -> Future[Any]:
        staffed = time.monotonic()
        while not (done := wait(pending, 1, FIRST_COMPLETED).done):
            if not (lack := self._driver.lack(self._checked)):
                staffed = time.monotonic()
            elif time.monotonic() - staffed > self._timeout:
                raise RunError(lack.format(seconds=f"{self._timeout:g} seconds"))
        return done.pop()

    def _job(self, tasks: list[bytes], first: int) -> list[tuple[int, Any]]:
        run_task = runner()

        def run_partition(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            for at in (at for batch in batches for at in batch["id"].to_pylist()):
                outcome = pickle.dumps((first + at, run_task(tasks[at])))
                yield pa.record_batch({"outcome": [outcome]})

        self._driver.tag_this_thread(self._tag)
        frame = self._session.range(len(tasks), numPartitions=len(tasks))
        outcomes = frame.mapInArrow(run_partition, "outcome binary").collect()
        return [pickle.loads(row[0]) for row in outcomes]
