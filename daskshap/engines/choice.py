"""The engine that a job asks for."""

from functools import partial
from typing import Any

from daskshap.config.sections import ClusterSection
from daskshap.engines.engine import Engine
from daskshap.engines.local import LocalEngine
from daskshap.errors import InputError
from daskshap.explainers.threads import cores


def open_engine(settings: ClusterSection, client: Any) -> Engine:
    """`client` is a Dask client, a Spark session, or a function that starts a Dask cluster."""
    if type(client).__name__ == "SparkSession" or (client is None and settings.engine == "spark"):
        from daskshap.engines.spark.engine import SparkEngine

        return SparkEngine(settings, client)
    if client is None and settings.engine == "serial":
        return Engine()
    if client is None and not settings.address:
        return LocalEngine(settings)

    from daskshap.engines.dask import DaskEngine, at_address, on_cluster

    if client is None:
        return DaskEngine(partial(at_address, settings), settings.timeout)
    if hasattr(client, "submit"):
        return DaskEngine(lambda _: client, settings.timeout)
    if callable(client):
        return DaskEngine(lambda owned: on_cluster(client(), owned), settings.timeout)
    raise InputError(f"client is a {type(client).__name__}. Give a Dask Client or a SparkSession.")


def planned_workers(settings: ClusterSection) -> int:
    """For an estimate, without reaching a cluster."""
    return 1 if settings.engine == "serial" else settings.workers or cores()
