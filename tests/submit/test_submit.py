"""Cluster files, and submissions to a Dask scheduler."""

import re
import shlex
import subprocess
import sys

import pytest

import daskshap
from daskshap.submit.targets import load_target
from tests import jobs
from tests.submit.submitting import CLUSTERS, assert_ran, submit


def test_a_dask_scheduler(awkward, scheduler):
    cluster = (CLUSTERS / "dask.toml").read_text().replace("tcp://127.0.0.1:8786", scheduler)
    code, log = submit(awkward, cluster)
    jobs.wait_for(lambda: re.search("Report:|Error", log.read_text()))
    assert code == 0 and "dashboard" in log.read_text()
    assert_ran(awkward, log, "dask")
    assert submit(awkward, cluster, "--wait", "--set", "data.keep=absent")[0] == 2


@pytest.mark.slow
def test_a_dask_scheduler_with_tls(awkward):
    subprocess.run(
        shlex.split(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out "
            "cert.pem"
        ),
        cwd=awkward,
        check=True,
        capture_output=True,
    )
    port, dask = jobs.free_port(), (sys.executable, "-m", "dask")
    secure = [
        "--tls-ca-file",
        awkward / "cert.pem",
        "--tls-cert",
        awkward / "cert.pem",
        "--tls-key",
        awkward / "key.pem",
    ]
    secure += [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--protocol",
        "tls",
    ]
    cluster = f"kind='dask'\naddress='tls://127.0.0.1:{port}'\n"
    cluster += "tls={ca_file='cert.pem', cert='cert.pem', key='key.pem'}"
    with (
        jobs.serving(*dask, "scheduler", "--port", port, *secure),
        jobs.serving(*dask, "worker", f"tls://127.0.0.1:{port}", *secure),
    ):
        code, log = submit(awkward, cluster, "--wait")
    assert code == 0, log.read_text()
    assert_ran(awkward, log, "dask")


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("kind='slum'", "Choose one of"),
        ("", "kind is missing"),
        ("kind='slurm'\nworkers.job=2", "Did you mean 'workers.jobs'"),
        ("kind='slurm'\nworkers.jobs=2\nqueue=\"a\\nb\"", "queue is .* Use only letters"),
        ("kind='slurm'\nworkers={jobs=2, memory='4G'}", "memory is '4G'. Write it like 4GB"),
        ("kind='kubernetes'\nimage='x'\nmemory='4GB'", "memory is '4GB'. Write it like 2Gi"),
        ("kind='kubernetes'\nimage='x'\nnamespace='ML'", "namespace is 'ML'. Use only lower"),
        ("kind='dask'", "'address' is required"),
    ],
)
def test_a_bad_cluster_file_is_named(tmp_path, cluster, message):
    (tmp_path / "cluster.toml").write_text(cluster)
    with pytest.raises(daskshap.InputError, match=f"cluster.toml: .*{message}"):
        load_target(str(tmp_path / "cluster.toml"))
