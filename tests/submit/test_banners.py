"""A site's banner around a scheduler's answer. A script stands in for the scheduler."""

import os
import re

import pytest

from daskshap.config.job import Job
from daskshap.errors import RunError
from daskshap.submit.submission import Request
from daskshap.submit.targets import load_target
from tests import jobs

pytest.importorskip("dask_jobqueue", reason="needs the extra `slurm`")
pytestmark = pytest.mark.slow

# The commands that submit and cancel, the answer, and the id in it.
ANSWERS = {
    "slurm": ("sbatch", "scancel", "Submitted batch job 4711", "4711"),
    "pbs": ("qsub", "qdel", "4711.pbs01.site", "4711.pbs01.site"),
    "sge": ("qsub", "qdel", 'Your job 4711 ("daskshap-job-1") has been submitted', "4711"),
    "lsf": ("bsub", "bkill", "Job <4711> is submitted to default queue <q2>.", "4711"),
}
BANNER = "Welcome\n\n2031\n12.5\nCaf\xe9 closed on 2031-05-04. Job 99 used 80% of 500.hours\n"
every_kind = pytest.mark.parametrize("kind", ANSWERS)
waiting_or_not = pytest.mark.parametrize("wait", [False, True])


class Site:
    def __init__(self, folder):
        self.folder, self.printed = folder, []

    def answers(self, kind, output, then="exit 0", workers=1):
        submit, cancel = ANSWERS[kind][:2]
        (self.folder / "output").write_text(output, encoding="latin-1")
        for name, body in {
            submit: f"cat > input\ncat output\n{then}",
            cancel: 'echo "$@" >> cancelled',
        }.items():
            (self.folder / name).write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\n{body}\n')
            (self.folder / name).chmod(0o755)
        (self.folder / "cluster.toml").write_text(f"kind = '{kind}'\nworkers.jobs = {workers}")
        self.target = load_target(str(self.folder / "cluster.toml"))

    def submit(self, wait):
        def echo(text):
            self.printed.append(re.match("Job id: (.*)", text)[1])
            (self.folder / "printed").touch()

        request = Request.of(str(jobs.job_file(self.folder)), "cluster.toml", [], [], wait)
        return self.target.submission(request).send(echo)

    def start_workers(self):
        """And stop them again."""
        with self.target.joined(Job.load(jobs.job_file(self.folder)))[1]():
            pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return Site(tmp_path)


@every_kind
@waiting_or_not
@pytest.mark.parametrize(("before", "after"), [(0, 0), (1, 0), (0, 1), (1, 2000)])
def test_the_id_is_found_among_banners(site, capsys, kind, wait, before, after):
    *_, answer, number = ANSWERS[kind]
    # The job ends only once its id is shown.
    ending = "timeout 60 sh -c 'until [ -e printed ]; do sleep 0.01; done' && exit 3"
    site.answers(kind, f"{BANNER * before}{answer}\n{BANNER * after}", ending if wait else "")
    assert site.submit(wait) == (3 if wait else 0)
    assert site.printed == [number]
    assert capsys.readouterr().err.count("Welcome") == before + after


@every_kind
@waiting_or_not
def test_a_refusal_is_not_hidden_by_a_banner(site, capsys, kind, wait):
    site.answers(kind, f"{BANNER}No such queue\n", "exit 1")
    with pytest.raises(RunError, match="refused the job"):
        site.submit(wait)
    assert not site.printed and "No such queue" in capsys.readouterr().err


@waiting_or_not
@pytest.mark.parametrize("answer", ["4711", "4711;east"])
def test_a_bare_id_is_found(site, wait, answer):
    site.answers("slurm", f"80% used\n{answer}\nDown on 4 May\n", "exit 2" if wait else "")
    assert site.submit(wait) == (2 if wait else 0)
    assert site.printed == ["4711"]


def test_a_queued_job_with_no_clear_id_is_not_called_refused(site):
    site.answers("slurm", f"{BANNER}4711\n")
    assert site.submit(wait=False) == 0
    assert site.printed == ["unknown; see above"]


@every_kind
def test_workers_are_cancelled_by_their_own_id(site, kind):
    *_, answer, number = ANSWERS[kind]
    site.answers(kind, f"{BANNER}{answer}\n{BANNER}")
    site.start_workers()
    assert set((site.folder / "cancelled").read_text().split()) == {number}


def test_lsf_reads_a_workers_script_from_its_input_and_keeps_a_log(site):
    site.answers("lsf", ANSWERS["lsf"][2])
    site.start_workers()
    assert "#BSUB -o ./" in (site.folder / "input").read_text()


def test_a_worker_with_no_clear_id_cancels_no_other_job(site):
    site.answers("slurm", BANNER)
    with pytest.raises(RunError, match="no clear id"):
        site.start_workers()
    assert not (site.folder / "cancelled").exists()


@every_kind
def test_refused_workers_give_the_reason(site, kind):
    site.answers(kind, BANNER, "echo No such queue >&2; exit 1")
    with pytest.raises(RunError, match="refused the workers: No such queue"):
        site.start_workers()


def test_workers_go_on_if_only_some_are_refused(site):
    site.answers("slurm", "Submitted batch job 4711\n", "mkdir only-one", workers=3)
    site.start_workers()
    assert (site.folder / "cancelled").read_text() == "4711\n"
