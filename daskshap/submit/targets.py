"""Read a cluster file."""

from pathlib import Path
from typing import Any

from daskshap.config.job import Job, anchored, locations, read_settings
from daskshap.config.options import validated
from daskshap.config.sections import Location, Tls
from daskshap.errors import InputError, listing, naming
from daskshap.submit.batch import SCHEDULERS, Batch
from daskshap.submit.kubernetes import Kubernetes
from daskshap.submit.spark import Spark
from daskshap.submit.submission import Target, on_cluster


class Dask(Target):
    """A scheduler that is already running."""

    address: Location
    tls: Tls | None = None

    def joined(self, job: Job) -> tuple[Job, Any]:
        return on_cluster(job, address=self.address, tls=self.tls), None


_KINDS: dict[str, type[Target]] = {
    "dask": Dask,
    **dict.fromkeys(SCHEDULERS, Batch),
    "kubernetes": Kubernetes,
    "spark": Spark,
}


def load_target(path: str) -> Target:
    settings = read_settings(path)
    with naming(path):
        if str(settings.get("kind")) not in _KINDS:
            given = repr(settings["kind"]) if "kind" in settings else "missing"
            raise InputError(f"kind is {given}. Choose one of {listing(_KINDS)}.")
        kind = _KINDS[settings["kind"]]
        validated(kind, settings)
        for holder, key in [
            *locations({"tls": settings.get("tls")}),
            *[(settings, "logs")] * ("logs" in settings),
        ]:
            holder[key] = anchored(holder[key], Path(path).absolute().parent)
        return validated(kind, settings)
