"""`daskshap status`, of runs that go on, finish, fail and are killed."""

import json
import shutil
import subprocess
import sys
import threading

import pytest

import daskshap
from daskshap.runs import progress, working
from daskshap.storage import Folder
from daskshap.store import lease
from daskshap.store import status as stored
from tests import jobs


@pytest.fixture
def status(call):
    def asked():
        code, shown, error = call("status", "out", "--json")
        assert code == 0, error
        return json.loads(shown), call("status", "out")[1]

    return asked


@pytest.fixture
def held(tmp_path, table, monkeypatch):
    """A run that waits before the third of its six files, until it is called."""
    monkeypatch.setattr("daskshap.scan.shards.TASK_SECONDS", 0)
    monkeypatch.setattr(progress, "_BEAT_SECONDS", 0.02)
    explain, shards, released = working.explain_shard, [], threading.Event()

    def waiting(*arguments):
        shards.append(arguments)
        if len(shards) == 3:
            released.wait()
        return explain(*arguments)

    def release():
        released.set()
        run.join()

    monkeypatch.setattr(working, "explain_shard", waiting)
    run = threading.Thread(target=jobs.run, args=[tmp_path])
    run.start()
    folder = Folder(str(tmp_path / "out"))
    try:
        jobs.wait_for(lambda: (found := stored.latest(folder)) and found.rows_explained == 200)
        yield release
    finally:
        release()


def test_a_running_job_shows_its_progress_and_then_its_report(held, status):
    found, text = status()
    assert (found["state"], found["step"], found["error"]) == ("running", "explaining", None)
    assert "Explained: 200 of 600 new rows (33%)" in text and "Report" not in text
    held()
    found, text = status()
    assert (found["state"], found["rows_explained"]) == ("finished", 600)
    assert text.startswith("Finished at") and "out/report.html" in text


def test_a_refused_run_does_not_hide_the_one_that_holds_the_folder(tmp_path, held, status):
    with pytest.raises(daskshap.RunError, match="another run"):
        jobs.run(tmp_path)
    assert status()[0]["state"] == "running"
    held()
    assert status()[0]["state"] == "finished"


def test_a_run_that_is_not_heard_of_is_lost(held, status, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
    assert status()[0]["state"] == "lost"


@pytest.mark.slow
def test_a_failed_night_shows_its_error_and_log_until_the_next(tmp_path, table, call, status):
    job = jobs.job_file(tmp_path)
    assert call("run", job)[0] == 0
    new = jobs.rows(50, 2, 1, "2024-03-10")
    jobs.write_days(tmp_path / "data", new.assign(wind="calm"))
    code, _, said = call("run", job)
    found, text = status()
    assert code == 2 and found["state"] == "failed"
    assert "calm" in found["error"] and found["error"] in said and found["error"] in text

    jobs.write_days(tmp_path / "data", new)
    assert call("run", job)[0] == 0
    found, text = status()
    assert (found["state"], found["rows_to_explain"], found["error"]) == ("finished", 50, None)
    assert "50 to explain" in found["log"][0]["message"] and "50 to explain" in text
    assert len(list((tmp_path / "out/_state/status").iterdir())) == 1


@pytest.mark.slow
def test_a_killed_run_is_lost_at_once_on_its_own_host(tmp_path, table, status):
    jobs.run(tmp_path)
    nobody = f"tcp://127.0.0.1:{jobs.free_port()}"
    job = jobs.job_file(tmp_path, cluster__engine="dask", cluster__address=nobody)
    with subprocess.Popen([sys.executable, "-m", "daskshap", "run", job]) as driver:
        try:
            jobs.wait_for(lambda: status()[0]["pid"] == driver.pid)
        finally:
            driver.kill()
    found, text = status()
    assert found["state"] == "lost" and "Run again" in text


def test_a_dry_run_leaves_the_status_alone(tmp_path, table, call, status):
    jobs.run(tmp_path)
    before = status()[0]
    assert call("run", jobs.job_file(tmp_path), "--dry-run")[0] == 0
    assert status()[0] == before


def test_a_folder_with_no_status_says_why(tmp_path, table, call):
    for folder in ("absent", "data"):
        code, _, error = call("status", folder)
        assert code == 2 and "no run has begun" in error
    jobs.run(tmp_path)
    [file] = (tmp_path / "out/_state/status").iterdir()
    for spoil in (lambda: file.write_bytes(b"{"), lambda: shutil.rmtree(file.parent)):
        spoil()
        code, _, error = call("status", "out")
        assert code == 2 and "kept no status" in error


def test_a_status_that_cannot_be_written_fails_no_run(tmp_path, table, monkeypatch):
    def refuse(*_):
        raise OSError("no")

    monkeypatch.setattr(progress, "write", refuse)
    jobs.assert_explains(jobs.run(tmp_path), table)
