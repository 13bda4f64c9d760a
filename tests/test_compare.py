"""Comparing two models: in Python, as a command, and on the page."""

import json
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import dask.dataframe as dd
import lightgbm
import numpy as np
import pandas as pd
import polars
import pytest
import xgboost
from distributed import Client
from sklearn.linear_model import LinearRegression

import daskshap
from daskshap import Explainer, InputError
from daskshap.comparing import of_table
from tests import jobs, samples
from tests.oracles import assert_close
from tests.report.test_page import LABEL, NAMES

pytestmark = pytest.mark.filterwarnings("ignore:The models have no common background")

FRAME = jobs.rows().assign(id=np.arange(600), extra=np.sin(np.arange(600)))
BACKGROUND = FRAME[:12]
NEW_FEATURES = ["hour", "gate", "wind", "extra", "temp"]  # here the gate is a number
TABLES = ("importance", "outputs", "split", "segments", "rows")
OPTIONS = {"by": ["carrier", "gate"], "keep": "id"}


@cache
def new_model():
    rows = lightgbm.Dataset(FRAME[NEW_FEATURES], samples.target(FRAME) + FRAME["extra"])
    return lightgbm.train({"verbose": -1, "num_threads": 1, "num_leaves": 8}, rows, 20)


@cache
def classifier(classes, rounds=3):
    labels = np.digitize(samples.target(samples.table()), [1, 3, 4][: classes - 1])
    if classes == 2:
        return samples.booster(labels=labels, rounds=rounds, objective="binary:logistic")
    settings = {"objective": "multi:softprob", "num_class": classes}
    return samples.booster(labels=labels, rounds=rounds, **settings)


def explainers(background=None):
    return Explainer(jobs.model(), background), Explainer(new_model(), background)


def values(attribution):
    return pd.DataFrame(attribution.values, columns=attribution.feature_names)


def assert_importance(found, old, new):
    old, new = old.align(new, fill_value=0)
    expected = {
        "mean_abs_old": old.abs(),
        "mean_abs_new": new.abs(),
        "mean_change": new - old,
        "mean_abs_change": (new - old).abs(),
        "sign_flip_rate": np.sign(old) * np.sign(new) == -1,
    }
    assert sorted(found["feature"]) == sorted(old)
    for name, each in expected.items():
        assert_close(found[name].to_numpy(), each.mean()[found["feature"]].to_numpy(), 1e-12)


def assert_same(found, expected):
    """`found` is a comparison, or the folder of one."""
    for name in TABLES:
        stored = isinstance(found, Path)
        with pd.option_context("future.infer_string", True):  # as from pandas 3 on
            own = pd.read_parquet(found / f"{name}.parquet") if stored else getattr(found, name)()
            pd.testing.assert_frame_equal(own, getattr(expected, name)(), rtol=1e-10, atol=1e-12)


def test_a_rows_input_is_spelt_as_in_its_reasons():
    rows = FRAME.assign(extra=np.float32(0.1), wind=-0.6)
    flat = pd.DataFrame({"extra": [0.0], "wind": [0.0]})
    old = Explainer(lambda x: x["extra"] * 0, flat, "exact")
    new = Explainer(lambda x: x["extra"] + x["wind"], flat, "exact")
    found = daskshap.compare(rows, old, new).rows().iloc[0]
    assert (found["reason_1_value"], found["reason_2_value"]) == ("-0.6", "0.1")


