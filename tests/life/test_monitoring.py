"""Drift across a change of model, and against a training table."""

import shutil

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs, samples
from tests.life import models
from tests.life.models import KEEP, day, deploy

pytestmark = pytest.mark.slow

ROWS = models.rows(28, 400)
FIXED = {"start": day(0), "end": day(14)}


def broken(frame, first_day, feature="wind"):
    faulty = frame[feature].mask(frame["day"] >= first_day, frame[feature] * 100)
    return frame.assign(**{feature: faulty})


def across_a_change(folder, old, new, version=2, **changes):
    for number, frame in ((1, old), (version, new)):
        deploy(folder, number)
        jobs.write_days(folder / "data", frame, f"{number}.parquet")
        results = jobs.run(folder, reduce__by=[], **KEEP | changes)
    return results


def halves(frame, at=20 * 400):
    return frame[:at], frame[at:]


def serious(incidents):
    return incidents[incidents["pages"] | incidents["muted"]]


@pytest.mark.parametrize("reference", [FIXED, 8])
def test_the_new_model_is_compared_with_itself_from_its_first_night(tmp_path, reference):
    results = across_a_change(tmp_path, *halves(ROWS), drift__reference=reference)
    drift = pd.read_parquet(tmp_path / "out" / "drift.parquet")
    assert drift["model_version"].tolist() == np.where(drift["window"] < day(20), 1, 2).tolist()
    for version, own in drift.groupby("model_version"):
        alone = daskshap.summarize(ROWS, daskshap.Explainer(models.model(version)), "ts")
        expected = own[["window", "feature"]].merge(alone.drift(reference))
        for name in ("mean_shift", "wasserstein", "input_distance", "score"):
            np.testing.assert_allclose(own[name], expected[name], atol=1e-9)
    assert serious(results.incidents()).empty
    pd.testing.assert_frame_equal(daskshap.open_results(tmp_path / "out").drift(), results.drift())


def test_a_long_past_with_weekends_raises_no_alerts_after_a_change(tmp_path):
    """Only the very first weekend is a surprise."""
    frame = models.rows(76, 150)
    frame["wind"] *= np.where(frame["ts"].dt.day_of_week >= 5, 5, 1)
    results = across_a_change(tmp_path, *halves(frame, 70 * 150), drift__reference=14)
    assert (results.incidents()["last_window"] < day(7)).all()


def test_a_thin_sample_raises_no_alerts_and_is_drawn_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("daskshap.runs.reference_rows._MOST_SAMPLED", 2000)
    caplog.set_level("INFO")
    results = across_a_change(tmp_path, *halves(broken(ROWS, 24)), drift__reference=8)
    [found] = serious(results.incidents()).itertuples()
    assert (found.feature, found.first_window) == ("wind", day(24))
    assert np.isfinite(results.drift()["mean_shift"]).all()
    again = jobs.run(tmp_path, reduce__by=[], drift__reference=8, **KEEP)
    pd.testing.assert_frame_equal(again.drift(), results.drift())
    [said] = [each for each in caplog.messages if "earlier rows" in each]
    assert 1800 < int(said.split()[-3].replace(",", "")) < 2200


@pytest.mark.parametrize("reference", [FIXED, 8])
def test_inputs_are_watched_where_the_new_model_cannot_read_old_rows(tmp_path, reference, caplog):
    old, new = halves(broken(ROWS, 22))
    results = across_a_change(
        tmp_path, old.drop(columns="rain"), new, 3, drift__reference=reference
    )
    [found] = serious(results.incidents()).itertuples()
    assert (found.feature, found.first_window, found.severity) == ("wind", day(22), "high")
    assert "no column for the model's feature 'rain'" in caplog.text
    assert "nan" not in found.reason
    page = (tmp_path / "out" / "report.html").read_text()
    assert ("only inputs are compared" in page) == (reference == FIXED)


def test_inputs_are_watched_once_the_old_files_have_expired(tmp_path):
    job = KEEP | {"output__retain": True, "drift__reference": FIXED, "reduce__by": []}
    old, new = halves(broken(ROWS, 22))
    jobs.write_days(tmp_path / "data", old)
    jobs.run(tmp_path, **job)
    shutil.rmtree(tmp_path / "data")
    jobs.write_days(tmp_path / "data", new)
    deploy(tmp_path, 2)
    [found] = serious(jobs.run(tmp_path, **job).incidents()).itertuples()
    assert (found.feature, found.first_window) == ("wind", day(22))


@pytest.mark.parametrize(("reference", "earlier"), [(FIXED, 150), (8, 150), (FIXED, 300), (8, 300)])
def test_an_incident_goes_on_through_a_change_in_the_middle_of_a_day(tmp_path, reference, earlier):
    old, new = halves(broken(ROWS, 17), 20 * 400 + earlier)
    results = across_a_change(tmp_path, old, new, drift__reference=reference)
    [found] = serious(results.incidents()).itertuples()
    assert (found.first_window, found.windows, found.status) == (day(17), 11, "open")
    assert set(results.drift()["rows"]) == {400}
    assert np.isfinite(results.drift()["mean_shift"]).all()


def test_a_new_category_that_the_new_model_has_learnt_is_no_drift(tmp_path):
    frame = ROWS.assign(carrier=ROWS["carrier"].mask(ROWS["hour"] < 6, "B6"))
    jobs.write_days(tmp_path / "data", frame[:8000])
    job = KEEP | {"drift__reference": 8, "reduce__by": []}
    jobs.run(tmp_path, **job)
    train = frame[samples.table().columns].astype({"carrier": "category", "gate": "category"})
    samples.booster(train).save_model(tmp_path / "model.json")
    jobs.write_days(tmp_path / "data", frame[8000:])
    results = jobs.run(tmp_path, **job)
    assert serious(results.incidents()).empty
    assert results.drift().query("feature == 'carrier'")["input_distance"].between(0.01, 0.15).all()


