"""Run tasks on Spark, through the DataFrame API alone so that Spark Connect works too."""

import logging
import os
import pickle
import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from daskshap.engines.engine import Outcomes, Remote, runner
from daskshap.errors import DaskshapError, InputError, RunError, first_line
from daskshap.logs import log
from daskshap.sections import ClusterSection

_JOBS = 32  # Spark reports only whole jobs, so progress needs several
_ANSWER_SECONDS = 2  # to wait for a small request, which a lost server never answers

_MEMORY = (
    "Give the executors more memory (spark.executor.memoryOverhead), or lower "
    "explainer.memory_mb; finished work is kept."
)
_NO_MASTER = "Check that it runs, and check cluster.address or the cluster file's master."
# Spark's failures have no types that classic and Connect sessions share, so their text tells.
_FAILURES = {
    "Python worker exited unexpectedly": (
        f"a Python worker died each time that Spark tried one task. {_MEMORY}"
    ),
    "ExecutorLostFailure": f"an executor was lost each time that Spark tried one task. {_MEMORY}",
    "Cannot run program": (
        "the executors cannot start Python. Name theirs in PYSPARK_PYTHON, or as "
        "spark.pyspark.python in the cluster file's conf."
    ),
    "Master removed our application|SparkContext (was|has been) shut ?down|stopped SparkContext": (
        "Spark stopped the application, or its master did not take it. Check the master's "
        "address and its log, and run again; finished work is kept."
    ),
    "JAVA_GATEWAY_EXITED": (
        "Spark did not start. It needs Java 17 or later, and a cluster.address such as "
        "spark://host:7077; its own message is above."
    ),
}


