"""Real processes, killed at seeded points."""

import errno
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest

import daskshap
from daskshap.engines.broadcast import Broadcast
from daskshap.runs import working
from daskshap.scan import shards
from daskshap.storage import Folder
from tests import jobs
from tests.jobs import claimed

SLOW_MODEL = """
import os, pathlib, signal, time
HERE = pathlib.Path(__file__).parent
CALLS = [0]

def predict(rows):
    CALLS[0] += 1
    if os.getppid() != int(os.environ["TEST_PID"]):  # a worker, not the driver
        (HERE / "working").touch()
        time.sleep(60 * (HERE / "stall").exists())
        for fuse in HERE.glob(f"die-*-{CALLS[0]}"):
            fuse.rename(HERE / f"died-{fuse.name}")
            os.kill(os.getpid(), signal.SIGKILL)
    return rows["wind"] * rows["hour"] + rows["noise"]
"""


def run_until(step, sections, overwrite):
    """Die by SIGKILL just before the nth change to a file's name."""
    steps = itertools.count()

    def fatal(change):
        return lambda *paths: os.kill(os.getpid(), 9) if next(steps) == step else change(*paths)

    shards._MOST_SHARD_ROWS = 100
    os.replace, os.remove = fatal(os.replace), fatal(os.remove)
    daskshap.run(daskshap.Job(**sections), overwrite=overwrite)


@pytest.mark.slow
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_killed_driver_loses_nothing(tmp_path, overwrite):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "daskshap.runs.night"])
    frame, killed, reused = jobs.rows(300, days=3), 0, set()
    jobs.write_days(tmp_path / "data", frame)
    last = jobs.values(jobs.run(tmp_path))
    for step in np.cumsum(np.random.default_rng(int(overwrite)).integers(1, 7, 40)):
        frame = frame.assign(wind=frame["wind"] + 0.5)
        jobs.write_days(tmp_path / "data", frame)
        driver = processes.Process(
            target=run_until, args=(step, jobs.sections(tmp_path), overwrite)
        )
        driver.start()
        driver.join()
        meanwhile = daskshap.open_results(tmp_path / "out")
        if not jobs.values(meanwhile).equals(last):
            assert jobs.values(meanwhile)["id"].equals(last["id"])
            assert jobs.values(meanwhile)["phi_wind"].mean() == pytest.approx(
                meanwhile.importance().set_index("feature")["mean"]["wind"]
            )
        results = jobs.run(tmp_path, overwrite)
        jobs.assert_explains(results, frame)
        last, killed = jobs.values(results), killed + (driver.exitcode == -9)
        reused.add(jobs.counts(results)[1])
        if driver.exitcode == 0:
            break
    assert driver.exitcode == 0 and killed >= 10
    assert 300 in reused and reused & {100, 200}


@pytest.fixture
def slow_job(tmp_path, monkeypatch):
    """Enough work for a real local cluster."""
    monkeypatch.setenv("TEST_PID", str(os.getpid()))
    frame = jobs.rows(3000)
    jobs.write_days(tmp_path / "data", frame)
    frame[:1500].to_parquet(tmp_path / "background.parquet")
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    return jobs.job_file(
        tmp_path,
        model__path=None,
        model__callable="slow:predict",
        data__features=["wind", "hour", "noise"],
        explainer__background="background.parquet",
        explainer__method="exact",
        cluster__engine="dask",
        cluster__workers=2,
    )