@pytest.mark.parametrize("reference", [FIXED, 8])
def test_labels_carry_on_under_other_codes_when_the_old_rows_are_gone(tmp_path, reference):
    job = KEEP | {"output__retain": True, "drift__reference": reference, "reduce__by": []}
    frame = ROWS.assign(carrier=ROWS["carrier"].mask(ROWS["day"] >= 17, "UA"))
    jobs.write_days(tmp_path / "data", frame[:8000])
    [opened] = serious(jobs.run(tmp_path, **job).incidents()).itertuples()
    shutil.rmtree(tmp_path / "data")
    jobs.write_days(tmp_path / "data", frame[8000:])
    train = samples.table()
    train["carrier"] = train["carrier"].cat.set_categories(["B6", *sorted(samples.CARRIERS)])
    samples.booster(train).save_model(tmp_path / "model.json")
    results = jobs.run(tmp_path, **job)
    [found] = serious(results.incidents()).itertuples()
    assert (found.id, found.status, found.windows) == (opened.id, "open", 11)
    alone = daskshap.summarize(frame, daskshap.Explainer(tmp_path / "model.json"), "ts")
    later = "feature == 'carrier' and window >= @day(20)"
    ours, expected = results.drift().query(later), alone.drift(reference).query(later)
    np.testing.assert_allclose(ours["input_distance"], expected["input_distance"])


def test_the_sample_is_drawn_again_when_its_rows_are_corrected(tmp_path):
    job = KEEP | {"drift__reference": FIXED, "reduce__by": []}
    across_a_change(tmp_path, broken(ROWS[:8000], 0), ROWS[8000:], drift__reference=FIXED)
    deploy(tmp_path, 1)
    jobs.write_days(tmp_path / "data", ROWS[:8000], "1.parquet")
    jobs.run(tmp_path, **job)
    deploy(tmp_path, 2)
    assert serious(jobs.run(tmp_path, **job).incidents()).empty


def test_a_mute_may_name_a_feature_that_is_gone(tmp_path):
    mute = [{"feature": "noise", "why": "known"}]
    frames = halves(broken(ROWS, 17, "noise"))
    results = across_a_change(tmp_path, *frames, 3, drift__reference=8, drift__mute=mute)
    [found] = serious(results.incidents()).itertuples()
    assert (found.feature, found.muted, found.status) == ("noise", True, "ended")


@pytest.mark.parametrize("timed", [True, False])
def test_a_training_table_is_explained_once_by_each_model(tmp_path, timed, caplog):
    train = models.rows(14, 400, seed=5).drop(columns=["id", *["ts"] * (not timed)])
    train.to_csv(tmp_path / "train.csv", index=False)
    job = {"drift__reference": {"data": tmp_path / "train.csv"}, "drift__season": "none"}
    live = broken(ROWS, 4)[:2400]
    caplog.set_level("INFO")
    across_a_change(tmp_path, *halves(live, 800), **job)
    results = jobs.run(tmp_path, reduce__by=[], **KEEP | job)
    assert caplog.text.count("Explaining the drift reference: 5,600 rows") == 2
    [found] = serious(results.incidents()).itertuples()
    assert (found.feature, found.first_window) == ("wind", day(4))
    for version, own in daskshap.open_results(tmp_path / "out").drift().groupby("model_version"):
        explainer = daskshap.Explainer(models.model(version))
        reference = daskshap.summarize(train, explainer, "ts" if timed else None)
        alone = daskshap.summarize(live, explainer, "ts").drift(reference, season="none")
        expected = own[["window", "feature"]].merge(alone)
        np.testing.assert_allclose(own["wasserstein"], expected["wasserstein"], atol=1e-9)
        assert set(own["calibrated"]) == {timed}


def test_a_training_table_with_a_fault_is_refused_before_the_work(tmp_path, table):
    table.drop(columns="wind").to_parquet(tmp_path / "train.parquet")
    with pytest.raises(daskshap.InputError, match=r"reference\.data.*train\.parquet.*'wind'"):
        jobs.run(tmp_path, drift__reference={"data": tmp_path / "train.parquet"})
    assert not (tmp_path / "out").exists()


def test_a_training_table_may_lack_the_segments_and_the_job_a_time(tmp_path):
    ROWS[:2000].drop(columns=["day", "ts"]).to_parquet(tmp_path / "train.parquet")
    jobs.write_days(tmp_path / "data", broken(ROWS, 0)[2000:4000])
    job = jobs.job_file(tmp_path, data__time=None, reduce__by=["day"])
    job.write_text(job.read_text() + '\ndrift.reference.data = "train.parquet"')
    assert daskshap.run(job).incidents()["feature"].tolist() == ["wind"]


def test_another_models_results_give_only_their_inputs(tmp_path, caplog):
    jobs.write_days(tmp_path / "train", ROWS[:5600])
    jobs.run(tmp_path, data__path=tmp_path / "train", output__path=tmp_path / "before")
    old, new = halves(broken(ROWS, 24)[5600:], 2400)
    results = across_a_change(tmp_path, old, new, 3, drift__reference=tmp_path / "before")
    [found] = serious(results.incidents()).itertuples()
    assert (found.feature, found.first_window) == ("wind", day(24))
    assert "Only inputs are compared" in caplog.text
