"""A folder of format 2 with two models, retained rows and both kinds of piece goes on whole."""

import itertools
import multiprocessing
import os
import shutil

import pandas as pd
import pytest

import daskshap
from tests import jobs
from tests.life import models

# Days 0 and 1 have left the table. Days 0 to 2 have the first model, and the later ones the second.
STORED = models.rows(4, 20).drop(columns=["y", "rain"])
FIXTURE = jobs.ROOT / "tests" / "fixtures" / "format-2-retrained"
# The oldest XGBoost that we allow saved them. Another release would train other trees.
MODELS = {1: FIXTURE / "first-model.json", 2: FIXTURE / "model.json"}
NEW = jobs.rows(20, 5, 1, "2024-03-08").assign(day=4)


def copy_of_fixture(folder):
    shutil.copytree(FIXTURE, folder)
    for file in (folder / "data").iterdir():
        os.utime(file, (0, 0))  # as when it was written; git keeps no dates
    NEW.to_parquet(folder / "data" / "4.parquet")
    return folder


def assert_whole(results, frame):
    models.assert_explains(results, frame, 1 + (frame["day"] > 2), MODELS.get)


def test_it_goes_on_through_a_compaction_and_an_erasure(tmp_path):
    folder, frame = copy_of_fixture(tmp_path / "job"), pd.concat([STORED, NEW], ignore_index=True)
    assert_whole(daskshap.open_results(folder / "out"), STORED)
    results = daskshap.run(folder / "job.toml")
    assert jobs.counts(results) == (20, 80)
    assert results.manifest["last_run"]["rows_retained"] == 40
    assert_whole(results, frame)
    for file in (folder / "data").iterdir():
        file.unlink()
    frame[40:].drop(45).to_parquet(folder / "data" / "all.parquet")
    results = daskshap.run(folder / "job.toml")
    assert jobs.counts(results) == (0, 99)
    assert_whole(results, frame.drop(45))


def test_a_compaction_on_the_night_of_the_upgrade_doubles_nothing(tmp_path):
    folder = copy_of_fixture(tmp_path / "job")
    for file in (folder / "data").iterdir():
        file.unlink()
    STORED[20:].to_parquet(folder / "data" / "all.parquet")
    results = daskshap.run(folder / "job.toml")
    # Format 2 has no hashes of inputs, so today's model makes sure of its own rows that have moved.
    assert jobs.counts(results) == (20, 60)
    assert_whole(results, STORED)


def run_until(step, job):
    """Die by SIGKILL just before the nth change to a file's name."""
    steps = itertools.count()

    def fatal(change):
        return lambda *paths: os.kill(os.getpid(), 9) if next(steps) == step else change(*paths)

    os.replace, os.remove = fatal(os.replace), fatal(os.remove)
    daskshap.runs.committing.page = lambda _: ""
    daskshap.run(job)


@pytest.mark.slow
def test_a_kill_at_every_step(tmp_path, no_page):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["tests.histories.warm"])
    frame = pd.concat([STORED, NEW], ignore_index=True)
    for step in itertools.count():
        folder = copy_of_fixture(tmp_path / str(step))
        driver = processes.Process(target=run_until, args=(step, folder / "job.toml"))
        driver.start()
        driver.join()
        meanwhile = jobs.values(daskshap.open_results(folder / "out"))
        assert meanwhile["id"].tolist() in (sorted(STORED["id"]), sorted(frame["id"]))
        results = daskshap.run(folder / "job.toml")
        assert jobs.counts(results)[1] >= 80
        assert_whole(results, frame)
        if driver.exitcode != -9:
            break
    assert driver.exitcode == 0 and step > 20
