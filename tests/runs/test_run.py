import json

import numpy as np
import pandas as pd
import pytest

import daskshap
from daskshap.scan import inspection
from tests import jobs, samples
from tests.oracles import assert_close


def test_the_output_folder(tmp_path, table):
    results = jobs.run(tmp_path, reduce__interactions=True, drift__reference={"last": 2})
    out = tmp_path / "out"
    jobs.assert_explains(daskshap.open_results(out), table)
    assert {each.name for each in (out / "values").iterdir()} == {
        each.name for each in (tmp_path / "data").iterdir()
    }
    for name in ("importance", "windows", "interactions", "drift"):
        with pd.option_context("future.infer_string", True):  # as from pandas 3 on
            stored = pd.read_parquet(out / f"{name}.parquet")
            pd.testing.assert_frame_equal(stored, getattr(daskshap.open_results(out), name)())
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest == results.manifest
    assert [manifest[key] for key in ("format_version", "method", "game", "scale")] == [
        3,
        "treeshap",
        "path-dependent",
        "raw",
    ]
    assert 0 < manifest["max_additivity_error"] < 1e-12 < manifest["max_library_difference"] < 1e-5
    assert results.values()[["phi_wind", "date"]].compute(scheduler="sync").shape == (600, 2)


@pytest.mark.slow
@pytest.mark.parametrize("group_rows", [37, 600])
def test_a_large_file_is_split_and_streamed(tmp_path, table, monkeypatch, group_rows):
    whole = jobs.run(tmp_path, output__path=tmp_path / "whole")
    table.to_parquet(tmp_path / "one.parquet", row_group_size=group_rows)
    monkeypatch.setattr(inspection, "_MOST_PIECE_ROWS", 100)
    monkeypatch.setattr("daskshap.scan.shards._MOST_SHARD_ROWS", 100)
    monkeypatch.setattr("daskshap.scan.setup.Setup.batch_rows", 32)
    results = jobs.run(tmp_path, data__path=tmp_path / "one.parquet")
    assert len(list((tmp_path / "out" / "values").iterdir())) >= 4
    jobs.assert_explains(results, table)
    pd.testing.assert_frame_equal(results.windows(), whole.windows())


def test_several_outputs_and_groups(tmp_path, table):
    model = samples.booster(labels=np.arange(400) % 3, objective="multi:softprob", num_class=3)
    model.save_model(tmp_path / "model.json")
    options = {"outputs": [2, 0], "groups": {"weather": ["temp", "wind"]}, "precision": "float32"}
    results = jobs.run(
        tmp_path,
        drift__reference=2,
        **{f"explainer__{key}": value for key, value in options.items()},
    )
    expected = daskshap.Explainer(model, **options)(table).to_frame().reset_index(drop=True)
    pd.testing.assert_frame_equal(jobs.values(results)[expected.columns], expected)
    assert len(results.importance()) == 10


def test_a_sampled_background_is_that_of_the_whole_table(tmp_path, table):
    results = jobs.run(
        tmp_path,
        explainer__background=tmp_path / "data",
        explainer__background_rows=40,
        explainer__seed=3,
    )
    expected = daskshap.Explainer(jobs.model(), table, background_rows=40, seed=3)(table)
    assert_close(jobs.values(results).filter(like="phi_").to_numpy(), expected.values, 1e-12)
    assert [results.manifest["background"][key] for key in ("rows", "rows_offered", "seed")] == [
        40,
        600,
        3,
    ]


def test_summaries_alone(tmp_path, table):
    results = jobs.run(tmp_path, output__values=False)
    assert not (tmp_path / "out" / "values").exists()
    assert jobs.counts(jobs.run(tmp_path, output__values=False)) == (0, 600)
    with pytest.raises(daskshap.InputError, match="summaries only"):
        results.values()


def test_a_model_without_names_takes_features(tmp_path, table):
    names = ["noise", "wind"]
    model = samples.booster(table[names].to_numpy(), table["hour"])
    model.save_model(tmp_path / "model.json")
    with pytest.raises(daskshap.InputError, match=r"data\.features"):
        jobs.run(tmp_path)
    found = jobs.values(jobs.run(tmp_path, data__features=names))
    assert_close(
        found["model_output"].to_numpy(), model.inplace_predict(table[names].to_numpy()), 1e-6
    )


