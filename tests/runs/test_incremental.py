import os
import shutil

import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import daskshap
from daskshap.scan import shards
from tests import jobs, samples
from tests.oracles import assert_close

pytestmark = pytest.mark.usefixtures("no_page")


def assert_as_fresh(results, folder, **changes):
    shutil.rmtree(folder / "fresh", ignore_errors=True)
    fresh = jobs.run(folder, output__path=folder / "fresh", **changes)
    jobs.assert_same(results, fresh)
    plain, expected = (pd.read_parquet(folder / name / "values") for name in ("out", "fresh"))
    assert sorted(plain["id"]) == sorted(expected["id"])


@pytest.mark.slow
def test_results_that_mirror_the_table_equal_a_fresh_run(tmp_path, table):
    data = tmp_path / "data"
    jobs.run(tmp_path)
    nights = [
        (lambda: None, (0, 600), []),
        (lambda: jobs.write_days(data, jobs.rows(80, 2, 1, "2024-03-10")), (80, 600), [10]),
        (lambda: jobs.write_days(data, jobs.rows(30, 3, 1), "late.parquet"), (30, 680), [4]),
        (lambda: jobs.write_days(data, table[100:150]), (0, 660), [5]),
        (lambda: shutil.rmtree(data / "date=2024-03-07"), (0, 560), []),
        (lambda: shutil.rmtree(tmp_path / "out" / "values" / "date=2024-03-08"), (100, 460), []),
    ]
    for change, counts, days in nights:
        change()
        results = jobs.run(tmp_path, output__retain=False)
        assert jobs.counts(results) == counts
        assert [pd.Timestamp(each).day for each in results.manifest["last_run"]["windows"]] == days
        assert_as_fresh(results, tmp_path)


@pytest.mark.slow
def test_many_parts_merge_in_a_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_MOST_SHARD_ROWS", 10)
    frame = jobs.rows(700, days=70)
    jobs.write_days(tmp_path / "data", frame)
    jobs.assert_explains(jobs.run(tmp_path), frame)


@pytest.mark.slow
def test_a_changed_file_counts_even_with_its_old_date_and_a_copy_does_not(tmp_path, table):
    jobs.run(tmp_path)
    file = tmp_path / "data" / "date=2024-03-04" / "part.parquet"
    before = file.stat()
    table.loc[:99, "noise"] = table["noise"][:100].to_numpy()[::-1]
    table[:100].to_parquet(file, index=False)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.copytree(tmp_path / "data", tmp_path / "moved")
    results = jobs.run(tmp_path, data__path=tmp_path / "moved")
    assert jobs.counts(results) == (100, 500)
    jobs.assert_explains(results, table)


def test_expired_days_stay_and_compacted_files_count_once(tmp_path, table):
    jobs.run(tmp_path)
    shutil.rmtree(tmp_path / "data" / "date=2024-03-04")
    day = tmp_path / "data" / "date=2024-03-05"
    (day / "part.parquet").rename(day / "compacted.parquet")
    for _ in range(2):
        results = jobs.run(tmp_path)
        jobs.assert_explains(results, table)
        assert results.manifest["last_run"]["rows_retained"] == 100
    jobs.assert_explains(jobs.run(tmp_path, output__retain=False), table[100:])


@pytest.mark.slow
def test_a_period_selects_rows_and_can_move(tmp_path, table):
    period = {"data__start": "2024-03-05T12:00", "data__end": "2024-03-08", "output__retain": False}
    jobs.assert_explains(jobs.run(tmp_path, **period), table[150:400])
    for changes, counts in (
        ({"data__end": "2024-03-09"}, (100, 250)),
        ({"data__start": "2024-03-04"}, (150, 250)),
    ):
        results = jobs.run(tmp_path, **period | changes)
        assert jobs.counts(results) == counts
        assert_as_fresh(results, tmp_path, **period | changes)


