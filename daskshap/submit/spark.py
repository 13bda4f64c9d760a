"""`spark-submit`, in client mode: the driver runs where the job file is."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from pydantic import model_validator

from daskshap.config.job import Job
from daskshap.config.sections import Location
from daskshap.engines.spark.sessions import under_spark_submit
from daskshap.submit.submission import Request, Sendable, Submission, Target, on_cluster

_DRIVER = "from daskshap.cli import main\n\nmain()\n"
_MODE = "spark.submit.deployMode"
_PYTHON = "spark.pyspark.python"


class Spark(Target):
    master: Location
    conf: dict[str, str | bool | int | float] = {}

    @model_validator(mode="after")
    def _conf_can_hold(self) -> Spark:
        if self.conf.get(_MODE, "client") != "client":
            raise ValueError(
                f'conf."{_MODE}" is {self.conf[_MODE]!r}, but the driver runs where the job file '
                "is, in client mode. Remove the key."
            )
        if self.conf and self._is_connect():
            raise ValueError(
                "conf cannot change a Spark Connect server, which is already running. Remove "
                "[conf], and give those settings to the server."
            )
        return self

    def submission(self, request: Request) -> Sendable:
        if self._is_connect():  # its client needs neither Java nor spark-submit
            return super().submission(request)
        log = self.log(request)
        script = log.with_name("daskshap_driver.py")
        program = shutil.which("spark-submit") or str(
            Path(sys.executable).with_name("spark-submit")
        )
        # PySpark's launcher finds its own files through this Python.
        command = ["env", f"PYSPARK_DRIVER_PYTHON={sys.executable}"]
        command += ["SPARK_LOCAL_IP=127.0.0.1"] * self.master.startswith("local")
        command += [program, "--master", self.master, "--name", request.name, *self._options()]
        return Submission(
            [*command, script.name, *request.arguments],
            log,
            request.wait,
            {script: _DRIVER},
            needs=program,
        )

    def joined(self, job: Job) -> tuple[Job, Any]:
        if not (self._is_connect() or under_spark_submit()):
            # PySpark will start the JVM itself, and takes its options from these.
            given = os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell")
            os.environ["PYSPARK_SUBMIT_ARGS"] = f"{shlex.join(self._options())} {given}"
            python = self.conf.get(_PYTHON, os.environ.get("PYSPARK_PYTHON", sys.executable))
            os.environ["PYSPARK_PYTHON"] = str(python)
        return on_cluster(job, engine="spark", address=self.master), None

    def _is_connect(self) -> bool:
        return self.master.startswith("sc://")

    def _options(self) -> list[str]:
        options = ["--deploy-mode", "client"]  # whatever the site's spark-defaults.conf says
        pythons = {_PYTHON: sys.executable, "spark.pyspark.driver.python": sys.executable}
        for key, value in (pythons | self.conf).items():
            shown = str(value).lower() if isinstance(value, bool) else value
            options += ["--conf", f"{key}={shown}"]
        return options
