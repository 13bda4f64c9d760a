"""Submissions to real schedulers."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import daskshap
from daskshap.submit.submission import Request
from daskshap.submit.targets import load_target
from tests import jobs

CLUSTERS = jobs.ROOT / "cluster"


def submit(folder, cluster, *flags, **settings):
    (folder / "cluster.toml").write_text(cluster)
    done = jobs.command(
        "submit", folder / "job.toml", "--cluster", folder / "cluster.toml", *flags, **settings
    )
    found = re.search(r"Job id: \d+.*\nLog: (.*)", done.stdout)
    assert found, done.stderr
    return done.returncode, Path(found[1])


def assert_ran(folder, log, engine):
    assert "Top features" in log.read_text()
    results = daskshap.open_results(folder / "out")
    assert results.manifest["last_run"]["engine"] == engine
    jobs.assert_explains(results, jobs.rows())
    assert not list(folder.parent.rglob("oops"))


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


@pytest.mark.parametrize("scaling", ["jobs = 2", "maximum_jobs = 2"])
def test_slurm(awkward, slurm, scaling):
    cluster = (CLUSTERS / "slurm.toml").read_text().replace("jobs = 8", scaling)
    code, log = submit(awkward, cluster, "--wait", env=slurm)
    assert code == 0, log.read_text()
    assert_ran(awkward, log, "dask")
    jobs.wait_for(lambda: not subprocess.check_output(["squeue", "-h"], env=slurm))


def test_slurm_returns_the_jobs_own_code(awkward, slurm):
    code, log = submit(
        awkward,
        (CLUSTERS / "slurm.toml").read_text(),
        "--wait",
        "--set",
        "model.path=absent",
        env=slurm,
    )
    assert code == 2 and "cannot read the model" in log.read_text()


def test_spark_submit(awkward, java):
    fresh = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    code, log = submit(awkward, (CLUSTERS / "spark.toml").read_text(), "--wait", env=fresh)
    assert code == 0, log.read_text()
    assert_ran(awkward, log, "spark")


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        ("slurm", "#SBATCH -p fast"),
        ("pbs", "#PBS -q fast"),
        ("sge", "#$ -q fast"),
        ("lsf", "#BSUB -q fast"),
    ],
)
def test_a_batch_script_keeps_its_arguments_whole(awkward, kind, header):
    pytest.importorskip("dask_jobqueue", reason="needs the extra `slurm`")
    (awkward / "cluster.toml").write_text(f"kind='{kind}'\nqueue='fast'\nworkers.jobs=2")
    request = Request.of(str(awkward / "job.toml"), str(awkward / "cluster.toml"), [], [], False)
    shown = load_target(str(awkward / "cluster.toml")).submission(request).shown()
    assert header in shown
    assert shlex.split(shown.splitlines()[-1])[5] == str(awkward / "job.toml")
    assert not (awkward / "logs").exists()


def test_spark_submit_gets_the_job_whole(awkward):
    request = Request.of(str(awkward / "job.toml"), str(CLUSTERS / "spark.toml"), [], [], False)
    command = load_target(str(CLUSTERS / "spark.toml")).submission(request).command
    assert any(each.endswith("spark-submit") for each in command)
    assert str(awkward / "job.toml") in command


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("kind='slum'", "Choose one of"),
        ("kind='slurm'\nworkers.job=2", "Did you mean 'workers.jobs'"),
        ("kind='slurm'\nworkers.jobs=2\nqueue=\"a\\nb\"", "queue"),
        ("kind='dask'", "'address' is required"),
    ],
)
def test_a_bad_cluster_file_is_named(tmp_path, cluster, message):
    (tmp_path / "cluster.toml").write_text(cluster)
    with pytest.raises(daskshap.InputError, match=f"cluster.toml: .*{message}"):
        load_target(str(tmp_path / "cluster.toml"))
