import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import daskshap
from tests import jobs
from tests.life import models
from tests.life.models import KEEP, assert_explains, day, deploy
from tests.oracles import assert_close

ROWS = models.rows()
BACKGROUND = models.rows(1, 8, seed=9)
LOSS = {"scale": "loss", "background": BACKGROUND}


def loss_job(folder, **changes):
    if not (folder / "background.parquet").exists():
        BACKGROUND.to_parquet(folder / "background.parquet")
    return {
        "explainer__scale": "loss",
        "explainer__background": folder / "background.parquet",
    } | changes


def run(folder, labels=None, name="labels.parquet", **changes):
    if labels is not None:
        shuffled = labels.sample(frac=1, random_state=0)
        (shuffled.to_csv if "csv" in name else shuffled.to_parquet)(folder / name, index=False)
    table = {"labels__path": folder / name, "labels__key": "id", "labels__column": "y"}
    return jobs.run(folder, **loss_job(folder, **table | changes))


@pytest.fixture
def unlabelled(tmp_path):
    jobs.write_days(tmp_path / "data", ROWS.drop(columns="y"))


@pytest.mark.slow
def test_rows_are_explained_when_their_labels_come_or_change(tmp_path, unlabelled, caplog):
    caplog.set_level("INFO")
    results = run(tmp_path, ROWS[["id", "y"]][:330])
    assert_explains(results, ROWS[:330], 1, **LOSS)
    assert results.manifest["rows_unlabelled"] == 270
    assert "left for later: 270 rows" in caplog.text
    assert jobs.counts(run(tmp_path)) == (0, 330)
    assert jobs.counts(run(tmp_path, ROWS[["id", "y"]][:330])) == (0, 330)

    later = ROWS.assign(y=ROWS["y"].mask(ROWS.index == 5, 9.0))[:500]
    results = run(tmp_path, later[["id", "y"]])
    assert jobs.counts(results) == (171, 329)
    assert_explains(results, later, 1, **LOSS)

    results = run(tmp_path, later[["id", "y"]][10:])
    assert results.manifest["last_run"]["rows_retained"] == 10
    assert_explains(results, later, 1, **LOSS)
    results = run(tmp_path, output__retain=False)
    assert results.manifest["last_run"]["rows_dropped"] == 10
    assert "their labels are gone" in caplog.text


def test_a_null_in_the_tables_own_labels_is_left_for_later(tmp_path):
    frame = ROWS.assign(y=ROWS["y"].mask((ROWS.index % 7 == 0) | (ROWS["day"] == 5)))
    jobs.write_days(tmp_path / "data", frame)
    results = jobs.run(tmp_path, **loss_job(tmp_path, data__label="y"))
    assert_explains(results, frame.dropna(subset="y"), 1, **LOSS)
    assert results.manifest["rows_unlabelled"] == frame["y"].isna().sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        ("int32", "float64", "labels.parquet"),
        ("int64", "str", "labels.parquet"),
        ("str", "int64", "labels.csv"),
        ("int64", pd.ArrowDtype(pa.decimal128(21, 2)), "labels.parquet"),
        ("category", "uint16", "labels.csv.gz"),
    ],
)
def test_a_key_matches_whatever_types_store_it(tmp_path, ours, theirs, name):
    frame = ROWS.assign(key=ROWS.index * 100)
    jobs.write_days(tmp_path / "data", frame.drop(columns="y").astype({"key": ours}))
    labels = frame[["key", "y"]][::2].astype({"key": theirs})
    assert_explains(run(tmp_path, labels, name, labels__key="key"), frame[::2], 1, **LOSS)


def test_a_key_of_two_columns_and_a_long_csv_without_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("daskshap.scan.inspection._MOST_PIECE_ROWS", 200)
    frame = ROWS.assign(at=ROWS.index % 100)
    frame.drop(columns="y").to_csv(tmp_path / "rows.csv", index=False)
    job = {"data__path": tmp_path / "rows.csv", "data__time": None, "reduce__by": []}
    labelled = frame[frame.index % 3 > 0]
    results = run(tmp_path, labelled[["day", "at", "y"]], labels__key=["day", "at"], **job)
    expected = daskshap.Explainer(models.model(1), **LOSS)(labelled, labelled["y"])
    assert_close(jobs.values(results).filter(like="phi_").to_numpy(), expected.values, 1e-9)


