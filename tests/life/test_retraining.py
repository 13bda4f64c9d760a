import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import jobs, samples
from tests.life import models
from tests.life.models import KEEP, assert_explains, day, deploy

ROWS = models.rows()
FIRST_HALF = np.where(ROWS["day"] < 3, 1, 2)


def night(folder, frame, version, **changes):
    deploy(folder, version)
    jobs.write_days(folder / "data", frame)
    return jobs.run(folder, **changes)


@pytest.fixture
def retrained(tmp_path):
    """The first three days were explained before anyone thought of retraining."""
    night(tmp_path, ROWS[:300], 1)
    return night(tmp_path, ROWS[300:], 2, **KEEP)


def test_a_changed_model_is_refused_with_the_way_on(tmp_path):
    assert "model_version" not in jobs.values(night(tmp_path, ROWS[:300], 1))
    with pytest.raises(daskshap.InputError, match=r"model changed.*on_change = 'keep'"):
        night(tmp_path, ROWS[300:], 2)


@pytest.mark.slow
def test_stored_rows_keep_their_model_and_new_rows_take_the_new_one(tmp_path, retrained):
    assert jobs.counts(retrained) == (300, 300)
    again = jobs.run(tmp_path, **KEEP)
    assert jobs.counts(again) == (0, 600)
    for results in (retrained, again, daskshap.open_results(tmp_path / "out")):
        assert_explains(results, ROWS, FIRST_HALF)
    listed = [(x["version"], x["rows"], x["first_window"]) for x in again.manifest["models"]]
    assert listed == [(1, 300, day(0).isoformat()), (2, 300, day(3).isoformat())]
    assert again.manifest["models"][1]["model_hash"] == again.manifest["model_hash"]
    assert set(pd.read_parquet(tmp_path / "out" / "windows.parquet")["model_version"]) == {1, 2}
    expected = daskshap.summarize(ROWS[:300], daskshap.Explainer(models.model(1))).importance()
    pd.testing.assert_frame_equal(again.importance(model_version=1), expected)
    with pytest.raises(daskshap.InputError, match="There are 1, 2"):
        again.importance(model_version=7)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["parquet", pytest.param("delta", marks=pytest.mark.slow)])
