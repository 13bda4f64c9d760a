"""Submissions to batch schedulers."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from daskshap.errors import InputError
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


def test_slurm_with_a_banner_names_its_job_and_cancels_its_workers(awkward, slurm, tmp_path):
    banner = "echo 2031; echo 80% of your hours are used"
    wrapper = f'#!/bin/sh\n{banner}\n{shutil.which("sbatch")} "$@"\ncode=$?\n{banner}\nexit $code'
    (tmp_path / "sbatch").write_text(wrapper)
    (tmp_path / "sbatch").chmod(0o755)
    env = slurm | {"PATH": f"{tmp_path}:{slurm['PATH']}"}
    # The node has room for one of these, so the other waits until it is cancelled.
    cluster = "kind='slurm'\nsetup=['echo I am $SLURM_JOB_ID.']\n"
    (awkward / "cluster.toml").write_text(f"{cluster}workers.jobs=2\nworkers.memory='8GB'")
    files = (awkward / "job.toml", "--cluster", awkward / "cluster.toml")
    done = jobs.command("submit", *files, "--wait", env=env)
    assert done.returncode == 0, done.stderr
    number, log = re.search(r"Job id: (.*)\nLog: (.*)", done.stdout).groups()
    assert f"I am {number}." in Path(log).read_text()
    jobs.wait_for(lambda: not subprocess.check_output(["squeue", "-h"], env=slurm), 30)


def header(folder, kind, settings):
    pytest.importorskip("dask_jobqueue", reason="needs the extra `slurm`")
    (folder / "cluster.toml").write_text(f"kind='{kind}'\nworkers.jobs=2\n{settings}")
    request = Request.of(str(jobs.job_file(folder)), str(folder / "cluster.toml"), [], [], False)
    script = load_target(str(folder / "cluster.toml")).submission(request).stdin
    return [line.partition(" ")[2] for line in script.splitlines()[1:] if line.startswith("#")]


@pytest.mark.parametrize(
    ("kind", "named", "wanted"),
    [
        ("slurm", "-J", {"-A ml", "--cpus-per-task=4", "--mem=8G"}),
        ("pbs", "-N", {"-A ml", "-l select=1:ncpus=4:mem=8192MB"}),
        ("sge", "-N", {"-P ml", "-pe smp 4", "-l mem_free=2048M", "-S /bin/bash"}),
        ("lsf", "-J", {'-P "ml"', "-n 4", '-R "span[hosts=1]"', '-R "rusage[mem=2048MB]"'}),
    ],
)
def test_every_key_is_requested(tmp_path, kind, named, wanted):
    lines = header(tmp_path, kind, "account='ml'\ndriver.cores=4\ndriver.memory='8GiB'")
    assert set(lines) >= wanted
    assert lines[0].startswith(f"{named} daskshap-job-")


@pytest.mark.parametrize(
    ("kind", "walltime", "wanted"),
    [
        ("slurm", "1-12", "-t 1-12"),
        ("slurm", "90", "-t 90"),
        ("pbs", "1-12:30:15", "-l walltime=36:30:15"),
        ("pbs", "30:00", "-l walltime=30:00"),
        ("sge", "2-00:30", "-l h_rt=48:30:00"),
        ("sge", "3600", "-l h_rt=3600"),
        ("lsf", "1-12", "-W 36:00"),
        ("lsf", "04:00:00", "-W 04:00"),
        ("lsf", "00:00:30", "-W 00:01"),
        ("lsf", "01:59:01", "-W 02:00"),
        ("lsf", "4:30", "-W 4:30"),
    ],
)
def test_a_walltime_is_spelt_as_the_scheduler_reads_it(tmp_path, kind, walltime, wanted):
    assert wanted in header(tmp_path, kind, f"driver.walltime='{walltime}'")


def test_a_site_names_its_slots_and_memory(tmp_path):
    settings = "parallel_environment='omp*'\nmemory_resource='h_data'\n"
    lines = header(tmp_path, "sge", f"{settings}driver.cores=3\ndriver.memory='1GiB'")
    assert {"-pe omp* 3", "-l h_data=342M"} <= set(lines)
    assert not any("-pe" in line for line in header(tmp_path, "sge", settings))


@pytest.mark.parametrize(
    ("kind", "own", "mark"),
    [
        ("sge", "-pe threads 4", "-pe"),
        ("sge", "-l arch=lx-amd64,mem_free=1G", "mem_free"),
        ("sge", "-S /usr/local/bin/bash", "-S"),
        ("lsf", '-R "rusage[tmp=5:mem=100]"', "rusage"),
    ],
)
def test_a_users_directive_replaces_ours(tmp_path, kind, own, mark):
    lines = header(tmp_path, kind, f"driver.cores=4\ndriver.directives=['{own}']")
    assert [line for line in lines if mark in line] == [own]


@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        ("slurm", "parallel_environment='smp'", "parallel_environment is only for kind = 'sge'"),
        ("lsf", "memory_resource='mem'", "memory_resource is only for kind = 'sge'"),
        ("sge", "parallel_environment='smp 4'", "parallel_environment is 'smp 4'"),
        ("pbs", "driver.walltime='4h'", "driver.walltime: .*HH:MM:SS"),
        ("pbs", "driver.walltime='1-2-3'", "driver.walltime: .*HH:MM:SS"),
    ],
)
def test_a_bad_key_is_named(tmp_path, kind, setting, message):
    with pytest.raises(InputError, match=message):
        header(tmp_path, kind, setting)