@pytest.mark.slow
def test_classes_by_name(tmp_path):
    from sklearn.linear_model import LogisticRegression

    frame = ROWS.assign(y=np.where(ROWS["y"] > 2, "late", "early"))
    model = LogisticRegression().fit(frame[["wind", "hour"]], frame["y"])
    jobs.write_days(tmp_path / "data", frame.drop(columns="y"))
    results = run(tmp_path, frame[["id", "y"]][:400], model__path=None, model__fitted=model)
    chances = model.predict_proba(frame[["wind", "hour"]][:400])
    expected = -np.log(np.where(frame["y"][:400] == "early", *chances.T))
    assert_close(jobs.values(results)["model_output"].to_numpy(), expected, 1e-9)
    with pytest.raises(daskshap.InputError, match=r"labels\.parquet: the label 'soon'"):
        run(tmp_path, frame[["id"]].assign(y="soon"), model__path=None, model__fitted=model)


@pytest.mark.parametrize(
    ("labels", "changes", "message"),
    [
        (ROWS.iloc[[1, 2, 3, 2]], {}, f"several labels for id = '{ROWS['id'][2]}'"),
        (ROWS.astype({"id": "Int64"}).assign(id=pd.NA), {}, "a label has no 'id'"),
        (ROWS.assign(id=ROWS.index), {}, "None of its 600 rows has a label.*labels.key"),
        (ROWS.drop(columns="y"), {}, r"labels\.parquet: there is no column for labels\.column"),
        (ROWS.assign(k=ROWS.index), {"labels__key": "k"}, r"no column for labels\.key 'k'"),
        (ROWS, {"data__label": "y"}, "given twice"),
    ],
)
def test_faults_are_named(tmp_path, unlabelled, labels, changes, message):
    with pytest.raises(daskshap.InputError, match=message):
        run(tmp_path, labels, data__on_error="skip", **changes)


@pytest.mark.slow
def test_labels_that_change_during_a_run_wait_for_the_next(tmp_path, unlabelled, monkeypatch):
    def relabel(*_):
        ROWS[["id"]].assign(y=0.0).to_parquet(tmp_path / "labels.parquet")

    with monkeypatch.context() as patch:
        patch.setattr("daskshap.runs.night._announce", relabel)
        assert_explains(run(tmp_path, ROWS[["id", "y"]]), ROWS, 1, **LOSS)
    assert_explains(run(tmp_path), ROWS.assign(y=0.0), 1, **LOSS)


def test_a_dry_run_joins_and_writes_nothing(tmp_path, unlabelled, call):
    ROWS[["id", "y"]][:250].to_parquet(tmp_path / "labels.parquet")
    table = {"labels__path": "labels.parquet", "labels__key": "id", "labels__column": "y"}
    code, out, _ = call("run", jobs.job_file(tmp_path, **loss_job(tmp_path, **table)), "--dry-run")
    assert code == 0 and "250 to explain" in out and "350 rows" in out and "Estimated" in out
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("reference", [6, (day(0), day(10))])
def test_thinly_labelled_windows_neither_alert_nor_end_an_incident(tmp_path, reference):
    frame = models.rows(26, 300)
    frame["wind"] *= np.where(frame["day"] >= 13, 10, 1)
    jobs.write_days(tmp_path / "data", frame.drop(columns="y"))
    known = frame[(frame["day"] < 16) | (frame["y"] > 3)]  # bad news comes first
    results = run(tmp_path, known[["id", "y"]], drift__reference=reference, reduce__by=[])
    late = results.drift().query("window >= @day(16)")
    assert (late["rows"] > 30).all() and not late["alert"].any() and not late["complete"].any()
    found = results.incidents().query("kind == 'break'").iloc[0]
    assert (found.feature, found.last_window, found.status) == ("wind", day(15), "open")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Share labelled" in page
    first_part = page.partition("What changed the loss")[2].partition("</td>")[0]
    assert ">wind (alert)<" in first_part


