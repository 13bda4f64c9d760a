"""Submissions through `spark-submit`."""

import os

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
