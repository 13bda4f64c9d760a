"""Submissions to batch schedulers."""

import shlex
import subprocess

import pytest

from daskshap.submit.submission import Request
from daskshap.submit.targets import load_target
from tests import jobs
from tests.submit.submitting import CLUSTERS, assert_ran, submit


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