def test_features_come_and_go(tmp_path, form):
    job = KEEP | {"output__format": form, "reduce__interactions": True}
    night(tmp_path, ROWS[:200].drop(columns="rain"), 1, **job)
    night(tmp_path, ROWS[200:400].drop(columns="rain"), 2, **job)
    for file in (tmp_path / "data").rglob("*.parquet"):
        os.chmod(file, 0o600)  # so that the run looks at it again
    results = night(tmp_path, ROWS[400:].drop(columns="noise"), 3, **job)
    assert jobs.counts(results) == (200, 400)
    assert_explains(results, ROWS, 1 + ROWS["day"] // 2)
    assert results.interactions().groupby("model_version")["rows"].max().tolist() == [200] * 3
    for row, has, lacks in ((0, "noise", "rain"), (599, "rain", "noise")):
        names = daskshap.plots.waterfall(results, {"id": ROWS["id"][row]}).layout.yaxis.ticktext
        assert f"{has} = " in " ".join(names) and lacks not in " ".join(names)
    if form == "delta":
        table = pytest.importorskip("deltalake").DeltaTable(tmp_path / "out" / "values").to_pandas()
        assert table.count()[["id", "phi_rain", "phi_noise"]].tolist() == [600, 200, 400]


@pytest.mark.slow
def test_a_model_that_comes_back_has_its_old_number(tmp_path):
    for at, version in enumerate([1, 2, 1]):
        results = night(tmp_path, ROWS[200 * at : 200 * at + 200], version, **KEEP)
    assert_explains(results, ROWS, np.where(ROWS["day"] // 2 == 1, 2, 1))
    assert results.manifest["model_version"] == 1


@pytest.mark.slow
def test_a_new_model_with_no_new_rows(tmp_path):
    night(tmp_path, ROWS, 1, drift__reference=2, **KEEP)
    results = night(tmp_path, ROWS[:0], 3, drift__reference=2, **KEEP)
    assert_explains(results, ROWS, 1)
    assert [each["rows"] for each in results.manifest["models"]] == [600, 0]


@pytest.mark.slow
def test_in_a_rewritten_file_only_the_corrected_rows_take_todays_model(tmp_path, retrained):
    is_corrected = ROWS.index.isin([105, 150])
    corrected = ROWS.assign(wind=ROWS["wind"] + is_corrected)
    jobs.write_days(tmp_path / "data", corrected[100:200][::-1])
    results = jobs.run(tmp_path, **KEEP)
    assert jobs.counts(results) == (2, 598)
    assert_explains(results, corrected, np.where(is_corrected, 2, FIRST_HALF))


@pytest.mark.slow
def test_todays_model_takes_over_damaged_values_and_says_so(tmp_path, retrained, caplog):
    next((tmp_path / "out" / "values" / "date=2024-03-05").iterdir()).write_bytes(b"PAR1")
    results = jobs.run(tmp_path, **KEEP)
    assert_explains(results, ROWS, np.where(ROWS["day"] == 1, 2, FIRST_HALF))
    assert "100 rows of an earlier model are damaged" in caplog.text


@pytest.mark.slow
def test_a_reason_may_be_named_for_a_feature_that_comes_or_goes(tmp_path):
    names = {"wind": "Wind", "noise": "Noise"}
    night(tmp_path, ROWS[:300], 1, reasons__names=names, **KEEP)
    names |= {"wind": "Gusts", "rain": "Rain"}
    results = night(tmp_path, ROWS[300:], 3, reasons__names=names, **KEEP)
    assert jobs.counts(results) == (300, 300)
    reasons = jobs.values(results).filter(regex=r"^reason_\d$")
    old, new = (set(part.to_numpy().ravel()) for part in (reasons[:300], reasons[300:]))
    assert "Wind" in old - new and {"Gusts", "Rain"} <= new - old


@pytest.mark.slow
def test_summaries_are_rebuilt_without_the_old_model(tmp_path):
    night(tmp_path, ROWS[:300], 1)
    night(tmp_path, ROWS[300:], 3, **KEEP)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    found = jobs.run(tmp_path, output__retain=False, **KEEP)._versions.each[0].summary
    deploy(tmp_path, 1)
    expected = jobs.run(tmp_path, data__end="2024-03-07", output__path=tmp_path / "fresh")._summary
    assert sorted(found.cells) == sorted(expected.cells)
    ours = found.tallies[np.array([found.cells.index(cell) for cell in expected.cells])]
    assert np.array_equal(ours.counts, expected.tallies.counts)
    assert np.array_equal(ours.unseen, expected.tallies.unseen)


@pytest.mark.slow
def test_a_period_that_moves_into_an_old_file_keeps_its_model(tmp_path):
    (tmp_path / "data").mkdir()
    for version, part in ((1, ROWS[:300].drop(columns="rain")), (3, ROWS[300:])):
        part.to_parquet(tmp_path / "data" / f"{version}.parquet")
        deploy(tmp_path, version)
        jobs.run(tmp_path, **KEEP)
    for first in (1, 2, 2):
        results = jobs.run(tmp_path, data__start=day(first), output__retain=False, **KEEP)
        assert jobs.counts(results) == (0, 600 - 100 * first)
    stored = jobs.values(results)
    assert stored["id"].tolist() == ROWS["id"][200:].tolist()
    assert stored["model_version"].tolist() == [1] * 100 + [2] * 300


@pytest.mark.slow
def test_overwrite_explains_all_with_the_new_model_but_retained_rows(tmp_path, retrained):
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    results = jobs.run(tmp_path, True, **KEEP)
    assert_explains(results, ROWS, np.where(ROWS["day"] == 0, 1, 2))
    results = jobs.run(tmp_path, True, output__retain=False, **KEEP)
    assert_explains(results, ROWS[100:], 2)
    assert [each["version"] for each in results.manifest["models"]] == [2]


def test_what_cannot_stand_beside_the_stored_values_is_refused(tmp_path, retrained):
    with pytest.raises(daskshap.InputError, match="precision"):
        night(tmp_path, ROWS[:0], 3, explainer__precision="float32", **KEEP)
    classifier = samples.booster(labels=np.arange(400) % 2, objective="binary:logistic")
    classifier.save_model(tmp_path / "model.json")
    with pytest.raises(daskshap.InputError, match="new one's are in log-odds"):
        jobs.run(tmp_path, **KEEP)
    assert_explains(daskshap.open_results(tmp_path / "out"), ROWS, FIRST_HALF)


def test_a_kept_column_cannot_be_called_model_version(tmp_path):
    with pytest.raises(daskshap.InputError, match="kept column 'model_version'"):
        night(tmp_path, ROWS.assign(model_version="a"), 1, data__keep="model_version", **KEEP)


@pytest.mark.slow
def test_a_lost_manifest_costs_no_old_results(tmp_path, retrained):
    (tmp_path / "out" / "manifest.json").unlink()
    assert_explains(night(tmp_path, ROWS[:0], 3, **KEEP), ROWS, FIRST_HALF)


def test_the_first_releases_folder_takes_a_new_model(tmp_path):
    folder = shutil.copytree(jobs.ROOT / "tests" / "fixtures" / "format-1", tmp_path / "copy")
    os.utime(folder / "rows.csv", (0, 0))
    before = jobs.values(daskshap.open_results(folder / "out"))
    deploy(folder, 3)
    results = daskshap.run(daskshap.Job.load(folder / "job.toml", ["model.on_change=keep"]))
    assert jobs.counts(results) == (0, 40)
    stored = jobs.values(results)
    pd.testing.assert_frame_equal(stored[before.columns], before)
    assert set(stored["model_version"]) == {1} and stored["phi_rain"].isna().all()
    assert len(json.loads((folder / "out" / "manifest.json").read_text())["models"]) == 2
