"""Random histories of real tables, against a plain model of the promises.

`DASKSHAP_TEST_SEEDS` sets how many there are.
"""

import multiprocessing
import os
import random
import time
from contextlib import suppress

import pytest

import daskshap
from tests.histories.nights import Nights
from tests.tables import stores

NIGHTS = 8
SEEDS = int(os.environ.get("DASKSHAP_TEST_SEEDS", 50))
# An erasure with or after a reload that was kept; and a compacted output in which a row stands
# twice, by two models or in two partitions.
RARE = (147, 282, 472, 617, 782, 203, 567)

pytestmark = pytest.mark.usefixtures("no_page")


def seeds(count, quick=0, also=()):
    chosen = sorted({*range(count), *also})
    return [pytest.param(x, marks=[] if x < quick else [pytest.mark.slow]) for x in chosen]


@pytest.mark.parametrize("seed", seeds(SEEDS, quick=2, also=RARE))
def test_any_history(tmp_path, seed, monkeypatch):
    if seed % 2:  # several pieces to a file, parts to a night and buckets to a match
        monkeypatch.setattr("daskshap.scan.inspection._MOST_PIECE_ROWS", 30)
        monkeypatch.setattr("daskshap.scan.shards._MOST_SHARD_ROWS", 70)
        monkeypatch.setattr("daskshap.runs.reconciling._BUCKET_ROWS", 250)
    nights = Nights(tmp_path, seed)
    for night in range(NIGHTS):
        only, overwrite = nights.next_night(night)
        nights.others_touch_the_output()
        if results := nights.run(only, overwrite):
            explained, dropped, retained = nights.settle(results, only, overwrite)
            last_run = results.manifest["last_run"]
            assert (last_run["rows_explained"], last_run["rows_dropped"]) == (explained, dropped)
            assert only or last_run["rows_retained"] == retained


def run_in_child(job, only, overwrite, environment, started):
    os.environ.update(environment)
    daskshap.runs.committing.page = lambda _: ""
    started.set()
    with suppress(daskshap.InputError):
        daskshap.run(job, overwrite=overwrite, only=only)


def nights_with_kills(nights, seed, longest):
    processes, moments, killed = multiprocessing.get_context("forkserver"), random.Random(seed), 0
    processes.set_forkserver_preload(["tests.histories.warm"])
    for night in range(NIGHTS // 2 + 1):
        only, overwrite = nights.next_night(night)
        before, started = nights.snapshot()[1], processes.Event()
        arguments = (nights.job(), nights.period(only), overwrite, dict(os.environ), started)
        child = processes.Process(target=run_in_child, args=arguments)
        child.start()
        started.wait()
        # If every run so far has been too quick for us, the last is killed early.
        child.join(moments.uniform(0, longest if killed or night < NIGHTS // 2 else 0.01))
        child.kill()
        child.join()
        assert child.exitcode in (0, -9)
        killed += child.exitcode == -9
        if nights.snapshot()[1] != before:  # it has committed
            nights.settle(daskshap.open_results(nights.output), only, overwrite)
        elif before:
            found = nights.found(daskshap.open_results(nights.output))
            assert {x: sorted(y) for x, y in found.items()} == {
                x: sorted(y) for x, y in nights.record.rows.items()
            }
        begun = time.monotonic()
        if results := nights.run(only, overwrite):
            nights.settle(results, only, overwrite)
            longest = max(longest / 2, 1.5 * (time.monotonic() - begun))
    assert killed


@pytest.mark.parametrize("seed", seeds(SEEDS * 18 // 100))
def test_any_history_with_kills(tmp_path, seed):
    nights_with_kills(Nights(tmp_path, 10_000 + seed), seed, 0.4)


@pytest.fixture(scope="module")
def s3():
    with stores.emulated("s3") as store:
        store.fs.mkdir("histories")
        yield store


@pytest.mark.parametrize("seed", seeds(SEEDS * 2 // 100))
def test_any_history_with_kills_on_an_object_store(tmp_path, seed, s3):
    nights_with_kills(Nights(tmp_path, 20_000 + seed, f"s3://histories/{seed}"), seed, 2)
