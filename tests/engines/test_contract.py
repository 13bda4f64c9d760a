"""Every engine gives the same results."""

import joblib
import pandas as pd
import pytest
from sklearn.svm import SVR

import daskshap
from daskshap.scan import shards
from tests import jobs
from tests.life import models


@pytest.fixture(autouse=True)
def one_file_per_shard(monkeypatch):
    monkeypatch.setattr(shards, "TASK_SECONDS", 0)


@pytest.fixture(params=[pytest.param(each, marks=pytest.mark.slow) for each in ("dask", "spark")])
def engine(request):
    if request.param == "dask":
        return {"cluster__engine": "dask", "cluster__address": request.getfixturevalue("scheduler")}
    return {"client": request.getfixturevalue("spark")}


@pytest.mark.parametrize("method", ["treeshap", "quadrashap", "kernelshap", "sampling"])
def test_results_equal_the_serial_engines(tmp_path, table, engine, method):
    table[:8].to_parquet(tmp_path / "background.parquet")
    changes = {"explainer__method": method, "reduce__interaction_rows": 100}
    if method == "quadrashap":
        joblib.dump(
            SVR().fit(table[["wind", "hour", "noise"]], table["gate"]), tmp_path / "svr.joblib"
        )
        changes |= {"model__path": tmp_path / "svr.joblib", "model__allow_pickle": True}
    if method in ("kernelshap", "sampling"):
        changes |= {
            "explainer__background": tmp_path / "background.parquet",
            "explainer__samples": 24,
            "reduce__interaction_rows": None,
        }
    results = jobs.run(tmp_path, **changes, **engine)
    assert results.manifest["last_run"]["shards"] == 6
    assert results.manifest["last_run"]["engine"] != "serial"
    jobs.assert_same(results, jobs.run(tmp_path, output__path=tmp_path / "serial", **changes))


def test_labels_a_retraining_and_a_backfill_equal_the_serial_engines(tmp_path, engine):
    rows = models.rows()
    rows[:8].to_parquet(tmp_path / "background.parquet")
    (tmp_path / "data").mkdir()
    job = models.KEEP | {
        "explainer__scale": "loss",
        "explainer__background": tmp_path / "background.parquet",
        "labels__path": tmp_path / "labels.parquet",
        "labels__key": "id",
        "labels__column": "y",
        "drift__reference": 2,
    }
    nights = [(1, rows[:400], None), (3, rows[400:], None), (3, None, models.span(1, 2))]
    for version, new, only in nights:
        models.deploy(tmp_path, version)
        if new is not None:
            new.drop(columns="y").to_parquet(tmp_path / "data" / f"{version}.parquet")
        rows[["id", "y"]][:550].to_parquet(tmp_path / "labels.parquet")
        found, serial = (
            jobs.run(tmp_path, bool(only), only=only, **job | own)
            for own in (engine, {"output__path": tmp_path / "serial"})
        )
    assert jobs.values(found)["model_version"].value_counts().to_dict() == {1: 300, 2: 250}
    jobs.assert_same(found, serial)
    pd.testing.assert_frame_equal(found.drift(), serial.drift())


def test_a_run_that_failed_on_one_engine_resumes_on_another(tmp_path, table, engine):
    file = tmp_path / "data" / "date=2024-03-09" / "part.parquet"
    table[500:].assign(wind="calm").to_parquet(file)
    for settings in (engine, {}):
        with pytest.raises(daskshap.InputError, match=r"2024-03-09.*calm"):
            jobs.run(tmp_path, **settings)
    table[500:].to_parquet(file)
    results = jobs.run(tmp_path, **engine)
    assert jobs.counts(results) == (100, 500)
    jobs.assert_explains(results, table)


def test_workers_of_another_version_are_named(tmp_path, table, engine, monkeypatch):
    monkeypatch.setattr(daskshap, "__version__", "0.0.0")
    with pytest.raises(daskshap.RunError, match=r"but the driver has 0\.0\.0"):
        jobs.run(tmp_path, **engine)


def test_workers_that_lack_the_models_module_are_named(tmp_path, table, engine, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "driver_only.py").write_text("def predict(rows): return rows['wind']")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    model = {
        "model__path": None,
        "model__callable": "driver_only:predict",
        "explainer__background": tmp_path / "data",
    }
    with pytest.raises(daskshap.RunError, match="cannot import driver_only"):
        jobs.run(tmp_path, **model, **engine)
