"""Find or start the session that a job asks for."""

import os
import sys
from concurrent.futures import wait
from typing import Any

from daskshap.config.sections import ClusterSection
from daskshap.engines.spark.background import in_background
from daskshap.engines.spark.failures import known, reason
from daskshap.errors import InputError, RunError

_NO_MASTER = "Check that it runs, and check cluster.address or the cluster file's master."


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def open_session(settings: ClusterSection) -> tuple[Any, bool]:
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
    starting = in_background(builder.getOrCreate)
    if not wait([starting], settings.timeout).done:
        starting.add_done_callback(lambda late: late.exception() or late.result().stop())
        raise RunError(
            f"the Spark master did not take the job in {settings.timeout:g} seconds. "
            f"{_NO_MASTER} If it is only busy, raise cluster.timeout."
        )
    if error := starting.exception():
        refusal = f"Spark did not start on its master: {reason(error)}. {_NO_MASTER}"
        raise RunError(known(error) or refusal) from error
    return starting.result()
