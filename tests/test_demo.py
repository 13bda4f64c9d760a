"""The demo's table, model and job, on a few days. `test_examples` runs it whole."""

import pandas as pd

import daskshap
from daskshap import demo


def test_it_prepares_a_job_with_a_fault(tmp_path, monkeypatch):
    flights = demo.flights()
    some = flights[flights["day"] == 20][::20]
    monkeypatch.setattr(demo, "flights", lambda: some)
    job = daskshap.Job.load(demo.prepare(tmp_path))
    stored = pd.read_parquet(job.data.path).set_index("flight_id").sort_index()
    truth = some.set_index("flight_id")["temp"].sort_index()
    faulty = stored["time_hour"] >= demo.FAULT_START
    assert 0 < faulty.sum() < len(stored)
    pd.testing.assert_series_equal(stored["temp"], truth.mask(faulty, (truth - 32) / 1.8))
    assert daskshap.Explainer(job.model.path).feature_names == demo.FEATURES[3:]