def test_a_model_read_wrongly_fails_the_run(tmp_path, table, monkeypatch):
    monkeypatch.setattr(
        "daskshap.models.importers.xgboost.float32_below", lambda limit: limit + 1.0
    )
    with pytest.raises(daskshap.RunError, match="xgboost predicts"):
        jobs.run(tmp_path)


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (
            lambda x: x.drop(columns="wind"),
            {},
            "2024-03-05.*no column for the model's feature 'wind'",
        ),
        (lambda x: x.assign(wind="calm"), {}, "2024-03-05.*'wind' holds text"),
        (lambda x: x.assign(ts="soon"), {}, "2024-03-05.*'ts' holds 'soon'"),
        (lambda x: x.assign(carrier="ZZ"), {"explainer__unseen": "error"}, "2024-03-05.*'ZZ'"),
        (None, {"data__keep": ["idd"]}, "Did you mean 'id'"),
        (None, {"data__keep": ["base_value"]}, "result column"),
        (None, {"data__timzone": "UTC"}, "Did you mean 'data.timezone'"),
        (None, {"data__timezone": "Mars"}, "not a time zone"),
        (None, {"data__start": "2030-01-01"}, "no rows"),
        (None, {"reduce__by": ["id"], "reduce__summary_mb": 3}, "6 windows × 100 segments of id"),
        (None, {"drift__reference": ["2020-01-01", "2020-02-01"]}, "no whole day"),
    ],
)
def test_bad_input_is_named_and_nothing_is_published(tmp_path, table, spoil, changes, message):
    if spoil:
        spoil(table[100:200]).to_parquet(tmp_path / "data" / "date=2024-03-05" / "part.parquet")
    with pytest.raises(daskshap.InputError, match=message):
        jobs.run(tmp_path, **changes)
    assert {each.name for each in tmp_path.glob("out/*")} <= {"_state"}


@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("data", "data/out"),
        ("data", "data"),
        ("data", "."),
        ("*/*/*.parquet", "out"),
        ("data", "link/out"),
    ],
)
def test_an_output_that_overlaps_the_input_is_refused(tmp_path, table, data, out):
    (tmp_path / "link").symlink_to(tmp_path / "data")
    with pytest.raises(daskshap.InputError, match="inside"):
        jobs.run(tmp_path, data__path=tmp_path / data, output__path=tmp_path / out)


def test_only_our_own_files_are_touched(tmp_path, table):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "notes.txt").touch()
    with pytest.raises(daskshap.InputError, match=r"notes\.txt"):
        jobs.run(tmp_path, True, output__path=tmp_path / "theirs")
    assert len(list((tmp_path / "theirs").iterdir())) == 1
    jobs.run(tmp_path)
    notes = [tmp_path / "out" / "notes.txt", tmp_path / "out" / "values" / "part-0.parquet"]
    for note in notes:
        note.touch()
    jobs.run(tmp_path, True)
    assert all(note.exists() for note in notes)


def test_timings_add_up_to_the_total(tmp_path, table):
    timings = jobs.run(tmp_path).manifest["timings"]
    stages = ["start", "prepare", "plan", "explain", "merge", "report", "commit"]
    assert list(timings) == [*stages, "total", "workers"]
    assert sum(map(timings.get, stages)) == pytest.approx(timings["total"])


def test_a_relative_period(tmp_path, call):
    today = pd.Timestamp.now("UTC").normalize()
    frame = jobs.rows(60, start=str((today - pd.Timedelta(days=7)).date()))
    jobs.write_days(tmp_path / "data", frame)
    assert call("run", jobs.job_file(tmp_path, data__start="-5d"), "--set", "data.end=-2d")[0] == 0
    results = daskshap.open_results(tmp_path / "out")
    start, end = map(pd.Timestamp, results.manifest["inputs"]["period"])
    assert (today - start).days in (4, 5) and (end - start).days == 3  # 4 if midnight has passed
    jobs.assert_explains(results, frame[frame["ts"].between(start, end, "left")])
    with pytest.raises(daskshap.InputError, match="count back, as '-30d'"):
        jobs.run(tmp_path, data__start="30 days ago")
