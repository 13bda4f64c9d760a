"""What the tests of all targets share."""

import re
from pathlib import Path

import daskshap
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
