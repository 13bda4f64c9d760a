"""A standalone Spark cluster: a master and two workers, each on a host of its own."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests import jobs, spark_jobs

MASTER = "spark://master:7077"
# Each application gets one executor on each worker, and two applications fit.
_SITE = """
spark.submit.deployMode cluster
spark.cores.max 2
spark.executor.cores 1
spark.executor.memory 512m
spark.ui.enabled false
"""


class Standalone:
    def __init__(self, network):
        self._network = network
        self._site = network.folder / "conf"
        self._site.mkdir()
        (self._site / "spark-defaults.conf").write_text(_SITE)
        self.edge = self.host("edge")  # where the user is
        master = self.host("master").start("spark-class", "org.apache.spark.deploy.master.Master")
        self.workers = {name: self._worker(name) for name in ("one", "two")}
        jobs.wait_for(lambda: master.log.read_text().count("Registering worker") >= 2, 200)

    def host(self, name):
        import pyspark

        host = self._network.add(name)
        host.env = spark_jobs.fresh_environment() | {
            "PATH": host.env["PATH"],
            "PYTHONPATH": host.env["PYTHONPATH"],
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_CONF_DIR": str(self._site),
            "SPARK_LOCAL_DIRS": str(self._network.folder / name),
            # Short-lived JVMs gain nothing from their slow compiler.
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:-UsePerfData",
        }
        return host

    def connect_server(self, name):
        """Its host, once it listens."""
        host = self.host(name)
        host.start(
            *("spark-submit", "--master", MASTER, "--deploy-mode", "client"),
            *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
            *("--conf", f"spark.connect.grpc.binding.address={host.address}"),
            env={"PYSPARK_PYTHON": sys.executable},
            cwd=self._network.folder,
        )
        jobs.wait_for(lambda: host.listens(15002), 200)
        return host

    def executors(self, name):
        """The processes of one worker's executors."""
        found = []
        for process in psutil.Process(self.workers[name].pid).children(recursive=True):
            with suppress(psutil.Error):
                if "--executor-id" in process.cmdline():
                    found.append(process)
        return found

    def _worker(self, name):
        return self.host(name).start(
            *("spark-class", "org.apache.spark.deploy.worker.Worker", MASTER),
            *("--cores", 2, "--memory", "2g", "--work-dir", self._network.folder / f"work-{name}"),
        )