def warned(*arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = daskshap.compare(FRAME, *arguments, **options)
    assert [str(each.message) for each in caught] == found.description["warnings"]
    return " ".join(found.description["warnings"])


@pytest.mark.parametrize("background", [None, BACKGROUND], ids=["covers", "background"])
def test_values_are_those_of_two_plain_calls(background):
    old, new = explainers(background)
    found = daskshap.compare(FRAME, old, new, **OPTIONS)
    before, after = values(old(FRAME)), values(new(FRAME))
    assert_importance(found.importance(), before, after)
    assert found.importance()["mean_abs_change"].is_monotonic_decreasing
    by_segment = found.importance(by_segment=True).set_index("segment")
    assert len(by_segment) == 9 * 7
    chosen = {"gate=-2": FRAME["gate"] == -2, "carrier=(null)": FRAME["carrier"].isna()}
    for segment, rows in chosen.items():
        assert_importance(by_segment.loc[segment], before[rows], after[rows])
        line = found.segments().set_index("segment").loc[segment]
        assert line["rows"] == rows.sum()
        parts = by_segment.loc[segment, "mean_change"].sum() + line["base_change"]
        assert parts == pytest.approx(line["mean_change"], abs=1e-12)

    changes = after.sub(before, fill_value=0).set_axis(FRAME["id"])
    for row in found.rows().itertuples():
        own = changes.loc[row.id].sort_values(key=abs, ascending=False)
        assert [row.reason_1, row.reason_2, row.reason_3] == list(own.index[:3])
        assert row.reason_1_change == pytest.approx(own.iloc[0], abs=1e-12)
        given = FRAME.set_index("id").at[row.id, row.reason_1]
        assert row.reason_1_value == given or float(row.reason_1_value) == pytest.approx(given)


def test_outputs_are_the_libraries_own():
    found = daskshap.compare(FRAME, *explainers(), **OPTIONS)
    trained = samples.table()
    rows = FRAME[list(trained)].astype(trained.dtypes)
    old = jobs.model().predict(xgboost.DMatrix(rows, enable_categorical=True)).astype(float)
    new = new_model().predict(FRAME[NEW_FEATURES])
    split = found.split()
    assert list(split["part"]).count("base") == 1
    totals = split[["mean_old", "mean_new", "mean_change"]].sum().tolist()
    assert totals == pytest.approx([old.mean(), new.mean(), (new - old).mean()], abs=1e-6)
    sizes = pd.Series(np.abs(new - old), FRAME["id"])
    assert found.rows()["id"].tolist() == sizes.nlargest(20).index.tolist()
    by_gate = sizes.groupby(FRAME["gate"].to_numpy()).mean().sort_values(ascending=False)
    gates = found.segments().query("segment.str.startswith('gate')")
    assert gates["segment"].tolist() == [f"gate={gate}" for gate in by_gate.index]
    assert gates["mean_abs_change"].tolist() == pytest.approx(by_gate.tolist(), abs=1e-6)


def test_a_planted_change_is_found_and_an_equal_model_has_none():
    background = BACKGROUND[["carrier", "wind", "hour"]]
    old = Explainer(lambda x: x["wind"] + x["hour"], background, "exact")
    new = Explainer(
        lambda x: x["wind"] + x["hour"] + 5 * (x["carrier"] == "DL"), background, "exact"
    )
    first = daskshap.compare(FRAME, old, new, **OPTIONS).segments().iloc[0]
    assert (first["segment"], first["reason_1"]) == ("carrier=DL", "carrier")
    assert first["mean_change"] == pytest.approx(5)
    same = daskshap.compare(FRAME, old, old)
    assert same.rows().empty and same.segments().empty
    assert not same.importance()[["mean_abs_change", "sign_flip_rate"]].any(axis=None)


def test_features_match_by_column_when_a_library_respells_them():
    rows = FRAME[["wind", "hour"]].set_axis(["wind speed", "hour"], axis=1)
    old = lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, FRAME["extra"]), 2)
    new = LinearRegression().fit(rows, FRAME["extra"])
    assert old.feature_name()[0] == "wind_speed"
    found = daskshap.compare(rows, Explainer(old, rows[:9]), Explainer(new, rows[:9]))
    assert sorted(found.importance()["feature"]) == ["hour", "wind speed"]


def test_several_outputs_match_by_name_and_single_ones_always():
    old, new = Explainer(classifier(3)), Explainer(classifier(4), outputs=[3, 2, 0])
    with pytest.warns(UserWarning, match="only the (old|new) model has are left out: '[13]'"):
        found = daskshap.compare(FRAME, old, new).importance().set_index("output_name")
    assert set(found.index) == {"0", "2"}
    for name, in_old, in_new in [("0", 0, 2), ("2", 2, 1)]:
        before = pd.DataFrame(old(FRAME).values[..., in_old], columns=old.feature_names)
        after = pd.DataFrame(new(FRAME).values[..., in_new], columns=new.feature_names)
        assert_importance(found.loc[name], before, after)
    one, other = Explainer(classifier(3), outputs=[1]), Explainer(classifier(4), outputs=[3])
    found = daskshap.compare(FRAME, one, other).importance()
    assert_importance(found, values(one(FRAME)), values(other(FRAME)))
    with pytest.raises(InputError, match=r"no output in common.*`outputs`"):
        daskshap.compare(FRAME, one, new)