@pytest.mark.slow
def test_killed_workers_are_replaced(tmp_path, slow_job):
    calm = jobs.command(
        "run", slow_job, "--set", "cluster.engine=serial", "--set", "output.path=calm"
    )
    for at, call in enumerate(np.random.default_rng(0).choice(range(1, 100), 4, replace=False)):
        (tmp_path / f"die-{at}-{call}").touch()
    done = jobs.command("run", slow_job)
    assert (calm.returncode, done.returncode) == (0, 0), done.stderr
    assert len(list(tmp_path.glob("died-*"))) == 4
    jobs.assert_same(*(daskshap.open_results(tmp_path / name) for name in ("out", "calm")))


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["Ctrl-C", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_workers(tmp_path, slow_job, stop):
    (tmp_path / "stall").touch()
    driver = subprocess.Popen(
        [sys.executable, "-m", "daskshap", "run", slow_job],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        jobs.wait_for((tmp_path / "working").exists)
        workers = psutil.Process(driver.pid).children(recursive=True)
        with (
            pytest.raises(daskshap.RunError, match="another run"),
            claimed(Folder(str(tmp_path / "out"))),
        ):
            pass
        os.killpg(driver.pid, signal.SIGINT) if stop == "Ctrl-C" else driver.send_signal(
            getattr(signal, stop)
        )
        said = driver.communicate(timeout=40)[1]
        assert len(workers) >= 2
        jobs.wait_for(lambda: not any(map(alive, workers)), 20)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
    if stop != "SIGKILL":
        assert driver.returncode == 1
        assert "Finished work is kept" in said and "Traceback" not in said
    with claimed(Folder(str(tmp_path / "out"))):
        pass


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def failing(monkeypatch, number, times):
    calls, real = itertools.count(), os.fsync

    def fsync(descriptor):
        if next(calls) in times:
            raise OSError(number, os.strerror(number))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("daskshap.retries._PAUSES", (0, 0, 0))


def test_passing_io_errors_are_retried(tmp_path, table, monkeypatch, no_pauses):
    failing(monkeypatch, errno.EIO, {0, 4, 5, 21, 24})
    jobs.assert_explains(jobs.run(tmp_path), table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "message"), [(errno.ENOSPC, "is full"), (errno.EIO, "4 times in a row")]
)
def test_lasting_storage_faults_are_clear_and_keep_finished_work(
    tmp_path, table, monkeypatch, no_pauses, number, message
):
    real, calls = working.explain_shard, itertools.count()

    def failing_from_the_third(*arguments):
        if next(calls) == 2:
            failing(patch, number, range(1000))
        return real(*arguments)

    monkeypatch.setattr("daskshap.scan.shards._MOST_SHARD_ROWS", 100)
    with monkeypatch.context() as patch, pytest.raises(daskshap.RunError, match=message):
        patch.setattr(working, "explain_shard", failing_from_the_third)
        jobs.run(tmp_path)
    assert jobs.counts(jobs.run(tmp_path)) == (400, 200)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [lambda good: good[:-20], lambda good: good[:4] + bytes(300) + good[304:]],
    ids=["footer", "pages"],
)
def test_a_corrupt_file_fails_by_name_or_is_skipped_and_tried_again(tmp_path, table, damage):
    file = tmp_path / "data" / "date=2024-03-09" / "part.parquet"
    good = file.read_bytes()
    file.write_bytes(damage(good))
    with pytest.raises(
        daskshap.InputError, match=r"date=2024-03-09/part.parquet: it is not a readable"
    ):
        jobs.run(tmp_path)
    results = jobs.run(tmp_path, data__on_error="skip")
    jobs.assert_explains(results, table[:500])
    assert [each["file"] for each in results.manifest["inputs"]["skipped"]] == [
        "date=2024-03-09/part.parquet"
    ]
    assert "date=2024-03-09/part.parquet" in (tmp_path / "out" / "report.html").read_text()
    file.write_bytes(good)
    assert jobs.counts(jobs.run(tmp_path, data__on_error="skip")) == (100, 500)


def test_an_altered_broadcast_is_never_unpickled(tmp_path, monkeypatch):
    broadcast = Broadcast.of("model", Folder(str(tmp_path)))
    monkeypatch.setattr("daskshap.engines.broadcast._OPENED", {})
    (tmp_path / broadcast.name).write_bytes(b"something else")
    with pytest.raises(daskshap.RunError, match="changed"):
        broadcast.open()