@pytest.mark.slow
def test_a_partition_outside_the_period_is_not_opened(tmp_path, table):
    (tmp_path / "data" / "date=2024-03-04" / "part.parquet").write_text("ruined")
    jobs.assert_explains(
        jobs.run(tmp_path, data__time="date", data__start="2024-03-05"), table[100:]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model__path": "other.json"}, "the model changed"),
        ({"explainer__background": "data"}, "the background changed"),
        ({"explainer__precision": "float32"}, "precision was the default, and is float32"),
        ({"data__keep": ["id", "gate"]}, "data.keep was"),
    ],
)
def test_a_changed_job_needs_overwrite(tmp_path, table, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    samples.booster(rounds=3).save_model("other.json")
    jobs.run(tmp_path)
    with pytest.raises(daskshap.InputError, match=message):
        jobs.run(tmp_path, **changes)
    jobs.assert_explains(daskshap.open_results("out"), table)
    assert jobs.counts(jobs.run(tmp_path, True, **changes)) == (600, 0)
    assert jobs.counts(jobs.run(tmp_path, **changes)) == (0, 600)
    assert len(pd.read_parquet("out/values")) == 600


@pytest.mark.slow
def test_changing_drift_explains_nothing_again(tmp_path, table):
    jobs.run(tmp_path, output__path=tmp_path / "training", data__time=None)
    jobs.run(tmp_path)
    for reference, windows in (
        (2, 4),
        (["2024-03-04", "2024-03-07"], 3),
        (str(tmp_path / "training"), 6),
    ):
        assert jobs.counts(jobs.run(tmp_path, drift__reference=reference)) == (0, 600)
        assert pd.read_parquet(tmp_path / "out" / "drift.parquet")["window"].nunique() == windows
    shutil.rmtree(tmp_path / "training")
    assert daskshap.open_results(tmp_path / "out").drift()["window"].nunique() == 6
    jobs.run(tmp_path, drift__enabled=False)
    assert not (tmp_path / "out" / "drift.parquet").exists()


@pytest.mark.slow
def test_retain_never_doubles_a_table_that_is_named_otherwise(tmp_path, table):
    (tmp_path / "flat" / "2024").mkdir(parents=True)
    table.to_parquet(tmp_path / "flat" / "2024" / "all.parquet")
    for path in ("flat/2024", "flat"):
        results = jobs.run(tmp_path, data__path=tmp_path / path, output__retain=True)
        jobs.assert_explains(results, table)
    jobs.run(tmp_path, True, output__retain=True)
    with pytest.raises(daskshap.InputError, match="partitioned otherwise"):
        jobs.run(tmp_path, data__path=tmp_path / "data" / "date=2024-03-04", output__retain=True)


@pytest.mark.slow
def test_retain_keeps_what_a_moving_start_leaves_behind(tmp_path):
    frame, month = jobs.rows(), tmp_path / "data" / "month=3"
    month.mkdir(parents=True)
    for day in range(6):
        frame[100 * day : 100 * day + 100].to_parquet(month / f"{day}.parquet")
    for start in (None, "2024-03-05T12:00", "2024-03-08"):
        jobs.assert_explains(jobs.run(tmp_path, data__start=start, output__retain=True), frame)


def test_a_skipped_file_leaves_the_kept_types_alone(tmp_path, table):
    jobs.write_days(tmp_path / "data", table[:5].assign(id="x", wind="calm"), "bad.parquet")
    results = jobs.run(tmp_path, data__on_error="skip")
    assert jobs.counts(results) == (600, 0)
    jobs.assert_explains(results, table)


@pytest.mark.slow
def test_a_file_that_fails_only_once_another_is_skipped_is_skipped_too(tmp_path, monkeypatch):
    frame, real = jobs.rows().assign(id=range(600)), shards.read_piece
    (tmp_path / "data").mkdir()
    frame[:200].to_csv(tmp_path / "data" / "good.csv", index=False)
    frame[200:400].to_csv(tmp_path / "data" / "second.csv", index=False)
    frame[400:].assign(id="x").to_csv(tmp_path / "data" / "first.csv", index=False)

    def read(setup, piece):
        # Without the first file the ids are numbers, so the others are explained again.
        is_text = piece.source.readings.get("id") == "text"
        if piece.name == ("first.csv" if is_text else "second.csv"):
            raise daskshap.InputError("it is bad.")
        yield from real(setup, piece)

    monkeypatch.setattr(shards, "read_piece", read)
    results = jobs.run(tmp_path, data__on_error="skip")
    skipped = {each["file"] for each in results.manifest["inputs"]["skipped"]}
    assert skipped == {"first.csv", "second.csv"}
    assert jobs.counts(results) == (200, 0)
    jobs.assert_explains(results, frame[:200])


def test_ids_that_would_be_rounded_fail_even_when_skipping(tmp_path, table):
    jobs.write_days(tmp_path / "data", table[:5].astype({"id": float}), "floats.parquet")
    with pytest.raises(daskshap.InputError, match="'id' is int64 here but double"):
        jobs.run(tmp_path, data__on_error="skip")


def test_a_job_knows_a_fitted_model_again_and_notices_any_change(tmp_path, table):
    def run(model):
        return daskshap.run(daskshap.Job(**jobs.sections(tmp_path) | {"model": model}))

    def pipeline():
        front = make_column_transformer((SimpleImputer(), ["temp", "wind"]))
        return make_pipeline(front, DecisionTreeRegressor(max_depth=4, random_state=0))

    fitted = pipeline().fit(table, samples.target(table))
    assert_close(jobs.values(run(fitted))["model_output"].to_numpy(), fitted.predict(table), 1e-12)
    assert jobs.counts(run(pipeline().fit(table, samples.target(table)))) == (0, 600)
    fitted[0].transformers_[0][1].statistics_[0] = -30
    with pytest.raises(daskshap.InputError, match="the model changed"):
        run(fitted)
