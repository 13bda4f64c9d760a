"""A driver, a scheduler and workers on hosts of their own, which share only an S3 emulator."""

import json
import sys
import time

import pytest

import daskshap
from tests import jobs
from tests.tables.stores import EMULATORS

PYTHON = (sys.executable, "-m")
SCHEDULER = "tcp://scheduler:8786"
# On a worker, it waits for as long as a file on that host's own disk says so.
MODEL = """
import os
import time
from pathlib import Path


def predict(rows):
    disk = os.environ.get("WORKERS_DISK")
    if disk and len(rows) > 1500:  # more than the background, which loading the model predicts
        Path(disk, "working").touch()
        while Path(disk, "hold").exists():
            time.sleep(0.05)
    return rows["wind"].fillna(0) * rows["hour"] + rows["noise"]
"""
JOB = {
    "model__path": None,
    "model__callable": "held:predict",
    "data__features": ["wind", "hour", "noise"],
    "explainer__method": "exact",
}


class Site:
    """Each host has an empty disk of its own, at the same path."""

    def __init__(self, network, disk):
        self.network, self.disk = network, disk
        command, self.keys = EMULATORS["s3"](9000, "http://hub:9000")
        network.hub.env |= self.keys
        network.hub.start(*command, "-H", network.hub.address)
        # By default, Dask takes five minutes to give a silent worker up.
        patience = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "15s"}
        self.scheduler = self.host("scheduler").start(*PYTHON, "dask", "scheduler", env=patience)
        jobs.wait_for(lambda: network.hub.listens(9000))

    def host(self, name):
        host = self.network.add(name, private=self.disk)
        host.env |= self.keys
        self.file(host, "held.py").write_text(MODEL)
        return host

    def s3(self, call):
        script = f"import s3fs; s3 = s3fs.S3FileSystem(); s3.{call}"
        self.network.hub.run(sys.executable, "-c", script)

    def worker(self, name):
        """Its host. It holds the first rows that it is given."""
        host = self.host(name)
        self.file(host, "hold").touch()
        # A worker that was given up ends once it hears so, and its supervisor starts it again.
        supervised = f"while true; do dask worker {SCHEDULER} --nthreads 1 --name {name}; done"
        host.start("sh", "-c", supervised, env={"WORKERS_DISK": self.disk})
        return host

    def file(self, host, name):
        return host.path(self.disk) / name

    def heard(self, text):
        return self.scheduler.log.read_text().count(text)


def test_workers_come_late_die_and_are_cut_off(network, tmp_path):
    pytest.importorskip("moto")
    rows, given, disk = jobs.rows(9000), tmp_path / "given", tmp_path / "disk"
    disk.mkdir()
    jobs.write_days(given / "data", rows)
    rows[:1500].to_parquet(given / "background.parquet")
    site = Site(network, str(disk))
    site.s3(f"mkdir('bucket'); s3.put('{given}/', 'bucket', recursive=True)")
    edge, laptop = site.host("edge"), site.host("laptop")
    jobs.job_file(
        edge.path(disk),
        **JOB,
        model__import_path=disk,
        data__path="s3://bucket/data",
        explainer__background="s3://bucket/background.parquet",
        output__path="s3://bucket/out",
        cluster__engine="dask",
        cluster__address=SCHEDULER,
    )
    driver = edge.start(*PYTHON, "daskshap", "run", disk / "job.toml")

    def until(condition):
        jobs.wait_for(lambda: driver.poll() is not None or condition(), 200)
        assert driver.poll() is None, driver.log.read_text()

    def status():
        return json.loads(laptop.daskshap("status", "s3://bucket/out", "--json").stdout)

    until(lambda: site.heard("Receive client connection"))
    killed, cut = site.worker("killed"), site.worker("cut")
    until(lambda: all(site.file(host, "working").exists() for host in (killed, cut)))
    until(lambda: status()["step"] == "explaining")
    wanted = {"state": "running", "host": "edge", "rows_explained": 0, "rows_to_explain": 9000}
    assert status().items() >= wanted.items()

    killed.kill()
    cut.link("down")
    site.file(cut, "hold").unlink()  # so it goes on with its rows, and cannot store them
    late = site.worker("late")
    until(lambda: site.heard("failed to heartbeat") and site.file(late, "working").exists())
    site.file(cut, "working").unlink()
    site.file(cut, "hold").touch()
    cut.link("up")
    until(lambda: site.heard("name: cut\n") == 2 and site.file(cut, "working").exists())

    cut.link("down")  # now too briefly to be given up
    site.file(cut, "hold").unlink()
    time.sleep(6)
    cut.link("up")
    site.file(late, "hold").unlink()
    assert driver.wait(200) == 0, driver.log.read_text()
    assert status().items() >= {"state": "finished", "rows_explained": 9000}.items()

    site.s3(f"get('bucket/out', '{tmp_path}/fetched', recursive=True)")
    (given / "held.py").write_text(MODEL)
    serial = daskshap.run(jobs.job_file(given, **JOB, explainer__background="background.parquet"))
    found = daskshap.open_results(tmp_path / "fetched")
    assert jobs.counts(found) == (9000, 0)
    jobs.assert_same(found, serial)
