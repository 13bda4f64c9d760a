"""Jobs through a real API server and the real operator, with only the rights that we ship."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import daskshap
from tests import hosts, jobs
from tests.submit.kubernetes.control_plane import ControlPlane
from tests.submit.kubernetes.node import Node
from tests.submit.submitting import CLUSTERS

pytestmark = pytest.mark.slow

EVERYTHING = "daskjobs,daskclusters,configmaps,secrets,deployments,services,pods"


@dataclass
class Cluster:
    plane: ControlPlane
    node: Node
    folder: Path  # the volume, and the submitter's own files

    def submit(self, *flags, job="job", **changes):
        settings = {"kind": "kubernetes", "image": "daskshap:latest", "workers": 1}
        settings |= {"memory": "1Gi", "volume.claim": "shared", "volume.mount": "/data"} | changes
        lines = (f"{key} = {json.dumps(value)}" for key, value in settings.items())
        (self.folder / "cluster.toml").write_text("\n".join(lines))
        arguments = ("submit", f"{job}.toml", "--cluster", "cluster.toml", *flags)
        login = self.plane.login("daskshap-submitter")
        return self.plane.host.daskshap(*arguments, env=login, cwd=self.folder)

    def ended(self, name):
        asked = f"/apis/kubernetes.dask.org/v1/namespaces/default/daskjobs/{name}"
        job = self.plane.api("GET", asked) or {}
        return job.get("status", {}).get("endTime") and job


@pytest.fixture(scope="module")
def running():
    with hosts.network() as network:
        plane = ControlPlane(network)
        plane.kubectl("apply", "-f", CLUSTERS / "kubernetes-rights.yaml")
        with Node(network, plane) as node:
            yield plane, node


@pytest.fixture
def cluster(running, tmp_path, table):
    plane, node = running
    paths = {"model__path": "model.json", "data__path": "data", "output__path": "out"}
    in_pods = {key: f"/data/{name}" for key, name in paths.items()}
    jobs.job_file(tmp_path, drift__reference=2, cluster__timeout=150, **in_pods)
    node.claims["shared"] = tmp_path  # which only root may write to
    yield Cluster(plane, node, tmp_path)
    plane.kubectl("delete", "cronjobs,jobs,daskjobs,configmaps", "--all")


def name_of(done):
    found = re.search(r"Job id: (\S+)", done.stdout)
    assert found, done.stderr
    return found[1]


def test_a_job_finishes_and_leaves_nothing_behind(cluster, table):
    done = cluster.submit("--wait", workers=2)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Top features" in done.stdout and "forbidden" not in done.stderr.lower()
    results = daskshap.open_results(cluster.folder / "out")
    assert results.manifest["last_run"]["engine"] == "dask"
    jobs.assert_explains(results, table)
    logs = [each.read_text() for each in cluster.node.logs.glob(f"{name_of(done)}*/worker")]
    assert len(logs) == 2 and any(re.search(r"Memory: +1.00 GiB", each) for each in logs)
    assert all("tcp://" not in each for each in logs) and any("tls://" in each for each in logs)
    jobs.wait_for(lambda: not cluster.plane.names(EVERYTHING))


def test_waiting_gives_the_jobs_own_code_and_clears_its_last_submission(cluster):
    earlier = name_of(cluster.submit("--set", "data.keep=absent"))
    jobs.wait_for(lambda: cluster.ended(earlier), 200)
    assert "absent" in cluster.plane.kubectl("logs", f"{earlier}-runner")
    done = cluster.submit("--wait", "--set", "data.keep=missing")
    assert done.returncode == 2 and "missing" in done.stdout, done.stderr
    jobs.wait_for(lambda: not cluster.plane.names(EVERYTHING))


def test_a_driver_that_cannot_start_or_is_killed_is_explained(cluster):
    done = cluster.submit("--wait", "--set", "cluster.timeout=5", image="misspelt")
    assert done.returncode == 1 and "could not start (ImagePullBackOff" in done.stderr
    done = cluster.submit("--wait", driver_memory="32Mi")
    assert done.returncode == 1 and "Raise `driver_memory`" in done.stderr


def test_a_schedule_runs_night_after_night_beside_one_of_a_similar_name(cluster, table):
    names = []
    for job in ("credit_risk_nightly_europe", "credit_risk_nightly_asia"):
        shutil.copy(cluster.folder / "job.toml", cluster.folder / f"{job}.toml")
        names.append(name_of(cluster.submit(job=job, schedule="30 2 29 2 *")))
    assert name_of(cluster.submit(job=job, schedule="45 2 29 2 *")) == names[1]
    assert len(cluster.plane.names("cronjobs")) == 2

    def night(number, last):
        cluster.plane.kubectl("create", "job", f"night-{number}", f"--from=cronjob/{names[0]}")
        jobs.wait_for(lambda: (x := cluster.ended(names[0])) and x["metadata"]["uid"] != last, 200)
        return cluster.ended(names[0]), daskshap.open_results(cluster.folder / "out")

    first, results = night(1, None)
    jobs.assert_explains(results, table)
    jobs.write_days(cluster.folder / "data", jobs.rows(50, 2, 1, "2024-03-10"))
    second, results = night(2, first["metadata"]["uid"])
    assert second["status"]["jobStatus"] == "Successful"
    assert jobs.counts(results) == (50, 600)