@pytest.mark.slow
def test_labels_that_come_after_a_retraining(tmp_path, caplog):
    jobs.write_days(tmp_path / "data", ROWS[:200].drop(columns=["y", "rain"]))
    jobs.write_days(tmp_path / "data", ROWS[200:].drop(columns="y"))
    some = ROWS[:250].drop(range(150, 200))
    run(tmp_path, some[["id", "y"]], data__end=day(3), **KEEP)
    deploy(tmp_path, 3)
    results = run(tmp_path, ROWS[["id", "y"]], **KEEP)
    stored = jobs.values(results)
    assert stored["id"].tolist() == ROWS["id"].drop(range(150, 200)).tolist()
    assert stored["model_version"].tolist() == [1] * 200 + [2] * 350
    assert "1 file stay out of date" in caplog.text and "'rain'" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("own", [True, False])
def test_a_training_table_has_its_own_labels_or_is_joined(tmp_path, unlabelled, own):
    train = models.rows(1, 200, seed=4)
    (train if own else train.drop(columns="y")).to_parquet(tmp_path / "train.parquet")
    labels = ROWS if own else pd.concat([ROWS, train])
    reference = {"data": tmp_path / "train.parquet"}
    drift = run(tmp_path, labels[["id", "y"]], drift__reference=reference).drift()
    explainer = daskshap.Explainer(models.model(1), **LOSS)
    now, before = (explainer(x, x["y"]).model_output.mean() for x in (ROWS[:100], train))
    assert drift.query("segment.isna()")["output_shift"].iloc[0] == pytest.approx(now - before)


@pytest.mark.slow
def test_a_joined_training_table_follows_its_corrected_labels(tmp_path, unlabelled):
    train = models.rows(1, 200, seed=4)
    train.drop(columns="y").to_parquet(tmp_path / "train.parquet")
    reference = {"data": tmp_path / "train.parquet"}
    for known in (train.assign(y=0.0), train):
        labels = pd.concat([ROWS, known])[["id", "y"]]
        drift = run(tmp_path, labels, drift__reference=reference).drift()
    explainer = daskshap.Explainer(models.model(1), **LOSS)
    now, before = (explainer(x, x["y"]).model_output.mean() for x in (ROWS[:100], train))
    assert drift.query("segment.isna()")["output_shift"].iloc[0] == pytest.approx(now - before)


def test_a_reference_that_is_all_thinly_labelled_is_said_so(tmp_path, unlabelled):
    known = ROWS[(ROWS["day"] != 1) | (ROWS.index % 4 == 0)]
    results = run(tmp_path, known[["id", "y"]], drift__reference=(day(1), day(2)))
    assert not results.drift()["alert"].any()
    assert "too few of its labels" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_a_backfill_counts_only_its_own_periods_labels(tmp_path):
    (tmp_path / "data").mkdir()
    ROWS.drop(columns="y").to_parquet(tmp_path / "data" / "all.parquet")
    run(tmp_path, ROWS[["id", "y"]][:100])
    results = run(tmp_path, ROWS[["id", "y"]], only=models.span(1, 2))
    assert (results.manifest["rows"], results.manifest["rows_unlabelled"]) == (200, 400)


@pytest.mark.slow
def test_an_old_file_without_labels_or_a_new_column_does_not_stop_the_job(tmp_path):
    jobs.write_days(tmp_path / "data", ROWS[:300].drop(columns=["y", "rain"]))
    run(tmp_path, ROWS[["id", "y"]][:100], **KEEP)
    jobs.write_days(tmp_path / "data", ROWS[300:].drop(columns="y"))
    deploy(tmp_path, 3)
    for _ in range(2):
        results = run(tmp_path, ROWS[["id", "y"]].drop(range(100, 300)), **KEEP)
        assert (results.manifest["rows"], results.manifest["rows_unlabelled"]) == (400, 200)


@pytest.mark.slow
def test_a_csv_of_labels_may_spell_true_and_false_and_names_a_bad_cell(tmp_path, unlabelled):
    frame = ROWS.assign(y=ROWS["y"] > 2)
    assert_explains(run(tmp_path, frame[["id", "y"]], "labels.csv"), frame, 1, **LOSS)
    labels = (
        ROWS[["id", "y"]].astype({"y": object}).assign(y=lambda x: x["y"].mask(x.index == 9, "?!"))
    )
    with pytest.raises(daskshap.InputError, match=r"labels\.csv.*'\?!'"):
        run(tmp_path, labels, "labels.csv")