def test_losses():
    frame = FRAME.assign(y=samples.target(FRAME))
    old, new = (Explainer(each, BACKGROUND, scale="loss") for each in (jobs.model(), new_model()))
    found = daskshap.compare(frame, old, new, label="y").outputs()
    error = new_model().predict(frame[NEW_FEATURES]) - frame["y"]
    assert found.at[0, "mean_new"] == pytest.approx((error**2).mean())
    with pytest.raises(InputError, match="`label`"):
        daskshap.compare(frame, old, new)


KINDS = {
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "polars": polars.from_pandas,
    "lazy polars": lambda frame: polars.from_pandas(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=18),
    "dask, partly empty": lambda frame: dd.concat([dd.from_pandas(x) for x in (frame[:0], frame)]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_gives_one_result_even_with_ties(kind):
    stump = samples.booster(rounds=1, max_depth=1)
    old, new = Explainer(stump), Explainer(samples.booster(rounds=2, max_depth=1))
    twins = pd.concat([FRAME, FRAME.assign(id=FRAME["id"] + 1000)], ignore_index=True)
    expected = daskshap.compare(twins, old, new, **OPTIONS)
    assert expected.rows()["change"].nunique() == 1
    assert_same(daskshap.compare(KINDS[kind](twins), old, new, **OPTIONS), expected)


def test_a_partition_of_several_batches(monkeypatch):
    expected = daskshap.compare(FRAME, *explainers(), **OPTIONS)
    monkeypatch.setattr("daskshap.comparing.comparer._BATCH_ROWS", 128)
    assert_same(daskshap.compare(FRAME, *explainers(), **OPTIONS), expected)


def test_a_sentinel_that_only_workers_see_stops_it(scheduler):
    frame = dd.from_pandas(FRAME.fillna({"temp": -999}), npartitions=2)
    with Client(scheduler), pytest.raises(daskshap.InputError, match="'temp' holds -999"):
        daskshap.compare(frame, *explainers())


def test_a_spark_frame(spark):
    frame = spark.createDataFrame(polars.from_pandas(FRAME).to_arrow()).repartition(3)
    expected = daskshap.compare(FRAME, *explainers(), **OPTIONS)
    assert_same(daskshap.compare(frame, *explainers(), **OPTIONS), expected)


def test_a_dask_frame_on_a_cluster(scheduler):
    with Client(scheduler):
        found = daskshap.compare(dd.from_pandas(FRAME, npartitions=20), *explainers(), **OPTIONS)
    assert_same(found, daskshap.compare(FRAME, *explainers(), **OPTIONS))


def test_warnings_of_games_that_differ():
    old, new = explainers(BACKGROUND)
    assert warned(old, Explainer(new_model(), BACKGROUND[::-1])) == ""
    assert "no common background" in warned(*explainers())
    assert "Only the old model has a background" in warned(old, Explainer(new_model()))
    for other in (FRAME[12:24], BACKGROUND.assign(gate=7), BACKGROUND[:6]):
        assert "different backgrounds" in warned(old, Explainer(new_model(), other))
    relabelled = Explainer(jobs.model(), BACKGROUND.assign(carrier="UA"))
    assert "different backgrounds" in warned(old, relabelled)
    weighted = Explainer(new_model(), BACKGROUND, background_weights=np.arange(1, 13))
    assert "different backgrounds" in warned(old, weighted)

    raw, response = (Explainer(classifier(2), BACKGROUND, scale=x) for x in ("raw", "response"))
    assert "log-odds for the old model (scale 'raw') and probability" in warned(raw, response)

    groups = {"weather": ["temp", "wind"]}
    grouped = Explainer(jobs.model(), BACKGROUND, groups=groups)
    assert "different groups for 'temp', 'wind'" in warned(grouped, new)
    assert warned(grouped, Explainer(new_model(), BACKGROUND, groups=groups)) == ""


def test_notes_of_features_and_labels_that_a_model_lacks():
    frame = dd.from_pandas(FRAME.replace({"carrier": {"UA": "ZZ"}}), npartitions=2)
    notes = " ".join(daskshap.compare(frame, *explainers()).description["notes"])
    assert "Only the old model has 'carrier', 'noise'." in notes
    assert "Only the new model has 'extra'." in notes
    assert f"as missing: carrier ({(FRAME['carrier'] == 'UA').sum()} rows)" in notes


def test_each_model_is_checked_against_its_library():
    old, new = explainers()
    game = new._method.game
    wrong = replace(game.model, call=lambda rows: game.model.call(rows) + 1)
    new._method.game = replace(game, model=wrong)
    with pytest.raises(daskshap.RunError, match=r"the new model: .* lightgbm predicts"):
        daskshap.compare(FRAME, old, new)


def test_bad_input(monkeypatch):
    old, new = explainers()
    monkeypatch.setattr("daskshap.comparing.changes._MOST_SEGMENTS", 500)
    in_halves = dd.from_pandas(FRAME, npartitions=2)
    for arguments, options, message in [
        ((FRAME, old, new_model()), {}, "`new` must be an explainer"),
        ((FRAME.to_numpy(), old, new), {}, "expected a pandas"),
        ((FRAME[:0], old, new), {}, "no rows"),
        ((FRAME.drop(columns="extra"), old, new), {}, "the new model: .*'extra'"),
        ((FRAME.assign(extra="x"), old, new), {}, "the new model: .*'extra'"),
        ((FRAME, old, new), {"by": "carier"}, "Did you mean 'carrier'"),
        ((FRAME.assign(change=1), old, new), {"keep": "change"}, "'change' has the name of a"),
        ((FRAME, old, new), {"by": "id"}, "by = 'id' makes at least 600 segments"),
        ((in_halves, old, new), {"by": "id"}, "by = 'id' makes at least 600 segments"),
    ]:
        with pytest.raises(InputError, match=message):
            daskshap.compare(*arguments, **options)


@pytest.fixture
def command(tmp_path, call):
    jobs.model().save_model(tmp_path / "old.json")
    new_model().save_model(tmp_path / "new.txt")
    jobs.write_days(tmp_path / "data", FRAME)

    def compare(*flags, old="old.json", new="new.txt", data="data", out="out"):
        shared = ("--by", "carrier,gate", "--keep", "id", "--engine", "serial")
        return call("compare", old, new, data, "--out", out, *shared, *flags)

    return compare


def test_the_command_and_a_second_run(tmp_path, command):
    code, printed, _ = command()
    assert code == 0 and "Compared on 600 rows" in printed and "out/report.html" in printed
    assert_same(tmp_path / "out", daskshap.compare(FRAME, *explainers(), **OPTIONS))
    assert "no common background" in (tmp_path / "out" / "report.html").read_text()

    BACKGROUND.to_parquet(tmp_path / "background.parquet")
    period = ("--time", "ts", "--start", "2024-03-05T12:00", "--end", "2024-03-08")
    assert command("--background", "background.parquet", *period)[0] == 0
    rows = FRAME[150:400]
    expected = daskshap.compare(rows, *explainers(BACKGROUND), OPTIONS["by"], keep=["id", "ts"])
    assert_same(tmp_path / "out", expected)
    described = json.loads((tmp_path / "out" / "comparison.json").read_text())
    assert (described["rows"], described["warnings"]) == (250, [])


def test_a_dry_run_writes_nothing_and_a_stopped_comparison_goes_on(tmp_path, command, monkeypatch):
    code, printed, _ = command("--dry-run")
    assert code == 0 and "Estimated time" in printed and not (tmp_path / "out").exists()
    monkeypatch.setattr("daskshap.scan.shards._MOST_SHARD_ROWS", 100)
    real, done = of_table._compare, []

    def stopping_once(*arguments):
        done.append(1)
        if len(done) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(of_table, "_compare", stopping_once)
    assert [command()[0], command()[0], len(done)] == [1, 0, 7]
    assert_same(tmp_path / "out", daskshap.compare(FRAME, *explainers(), **OPTIONS))


def test_a_csv_file_in_several_pieces(tmp_path, command, monkeypatch):
    monkeypatch.setattr("daskshap.scan.inspection._MOST_PIECE_ROWS", 250)
    FRAME.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    assert command(data="rows.csv")[0] == 0
    assert_same(tmp_path / "out", daskshap.compare(FRAME, *explainers(), **OPTIONS))
    left = {each.name for each in (tmp_path / "out" / "_comparison").rglob("*") if each.is_file()}
    assert left == {"daskshap"}


def test_options_for_one_model(tmp_path, command):
    features = ["wind", "hour", "extra", "noise", "gate"]
    matrix = xgboost.DMatrix(FRAME[features].to_numpy(), samples.target(FRAME))
    nameless = xgboost.train({"nthread": 1}, matrix, 3)
    nameless.save_model(tmp_path / "nameless.json")
    old = Explainer(nameless, features=features)
    expected = daskshap.compare(FRAME, old, Explainer(new_model()), **OPTIONS)
    # The new model has as many features, and must not be given these names.
    for flags in (["--features", ",".join(features)], ["--set-old", f"data.features={features}"]):
        assert command(*flags, old="nameless.json")[0] == 0
        assert_same(tmp_path / "out", expected)


def test_the_command_refuses(tmp_path, command, call):
    assert call("explain", "old.json", "data", "--out", "job", "--engine", "serial")[0] == 0
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("mine")
    jobs.write_days(tmp_path / "short", FRAME.drop(columns="extra"))
    jobs.write_days(tmp_path / "bad", FRAME)
    FRAME[:5].assign(extra="x").to_parquet(tmp_path / "bad" / "date=2024-03-06" / "odd.parquet")
    before = sorted(tmp_path.glob("[jmd]*/**/*"))
    for flags, paths, message in [
        ([], {"out": "job"}, "which no comparison wrote"),
        ([], {"out": "mine"}, "holds 'report.html'"),
        ([], {"out": "old.json"}, "is a file"),
        ([], {"out": "data/out"}, "one inside the other"),
        ([], {"new": "absent.txt"}, "absent.txt"),
        ([], {"data": "short"}, "no column for the new model's feature 'extra'"),
        ([], {"data": "bad"}, "odd.parquet: the new model: "),
        (["--time", "ts", "--start", "2030-01-01"], {}, "has no rows"),
        (["--set", "reasons.top=2"], {}, "no use for reasons.top"),
        (["--set-old", "data.time=ts"], {}, "same for both models"),
    ]:
        code, _, logged = command(*flags, **paths)
        assert code == 2 and message in logged, logged
    assert sorted(tmp_path.glob("[jmd]*/**/*")) == before
    assert command()[0] == 0
    assert call("explain", "old.json", "data", "--out", "out")[0] == 2


def test_the_command_on_a_dask_cluster(tmp_path, command, scheduler):
    assert command("--engine", "dask", "--address", scheduler)[0] == 0
    assert_same(tmp_path / "out", daskshap.compare(FRAME, *explainers(), **OPTIONS))


def test_the_command_on_spark(tmp_path, command, spark):
    assert command("--engine", "spark")[0] == 0
    assert_same(tmp_path / "out", daskshap.compare(FRAME, *explainers(), **OPTIONS))


@pytest.fixture
def awkward_page(tmp_path):
    frame = FRAME.replace({"carrier": {"UA": LABEL}}).assign(id="<i>7</i>").rename(columns=NAMES)
    names = [NAMES.get(name, name) for name in samples.table()]
    old, new = (Explainer(classifier(3, rounds), features=names) for rounds in (1, 3))
    return daskshap.compare(frame, old, new, **OPTIONS).report(
        tmp_path / "new" / "page.html", rows=True
    )


def test_names_are_escaped(awkward_page):
    page = Path(awkward_page).read_text(encoding="utf-8")
    assert "carrier=&lt;img src=x&gt;" in page
    assert not any(text in page for text in (LABEL, NAMES["temp"], "<i>7</i>"))


def test_the_page_in_a_browser(awkward_page, opened):
    page = opened(awkward_page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for plot in page.locator(".plot >> visible=true").all():
        assert set(NAMES.values()) <= set(plot.locator(".ytick").all_text_contents())
    assert f"carrier={LABEL}" in page.inner_text("#segments")
    assert "id = <i>7</i>" in page.inner_text("#rows")
    assert "no common background" in page.inner_text("header")
    before = page.inner_text("#segments")
    page.select_option("#output", "2")
    assert page.inner_text("#segments") != before
