"""Windows as steps, in a real tracking store."""

from pathlib import Path

import pytest

import daskshap
from tests import jobs, samples

pytestmark = pytest.mark.slow


def test_each_number_is_logged_once_and_a_failure_is_made_up(tmp_path, monkeypatch, caplog):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    store = f"sqlite:///{tmp_path}/mlflow.db"
    rows = jobs.rows(800, days=8).rename(columns={"wind": "../wind (km/h)"})
    rows["y"] = samples.target(jobs.rows(800, days=8))
    model = jobs.model().copy()
    model.feature_names = [x.replace("wind", "../wind (km/h)") for x in model.feature_names]
    model.save_model(tmp_path / "model.json")

    def night(some, uri=store):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        jobs.write_days(tmp_path / "data", some)
        sections = jobs.sections(tmp_path, data__label="y", export__mlflow="it's/nightly")
        return daskshap.run(daskshap.Job(name="delays", **sections))

    def logged():
        client = MlflowClient(store)
        [run] = client.search_runs([client.get_experiment_by_name("it's/nightly").experiment_id])
        history = {x: client.get_metric_history(run.info.run_id, x) for x in run.data.metrics}
        return run, {
            key: sorted((x.step, x.timestamp, x.value) for x in own) for key, own in history.items()
        }

    night(rows[200:400])
    before = logged()[1]
    night(rows[200:400])
    assert logged()[1] == before
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    night(rows[:600], f"http://someone:secret@127.0.0.1:{jobs.free_port()}")
    assert "export.mlflow failed" in caplog.text
    assert "secret" not in caplog.text
    results = night(rows)
    run, history = logged()
    rmse = results.metrics().query("metric == 'rmse' and segment.isna()")
    days = [window.timestamp() // 86_400 for window in rmse["window"]]
    assert [x[0] for x in history["rmse"]] == days
    assert [x[2] for x in history["rmse"]] == pytest.approx(rmse["value"].tolist())
    [wind] = [key for key in history if "wind" in key]
    sizes = results.windows().query("feature.str.contains('wind') and segment.isna()")["mean_abs"]
    assert [x[2] for x in history[wind]] == pytest.approx(sizes.tolist())
    report = MlflowClient(store).download_artifacts(run.info.run_id, "report.html", str(tmp_path))
    assert Path(report).read_bytes() == (tmp_path / "out" / "report.html").read_bytes()
    assert run.info.run_name == "delays"

    night(rows[-100:].assign(y=lambda x: x["y"] + 1))
    steps = [x[0] for x in logged()[1]["rmse"]]
    assert steps == [*days, days[-1]]
    assert logged()[0].data.metrics["rmse"] != history["rmse"][-1][2]
