"""`spark-submit`, in client mode: the driver runs where the job file is."""

import shutil
import sys
from pathlib import Path
from typing import Any

from daskshap.job import Job
from daskshap.sections import Location
from daskshap.submit.submission import Request, Submission, Target, on_cluster

_DRIVER = "from daskshap.cli import main\n\nmain()\n"


class Spark(Target):
    master: Location
    conf: dict[str, str | bool | int | float] = {}

    def submission(self, request: Request) -> Submission:
        log = self.log(request)
        script = log.with_name("daskshap_driver.py")
        program = shutil.which("spark-submit") or str(
            Path(sys.executable).with_name("spark-submit")
        )
        conf = {
            "spark.pyspark.python": sys.executable,
            "spark.pyspark.driver.python": sys.executable,
        } | self.conf
        # PySpark's launcher finds its own files through this Python.
        command = ["env", f"PYSPARK_DRIVER_PYTHON={sys.executable}"]
        command += ["SPARK_LOCAL_IP=127.0.0.1"] * self.master.startswith("local")
        command += [program, "--master", self.master, "--name", request.name]
        for key, value in conf.items():
            command += [
                "--conf",
                f"{key}={str(value).lower() if isinstance(value, bool) else value}",
            ]
        return Submission(
            [*command, script.name, *request.arguments],
            log,
            request.wait,
            {script: _DRIVER},
            needs=program,
        )

    def joined(self, job: Job) -> tuple[Job, Any]:
        return on_cluster(job, engine="spark", address=self.master), None
