"""Say in one line what went wrong in Spark."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from daskshap.errors import DaskshapError, RunError, first_line

_MEMORY = (
    "Give the executors more memory (spark.executor.memoryOverhead), or lower "
    "explainer.memory_mb; finished work is kept."
)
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
_JAVA_DIED = (
    "Spark's Java process on this machine died. Check its memory (spark.driver.memory), "
    "and run again; finished work is kept."
)


@contextmanager
def reported(java_died: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Errors come from PySpark, Py4J, gRPC and plain sockets, and share no base but Exception."""
    try:
        yield
    except DaskshapError:
        raise
    except Exception as error:
        other = f"Spark failed: {reason(error)}. Check its logs; finished work is kept."
        raise RunError(_JAVA_DIED if java_died() else known(error) or other) from error


def known(error: BaseException) -> str | None:
    text = _text(error)
    return next((said for sign, said in _FAILURES.items() if re.search(sign, text)), None)


def reason(error: BaseException) -> str:
    """The line that says what happened, without the wrapping of Py4J or of a Python worker."""
    text = _text(error).removeprefix("An error occurred while calling")
    inner = re.search(r"^(?:: )?((?:\w+\.)*\w*(?:Error|Exception): .+)", text, re.MULTILINE)
    return first_line(Exception(inner[1] if inner else text or type(error).__name__))


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # a Java error asks its JVM for the text
        return ""


def is_not_from_py4j(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback for every call to a JVM that has died."""
    return "py4j" not in record.pathname
