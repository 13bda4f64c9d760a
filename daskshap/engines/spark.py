"""Run tasks on Spark, through the DataFrame API alone so that Spark Connect works too."""

import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from daskshap.engines.engine import Outcomes, Remote, runner
from daskshap.errors import InputError, RunError, first_line
from daskshap.logs import log
from daskshap.sections import ClusterSection

_JOBS = 32  # Spark reports only whole jobs, so progress needs several


class SparkEngine(Remote):
    name = "spark"

    def __init__(self, settings: ClusterSection, session: Any = None) -> None:
        self._timeout = settings.timeout
        self._tag = f"daskshap-{uuid.uuid4().hex}"
        self._checked = False
        self._session, self._owned = (session, False) if session else _session(settings)
        if address := self._context() and self._context().uiWebUrl:
            log.info(f"Spark dashboard: {address}")

    def execute(self, tasks: list[bytes]) -> Outcomes:
        from pyspark.errors import PySparkException

        size = -(-len(tasks) // _JOBS) or 1
        pool = ThreadPoolExecutor(_JOBS)
        jobs = [
            pool.submit(self._job, tasks[at : at + size], at) for at in range(0, len(tasks), size)
        ]
        try:
            # Only the first, trivial task shows by its delay that no executor came.
            for job in as_completed(jobs, None if self._checked else self._timeout):
                self._checked = True
                yield from job.result()
        except TimeoutError:
            raise RunError(
                f"no executor arrived in {self._timeout:g} seconds. Check the cluster's free "
                "resources, or raise cluster.timeout."
            ) from None
        except PySparkException as error:
            raise RunError(f"Spark failed: {first_line(error)}. Finished work is kept.") from error
        finally:
            if not all(job.done() for job in jobs):
                self._cancel_our_jobs()
            pool.shutdown(wait=False, cancel_futures=True)

    def workers(self) -> int:
        return int(self._context().defaultParallelism) if self._context() else 1

    def close(self) -> None:
        if self._owned:
            self._owned = False
            self._session.stop()

    def _context(self) -> Any:
        return None if "connect" in type(self._session).__module__ else self._session.sparkContext

    def _tag_this_thread(self) -> None:
        # A classic session with a tag of its own can no longer be serialised, and then the
        # user's models that hold it, such as a logistic regression, fail to transform.
        if context := self._context():
            context.addJobTag(self._tag)
        else:
            self._session.addTag(self._tag)

    def _cancel_our_jobs(self) -> None:
        if context := self._context():
            context.cancelJobsWithTag(self._tag)
        else:
            self._session.interruptTag(self._tag)

    def _job(self, tasks: list[bytes], first: int) -> list[tuple[int, Any]]:
        run_task = runner()

        def run_partition(batches: Iterator[Any]) -> Iterator[Any]:
            import pyarrow as pa

            for at in (at for batch in batches for at in batch["id"].to_pylist()):
                outcome = pickle.dumps((first + at, run_task(tasks[at])))
                yield pa.record_batch({"outcome": [outcome]})

        self._tag_this_thread()
        frame = self._session.range(len(tasks), numPartitions=len(tasks))
        outcomes = frame.mapInArrow(run_partition, "outcome binary").collect()
        return [pickle.loads(row[0]) for row in outcomes]


def _session(settings: ClusterSection) -> tuple[Any, bool]:
    """The session, and whether we started it."""
    try:
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError("engine = 'spark' needs PySpark. Install the extra `spark`.") from None
    if active := SparkSession.getActiveSession():
        return active, False
    builder, address = SparkSession.builder.appName("daskshap"), settings.address
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    if address:
        connect = builder.remote if address.startswith("sc://") else builder.master
        builder = connect(address)
    elif "PYSPARK_GATEWAY_PORT" not in os.environ:  # under spark-submit, that has chosen the master
        address = f"local[{settings.workers or '*'},4]"
        builder = builder.master(address)
    if address and address.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return builder.getOrCreate(), True
    except PySparkException as error:
        raise RunError(
            f"Spark did not start: {first_line(error)}. It needs Java 17 or later."
        ) from None
