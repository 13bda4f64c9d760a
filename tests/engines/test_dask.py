import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import dask
import pytest
import threadpoolctl
from distributed import Client, LocalCluster

import daskshap
from daskshap.engines.dask import DaskEngine
from tests import jobs


@pytest.fixture
def empty_cluster():
    with (
        LocalCluster(
            n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


@pytest.mark.slow
def test_a_worker_may_join_late_and_the_client_stays_open(tmp_path, table, empty_cluster):
    cluster, client = empty_cluster
    threading.Timer(1.5, cluster.scale, [1]).start()
    jobs.assert_explains(jobs.run(tmp_path, client=client), table)
    assert client.submit(abs, -1).result() == 1


@pytest.mark.slow
def test_no_worker_is_said_in_time(tmp_path, table, empty_cluster):
    with pytest.raises(daskshap.RunError, match="no worker arrived in 1 seconds"):
        jobs.run(tmp_path, client=empty_cluster[1], cluster__timeout=1)


def test_an_absent_scheduler_is_named(tmp_path, table):
    address = f"tcp://127.0.0.1:{jobs.free_port()}"
    with pytest.raises(daskshap.RunError, match=f"cannot reach the Dask scheduler at {address}"):
        jobs.run(tmp_path, cluster__engine="dask", cluster__address=address, cluster__timeout=1)


@pytest.mark.slow
def test_a_scheduler_may_start_late(tmp_path, table, monkeypatch):
    monkeypatch.setattr("daskshap.engines.dask._CONNECT_SECONDS", 1)
    port = jobs.free_port()
    settings = {"host": "127.0.0.1", "scheduler_port": port, "dashboard_address": None}
    with ThreadPoolExecutor(1) as pool:
        address = f"tcp://127.0.0.1:{port}"
        run = pool.submit(jobs.run, tmp_path, cluster__engine="dask", cluster__address=address)
        assert not wait([run], 5).done
        with LocalCluster(n_workers=1, **settings):
            jobs.assert_explains(run.result(), table)


@pytest.mark.slow
def test_workers_that_are_all_paused_are_said_in_time():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "10MB"}
    with (
        dask.config.set({"distributed.worker.memory.terminate": False}),
        LocalCluster(n_workers=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        jobs.wait_for(lambda: not cluster.scheduler.running)
        with pytest.raises(daskshap.RunError, match="paused every worker for 1 seconds"):
            DaskEngine(lambda _: client, 1).gather(abs, [-1])


@pytest.mark.slow
def test_a_plain_script_needs_no_main_guard(tmp_path):
    frame = jobs.rows(900, days=450)
    jobs.write_days(tmp_path / "data", frame)
    jobs.job_file(tmp_path, cluster__engine="dask", cluster__workers=2, reduce__by=[])
    (tmp_path / "script.py").write_text(
        "import daskshap\nprint('started')\ndaskshap.run('job.toml')"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr
    assert "dashboard: http://127.0.0.1" in done.stderr
    jobs.assert_explains(daskshap.open_results(tmp_path / "out"), frame)


@pytest.mark.slow
def test_a_cluster_of_threads_gives_the_explainers_values(tmp_path, table):
    settings = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        results = jobs.run(tmp_path, client=client)
    assert results.manifest["last_run"]["engine"] == "dask"
    jobs.assert_explains(results, table)


@pytest.mark.slow
def test_a_small_job_starts_no_cluster(tmp_path, table, monkeypatch):
    monkeypatch.setattr("daskshap.engines.dask.LocalCluster", None)
    jobs.assert_explains(jobs.run(tmp_path, cluster__engine="dask"), table)


def test_standing_workers_take_the_edited_function(tmp_path, table, scheduler):
    table[:4].to_parquet(tmp_path / "background.parquet")
    changes = {"model__path": None, "model__callable": "edited:predict", "data__features": ["wind"]}
    changes |= {"explainer__background": "background.parquet"}
    job = jobs.job_file(tmp_path, cluster__engine="dask", cluster__address=scheduler, **changes)
    (tmp_path / "edited.py").write_text(
        "from scale import BY\npredict = lambda rows: BY * rows.wind"
    )
    for factor in (2, 3):
        (tmp_path / "scale.py").write_text(f"BY = {factor}")
        stored = jobs.values(daskshap.run(job, overwrite=True))
        assert stored["model_output"].tolist() == (factor * table["wind"]).tolist()


def test_a_borrowed_cluster_keeps_its_thread_limits(tmp_path, table, scheduler):
    def limits():
        return {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()}

    with Client(scheduler, set_as_default=False) as client:
        jobs.run(tmp_path, client=client)
        client.run(lambda: threadpoolctl.threadpool_limits(2) and None)
        before = client.run(limits)
        jobs.run(tmp_path, True, client=client)
        after = client.run(limits)
    assert all(before.values())
    assert all(before[worker].items() <= after[worker].items() for worker in before)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Sending large graph")
def test_many_large_tasks_keep_their_places():
    settings = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        items = [bytes(30_000 + at) for at in range(400)]
        assert DaskEngine(lambda _: client, 60).gather(len, items) == list(map(len, items))
