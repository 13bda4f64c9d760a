import os
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import daskshap
from daskshap.config.sections import ClusterSection
from daskshap.engines.spark.engine import SparkEngine
from tests import jobs, spark_jobs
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


def test_failed_tasks_are_one_line_and_leave_the_session_usable(spark):
    engine = SparkEngine(ClusterSection(), spark)
    with pytest.raises(daskshap.RunError, match=r"^a Python worker died.*memoryOverhead.*kept.$"):
        engine.gather(os._exit, [9])
    with pytest.raises(daskshap.RunError, match=r"^Spark failed: ZeroDivisionError: .*kept.$"):
        engine.gather(lambda number: 1 / number, [0])
    assert engine.gather(abs, [-1, -2]) == [1, 2]
    engine.close()


def test_one_death_of_a_worker_is_survived_quietly(tmp_path, java):
    job = spark_jobs.write(tmp_path, 20, cluster__workers=1)
    (tmp_path / "die-once").touch()
    done = jobs.command("run", job, env=spark_jobs.fresh_environment())
    assert done.returncode == 0 and "\tat " not in done.stderr, done.stderr
    assert not (tmp_path / "die-once").exists()
    spark_jobs.assert_equals_serial(tmp_path)


def test_a_dead_jvm_is_one_line(tmp_path, java):
    command = [sys.executable, "-m", "daskshap", "run", spark_jobs.write(tmp_path, 20)]
    (tmp_path / "hold").touch()
    fresh = spark_jobs.fresh_environment()
    with subprocess.Popen(command, env=fresh, stderr=subprocess.PIPE, text=True) as driver:
        try:
            jobs.wait_for(lambda: spark_jobs.hosts_at_work(tmp_path), 200)
            [jvm] = [x for x in psutil.Process(driver.pid).children() if x.name() == "java"]
            jvm.kill()
            (tmp_path / "hold").unlink()
            output = driver.communicate(timeout=90)[1]
        finally:
            driver.kill()
    spark_jobs.assert_failed(driver.returncode, output, "Java process on this machine died")


def test_frames_and_jobs_under_spark_connect(tmp_path, table, java):
    settings = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    done = subprocess.run(
        [sys.executable, "-m", "tests.engines.test_spark", jobs.job_file(tmp_path)],
        cwd=jobs.ROOT,
        env=spark_jobs.fresh_environment() | settings,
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