class SparkEngine(Remote):
    name = "spark"

    def __init__(self, settings: ClusterSection, session: Any = None) -> None:
        self._timeout = settings.timeout
        self._tag = f"daskshap-{uuid.uuid4().hex}"
        self._checked = False
        with _reported():
            self._session, self._owned = (session, False) if session else _session(settings)
            kind = _Connect if "connect" in type(self._session).__module__ else _Classic
            self._driver = kind(self._session)
        logging.root.addFilter(_is_not_from_py4j)

    def execute(self, tasks: list[bytes]) -> Outcomes:
        size = -(-len(tasks) // _JOBS) or 1
        pending = {
            _in_background(partial(self._job, tasks[at : at + size], at))
            for at in range(0, len(tasks), size)
        }
        try:
            with _reported():
                while pending:
                    job = self._next(pending)
                    pending.remove(job)
                    self._checked = True
                    yield from job.result()
        finally:
            if pending:
                wait([_in_background(partial(self._driver.cancel, self._tag))], _ANSWER_SECONDS)

    def workers(self) -> int:
        with _reported():
            return self._driver.workers()

    def close(self) -> None:
        if self._owned:
            self._owned = False
            with suppress(Exception):  # a Spark that died must not hide why the run failed
                self._driver.stop()
        logging.root.removeFilter(_is_not_from_py4j)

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


_NO_EXECUTOR = (
    "no executor arrived in {seconds}. Check the cluster's free resources, or raise "
    "cluster.timeout."
)
_NO_SERVER = (
    "the Spark Connect server did not answer for {seconds}. Check that it runs, and check "
    "cluster.address or the cluster file's master; finished work is kept."
)


class _Classic:
    """Spark's driver is a JVM on this machine."""

    def __init__(self, session: Any) -> None:
        self._session, self._context = session, session.sparkContext
        if not self._context._jsc:
            raise InputError("the SparkSession has been stopped. Give one that runs.")
        if address := self._context.uiWebUrl:
            log.info(f"Spark dashboard: {address}")

    def workers(self) -> int:
        return int(self._context.defaultParallelism)

    def lack(self, checked: bool) -> str | None:
        """What keeps tasks from running, if anything does."""
        own = self._context._jsc.sc()
        # The driver is listed too, and runs tasks only in local mode.
        staffed = own.isLocal() or len(own.statusTracker().getExecutorInfos()) > 1
        return None if staffed else _NO_EXECUTOR

    def tag_this_thread(self, tag: str) -> None:
        # A classic session with a tag of its own can no longer be serialised, and then the
        # user's models that hold it, such as a logistic regression, fail to transform.
        self._context.addJobTag(tag)

    def cancel(self, tag: str) -> None:
        self._context.cancelJobsWithTag(tag)

    def stop(self) -> None:
        self._session.stop()


class _Connect:
    """Spark's driver is a server, which does not list its executors."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._question: Future[Any] | None = None

    def workers(self) -> int:
        return 1

    def lack(self, checked: bool) -> str | None:
        if not self._answers():
            return _NO_SERVER
        # Only the first, trivial task shows by its delay that no executor came.
        return None if checked else _NO_EXECUTOR

    def tag_this_thread(self, tag: str) -> None:
        self._session.addTag(tag)

    def cancel(self, tag: str) -> None:
        self._session.interruptTag(tag)

    def stop(self) -> None:
        self._session.release_session_on_close = self._answers()
        self._session.client.set_retry_policies([])
        self._session.stop()

    def _answers(self) -> bool:
        if not self._question or self._question.done():
            self._question = _in_background(lambda: self._session.version)
        return bool(wait([self._question], _ANSWER_SECONDS).done) and not self._question.exception()


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _session(settings: ClusterSection) -> tuple[Any, bool]:
    """The session, and whether we started it."""
    try:
        import pyspark.errors  # noqa: F401
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError("engine = 'spark' needs PySpark. Install the extra `spark`.") from None
    if active := SparkSession.getActiveSession():
        return active, False
    if settings.address and settings.address.startswith("sc://"):
        return _connected(SparkSession.builder, settings.address), True
    return _started(SparkSession.builder, settings), True


def _connected(builder: Any, address: str) -> Any:
    """With no settings to send, this does not yet wait for the server."""
    from pyspark.sql.connect.client.retries import DefaultPolicy

    try:
        session = builder.remote(address).getOrCreate()
    except ValueError:  # whose text would show a token
        raise InputError(
            "cluster.address, or the cluster file's master, is no address of Spark Connect. "
            "Write it as sc://host:15002."
        ) from None
    # So that cluster.timeout alone decides how long a server may be away.
    session.client.set_retry_policies([DefaultPolicy(max_retries=sys.maxsize, max_backoff=1000)])
    return session


def _started(builder: Any, settings: ClusterSection) -> Any:
    builder = builder.appName("daskshap").config("spark.ui.showConsoleProgress", "false")
    address = settings.address
    if not under_spark_submit():  # which has chosen all of these
        address = address or f"local[{settings.workers or '*'},4]"
        builder = builder.config("spark.submit.deployMode", "client")
        # Spark would print a Java traceback for each failure, even one that it recovers from.
        builder = builder.config("spark.log.level", "FATAL")
    if address:
        builder = builder.master(address)
    if address and address.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        return builder.getOrCreate()
    starting = _in_background(builder.getOrCreate)
    if not wait([starting], settings.timeout).done:
        starting.add_done_callback(lambda late: late.exception() or late.result().stop())
        raise RunError(
            f"the Spark master did not take the job in {settings.timeout:g} seconds. "
            f"{_NO_MASTER} If it is only busy, raise cluster.timeout."
        )
    if error := starting.exception():
        refusal = f"Spark did not start on its master: {_reason(error)}. {_NO_MASTER}"
        raise RunError(_known(error) or refusal) from error
    return starting.result()


def _in_background(call: Callable[[], Any]) -> Future[Any]:
    """Unlike a pool's thread, one that waits for a lost server does not keep the process alive."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def _reported() -> Iterator[None]:
    """Errors come from PySpark, Py4J, gRPC and plain sockets, and share no base but Exception."""
    try:
        yield
    except DaskshapError:
        raise
    except Exception as error:
        other = f"Spark failed: {_reason(error)}. Check its logs; finished work is kept."
        raise RunError(_known(error) or other) from error


def _known(error: BaseException) -> str | None:
    text = _text(error)
    for sign, message in _FAILURES.items():
        if re.search(sign, text):
            return message
    if _is_lost_jvm(error):
        return (
            "Spark's Java process on this machine died. Check its memory (spark.driver.memory), "
            "and run again; finished work is kept."
        )
    return None


def _is_lost_jvm(error: BaseException | None) -> bool:
    if error is None:
        return False
    lost = isinstance(error, ConnectionError | EOFError) or "Py4JNetwork" in type(error).__name__
    return lost or _is_lost_jvm(error.__cause__ or error.__context__)


def _reason(error: BaseException) -> str:
    """The line that says what happened, without the wrapping of Py4J or of a Python worker."""
    text = _text(error).removeprefix("An error occurred while calling")
    inner = re.search(r"^(?:: )?((?:\w+\.)*\w*(?:Error|Exception): .+)", text, re.MULTILINE)
    return first_line(Exception(inner[1] if inner else text or type(error).__name__))


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # a Java error asks its JVM for the text
        return ""


def _is_not_from_py4j(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback for every call to a JVM that has died."""
    return "py4j" not in record.pathname
