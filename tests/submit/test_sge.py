"""Submissions to a real Grid Engine, whose jobs run on two hosts."""

import re
from pathlib import Path

import daskshap
from tests import jobs
from tests.submit.drifting import drifting
from tests.submit.submitting import CLUSTERS, assert_ran


def submit(sge, folder, cluster, *flags):
    (folder / "cluster.toml").write_text(cluster)
    done = sge.hub.daskshap(
        "submit", folder / "job.toml", "--cluster", folder / "cluster.toml", *flags
    )
    found = re.search(r"Job id: (\d+)\nLog: (.*)", done.stdout)
    assert found, done.stderr
    return done.returncode, found[1], Path(found[2])


def test_a_job_gets_its_cores_and_memory_and_leaves_no_worker(awkward, sge):
    # The workers are held. One is never released, so only cancelling can remove it.
    cluster = """
        kind = "sge"
        interface = "eth0"
        parallel_environment = "threads"
        driver.cores = 2
        driver.memory = "1GiB"
        workers.cores = 2
        workers.memory = "3GiB"
        workers.walltime = "1-00:30"
        workers.jobs = 2
        driver.directives = ["-l hostname=node1"]
        workers.directives = ["-l hostname=node2", "-h"]
    """
    code, driver, log = submit(sge, awkward, cluster)
    assert code == 0
    jobs.wait_for(lambda: len(sge.jobs()) == 3)
    first, second = sorted(sge.jobs().keys() - {driver})
    for number, wanted in {
        driver: {"mem_free=512M", "h_rt=14400"},
        first: {"mem_free=1536M", "h_rt=88200"},
    }.items():
        request = sge.request(number)
        assert request["parallel environment"] == "threads range: 2"
        assert set(request["hard resource_list"].split(",")) >= wanted

    [key] = log.parent.glob(".daskshap-tls-*")
    assert key.stat().st_mode & 0o077 == 0
    sge.hub.run("qrls", first)
    jobs.wait_for(lambda: sge.jobs() == {driver: "node1", first: "node2", second: None})
    jobs.wait_for(lambda: driver not in sge.jobs(), 240)
    assert_ran(awkward, log, "dask")
    said = "".join(each.read_text() for each in log.parent.glob("daskshap-worker*"))
    assert "tls://" in said and "tcp://" not in said and not key.exists()
    jobs.wait_for(lambda: not sge.jobs())
    jobs.wait_for(lambda: "dask_worker" not in sge.nodes[1].run("ps", "-eww", "-o", "args").stdout)


def test_the_example_adapts_and_waits(awkward, sge):
    cluster = (CLUSTERS / "sge.toml").read_text()
    cluster = cluster.replace('# interface = "ib0"', 'interface = "eth0"')
    cluster = cluster.replace("jobs = 8", "maximum_jobs = 1").replace("cores = 1", "cores = 2")
    code, _, log = submit(sge, awkward, cluster, "--wait")
    assert code == 0, log.read_text()
    assert_ran(awkward, log, "dask")
    jobs.wait_for(lambda: not sge.jobs())


def test_an_incident_is_3_with_workers_that_find_the_driver_by_name(tmp_path, sge):
    jobs.write_days(tmp_path / "data", drifting())
    jobs.job_file(tmp_path, drift__reference=4, reduce__by=[])
    cluster = """
        kind = "sge"
        host = "node1"
        workers.jobs = 1
        driver.directives = ["-l hostname=node1"]
        workers.directives = ["-l hostname=node2"]
    """
    code, _, log = submit(sge, tmp_path, cluster, "--wait", "--fail-on-incident")
    assert code == 3, log.read_text()
    jobs.assert_explains(daskshap.open_results(tmp_path / "out"), drifting())
    jobs.wait_for(lambda: not sge.jobs())


def test_a_bad_job_is_2_and_a_refusal_names_the_key(awkward, sge):
    cluster = "kind = 'sge'\nworkers.jobs = 1\nworkers.cores = 2\n"
    code, _, log = submit(sge, awkward, cluster, "--wait", "--set", "model.path=absent")
    assert code == 2 and "cannot read the model" in log.read_text()

    code, _, log = submit(sge, awkward, cluster + "parallel_environment = 'absent'", "--wait")
    assert code == 1 and "Traceback" not in log.read_text()
    assert re.search('refused the workers.*"absent".*set parallel_environment', log.read_text())
    jobs.wait_for(lambda: not sge.jobs())
