"""Submissions through `spark-submit`."""

import os

import pytest

from daskshap.submit.submission import Request
from daskshap.submit.targets import load_target
from tests.submit.submitting import CLUSTERS, assert_ran, submit


def test_spark_submit(awkward, java):
    fresh = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    code, log = submit(awkward, (CLUSTERS / "spark.toml").read_text(), "--wait", env=fresh)
    assert code == 0, log.read_text()
    assert_ran(awkward, log, "spark")


def test_spark_submit_gets_the_job_whole(awkward):
    request = Request.of(str(awkward / "job.toml"), str(CLUSTERS / "spark.toml"), [], [], False)
    command = load_target(str(CLUSTERS / "spark.toml")).submission(request).command
    assert any(each.endswith("spark-submit") for each in command)
    assert str(awkward / "job.toml") in command


@pytest.mark.parametrize("command", ["submit", "run"])
@pytest.mark.parametrize(
    ("master", "conf", "said"),
    [
        ("local", '"spark.submit.deployMode" = "cluster"', "deployMode\" is 'cluster'"),
        ("sc://localhost", '"spark.executor.memory" = "2g"', "Remove [conf]"),
    ],
)
def test_a_conf_that_cannot_hold_is_refused(awkward, call, command, master, conf, said):
    cluster = awkward / "cluster.toml"
    cluster.write_text(f'kind = "spark"\nmaster = "{master}"\n[conf]\n{conf}')
    code, _, error = call(command, awkward / "job.toml", "--cluster", cluster, "--dry-run")
    assert code == 2
    assert said in error and len(error.splitlines()) == 1


def test_client_mode_is_pinned_and_may_be_named(awkward, call):
    cluster = awkward / "cluster.toml"
    cluster.write_text(
        (CLUSTERS / "spark.toml").read_text() + '"spark.submit.deployMode" = "client"'
    )
    code, shown, _ = call("submit", awkward / "job.toml", "--cluster", cluster, "--dry-run")
    assert code == 0 and "--deploy-mode client" in shown
