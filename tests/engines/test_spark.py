import os
import subprocess
import sys

import pandas as pd
import pytest

import daskshap
from tests import jobs
from tests.oracles import assert_close


def check_frames(session):
    frame, explainer = jobs.rows().assign(**{"a.b": 1}), daskshap.Explainer(jobs.model())
    remote = session.createDataFrame(frame.replace({float("nan"): None})).repartition(3)
    found = daskshap.explain(remote, explainer, keep=["id", "ts", "a.b"])
    assert isinstance(found, type(remote))
    found = found.toPandas().sort_values("id")
    assert found["id"].tolist() == frame["id"].tolist()
    assert_close(found.filter(like="phi_").to_numpy(), explainer(frame).values, 1e-12)
    ours, expected = (
        daskshap.summarize(each, explainer, "ts", by="gate", interactions=True)
        for each in (remote, frame)
    )
    pd.testing.assert_frame_equal(ours.windows(), expected.windows())
    pd.testing.assert_frame_equal(ours.interactions(), expected.interactions())


def test_without_pyspark_the_extra_is_named(tmp_path, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.errors", None)
    with pytest.raises(daskshap.InputError, match="extra `spark`"):
        jobs.run(tmp_path, cluster__engine="spark")


def test_frames(spark):
    check_frames(spark)


def test_we_read_sparks_files_and_it_reads_ours(tmp_path, spark):
    frame = jobs.rows()
    spark.createDataFrame(frame.replace({float("nan"): None})).write.partitionBy("carrier").parquet(
        str(tmp_path / "data")
    )
    jobs.assert_explains(jobs.run(tmp_path, data__timezone="Asia/Tokyo"), frame)
    frame.assign(ts=frame["ts"].dt.as_unit("ns")).to_parquet(tmp_path / "fine.parquet")
    jobs.run(tmp_path, data__path=tmp_path / "fine.parquet", output__path=tmp_path / "fine")
    for out in ("out", "fine"):
        back = spark.read.parquet(str(tmp_path / out / "values")).toPandas().sort_values("id")
        assert back["ts"].tolist() == frame["ts"].dt.tz_localize(None).tolist()


def test_a_job_leaves_the_users_session_fit_for_their_models(tmp_path, table, spark):
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.linalg import Vectors

    jobs.run(tmp_path, client=spark)
    rows = spark.createDataFrame([(Vectors.dense(x), x) for x in (0.0, 1.0)], ["features", "label"])
    scored = LogisticRegression(maxIter=2).fit(rows).transform(rows).collect()
    assert [row["prediction"] for row in scored] == [0, 1]


def test_frames_and_jobs_under_spark_connect(tmp_path, table, java):
    settings = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    fresh = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    done = subprocess.run(
        [sys.executable, "-m", "tests.engines.test_spark", jobs.job_file(tmp_path)],
        cwd=jobs.ROOT,
        env=fresh | settings,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    results = daskshap.open_results(tmp_path / "out")
    assert results.manifest["last_run"]["engine"] == "spark"
    jobs.assert_explains(results, table)


if __name__ == "__main__":  # one process cannot hold both a classic session and a Connect one
    from pyspark.sql import SparkSession

    local = {"spark.ui.enabled": "false", "spark.connect.grpc.binding.address": "127.0.0.1"}
    connected = SparkSession.builder.remote("local[2]").config(map=local).getOrCreate()
    assert "connect" in type(connected).__module__
    check_frames(connected)
    daskshap.run(sys.argv[1], connected)
    connected.stop()
