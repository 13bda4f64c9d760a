"""What differs between a classic session and one of Spark Connect."""

from concurrent.futures import Future, wait
from typing import Any

from daskshap.engines.spark.background import ANSWER_SECONDS, in_background
from daskshap.errors import InputError
from daskshap.logs import log

_NO_EXECUTOR = (
    "no executor arrived in {seconds}. Check the cluster's free resources, or raise "
    "cluster.timeout."
)
_NO_SERVER = (
    "the Spark Connect server did not answer for {seconds}. Check that it runs, and check "
    "cluster.address or the cluster file's master; finished work is kept."
)


class Classic:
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

    def java_died(self) -> bool:
        try:
            self._context._jsc.sc()
        except Exception:
            return self._context._jsc is not None  # or else the user has stopped it
        return False

    def quieten(self) -> None:
        """When Java dies, PySpark's server of accumulators would print a traceback."""

        def note_error(request: Any, address: Any) -> None:
            log.debug("PySpark's server of accumulators lost its connection.", exc_info=True)

        self._context._accumulatorServer.handle_error = note_error

    def tag_this_thread(self, tag: str) -> None:
        # A classic session with a tag of its own can no longer be serialised, and then the
        # user's models that hold it, such as a logistic regression, fail to transform.
        self._context.addJobTag(tag)

    def cancel(self, tag: str) -> None:
        self._context.cancelJobsWithTag(tag)

    def stop(self) -> None:
        self._session.stop()


class Connect:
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

    def java_died(self) -> bool:
        return False

    def quieten(self) -> None:
        """Nothing prints here, since Java runs on the server."""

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
            self._question = in_background(lambda: self._session.conf.get("spark.app.name", ""))
        return bool(wait([self._question], ANSWER_SECONDS).done) and not self._question.exception()
