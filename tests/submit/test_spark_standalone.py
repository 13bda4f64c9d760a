"""Jobs on a standalone Spark cluster of several hosts, directly and through Spark Connect."""

import sys

import pytest

from tests import hosts, jobs, spark_jobs
from tests.submit.standalone import MASTER, Standalone

pytestmark = pytest.mark.slow
DASKSHAP = (sys.executable, "-m", "daskshap")
GREETINGS = ("Picked up", "WARNING: Using", "Using Spark's", "Setting ", "To adjust logging")
WITHOUT_EXECUTORS = f"""
from pyspark.sql import SparkSession
from daskshap.engines.spark.engine import SparkEngine
from daskshap.config.sections import ClusterSection

settings = {{"spark.submit.deployMode": "client", "spark.executor.memory": "64g"}}
session = SparkSession.builder.master("{MASTER}").config(map=settings).getOrCreate()
SparkEngine(ClusterSection(timeout=2), session).gather(abs, [1])
"""


@pytest.fixture(scope="module")
def cluster(java):
    with hosts.network() as network:
        yield Standalone(network)


def cluster_file(folder, master, conf=""):
    (folder / "cluster.toml").write_text(f'kind = "spark"\nmaster = "{master}"\n{conf}')
    return f"--cluster={folder / 'cluster.toml'}"


def log_of(folder):
    return "".join(file.read_text() for file in folder.glob("logs/*.log"))


def wait_until_held(folder, driver, count):
    """Until tasks wait in the model on that many hosts."""
    jobs.wait_for(
        lambda: driver.poll() is not None or len(spark_jobs.hosts_at_work(folder)) >= count, 200
    )
    assert driver.poll() is None, driver.log.read_text() + log_of(folder)


def test_a_submitted_job_survives_a_killed_executor(tmp_path, cluster):
    job = spark_jobs.write(tmp_path, 3000)
    (tmp_path / "hold").touch()
    driver = cluster.edge.start(*DASKSHAP, "submit", job, cluster_file(tmp_path, MASTER), "--wait")
    wait_until_held(tmp_path, driver, 2)
    assert spark_jobs.hosts_at_work(tmp_path) == {"one", "two"}
    [executor] = cluster.executors("one")
    executor.kill()
    jobs.wait_for(lambda: "ExecutorLostFailure" in log_of(tmp_path))  # so it was running a task
    (tmp_path / "hold").unlink()
    assert driver.wait(200) == 0, log_of(tmp_path)
    spark_jobs.assert_equals_serial(tmp_path)


def test_a_driver_in_the_terminal_takes_the_conf_and_client_mode(tmp_path, cluster):
    conf = '[conf]\n"spark.pyspark.python" = "/absent/python"\n"spark.cores.max" = 1'
    job = spark_jobs.write(tmp_path, 20)
    done = cluster.edge.daskshap("run", job, cluster_file(tmp_path, MASTER, conf))
    spark_jobs.assert_failed(done.returncode, done.stderr, "the executors cannot start Python")


def test_spark_connect_until_its_server_is_lost(tmp_path, cluster):
    job = spark_jobs.write(tmp_path, 3000)
    address = "sc://connect:15002"
    server = cluster.connect_server("connect")
    try:
        (tmp_path / "die-once").touch()
        done = cluster.edge.daskshap("run", job, f"--set=cluster.address={address}")
        assert done.returncode == 0, done.stderr
        assert not (tmp_path / "die-once").exists()
        spark_jobs.assert_equals_serial(tmp_path)

        dying = tmp_path / "dying"
        job = spark_jobs.write(dying, 20)
        (dying / "die").touch()
        done = cluster.edge.daskshap("submit", job, cluster_file(dying, address), "--wait")
        spark_jobs.assert_failed(done.returncode, log_of(dying), "a Python worker died")

        lost = tmp_path / "lost"
        job = spark_jobs.write(lost, 20, cluster__address=address, cluster__timeout=30)
        (lost / "hold").touch()
        driver = cluster.edge.start(*DASKSHAP, "run", job)
        wait_until_held(lost, driver, 1)
        server.link("down")
        code = driver.wait(90)
        spark_jobs.assert_failed(code, driver.log.read_text(), "did not answer for 30 seconds")
    finally:
        server.link("up")  # so that the master sees its application end
        server.kill()
        jobs.wait_for(lambda: not any(map(cluster.executors, cluster.workers)), 200)


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("spark://master:1", "did not take the job in 2 seconds"),
        ("sc://master:1", "did not answer for 2 seconds"),
    ],
)
def test_the_timeout_holds_where_nothing_listens(tmp_path, cluster, address, said):
    job = spark_jobs.write(tmp_path, 20, cluster__address=address, cluster__timeout=2)
    driver = cluster.edge.start(*DASKSHAP, "run", job)
    code = driver.wait(55)  # Spark itself would try for a minute, and its Connect client for ten
    # Java may still be starting when the time is up, and then greets us after our last word.
    lines = driver.log.read_text().splitlines()
    spark_jobs.assert_failed(code, "\n".join(x for x in lines if not x.startswith(GREETINGS)), said)


def test_the_timeout_holds_without_executors(cluster):
    done = cluster.edge.run(sys.executable, "-c", WITHOUT_EXECUTORS, check=False)
    assert "RunError: no executor arrived in 2 seconds" in done.stderr
