"""Labels, weights and bins in jobs that run night after night."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import daskshap
from tests import jobs
from tests.quality.tables import (
    FEATURES,
    MODELS,
    TRAINING,
    job,
    of_all_rows,
    people,
    summary,
    write,
)

FRAME = people(5, 200)
UNLABELLED = FRAME.drop(columns=list(MODELS))


def joined(folder, labels, label="bought", **changes):
    labels[["id", label]].to_parquet(folder / "labels.parquet")
    table = {
        "labels__path": folder / "labels.parquet",
        "labels__key": "id",
        "labels__column": label,
    }
    return daskshap.run(job(folder, label, data__label=None, **table, **changes))


def assert_as_at_once(results, frame, label="bought", **options):
    wanted = summary(frame, label, **{"by": ["shop"]} | options)
    for found in (results.metrics(), pd.read_parquet(f"{results.path}/metrics.parquet")):
        pd.testing.assert_frame_equal(found, wanted.metrics(), rtol=1e-7, check_dtype=False)
    pd.testing.assert_frame_equal(results.windows(), wanted.windows())


def known(frame, chosen, label="bought"):
    return frame.assign(**{label: frame[label].where(chosen)})


@pytest.mark.parametrize(
    ("label", "changes"), [("bought", {}), ("tier", {}), ("spent", {"output__values": False})]
)
@pytest.mark.slow
def test_late_and_corrected_labels_explain_nothing_again(tmp_path, label, changes):
    write(tmp_path, UNLABELLED)
    early = (FRAME["day"] < 2) | (FRAME["id"] % 7 == 0)
    results = joined(tmp_path, FRAME[early], label, **changes)
    assert jobs.counts(results) == (1000, 0)
    assert_as_at_once(results, known(FRAME, early, label), label)
    corrected = FRAME.assign(**{label: FRAME[label].mask(FRAME["day"] == 0, FRAME[label][0])})
    results = joined(tmp_path, corrected, label, **changes)
    assert jobs.counts(results) == (0, 1000)
    assert len(results.manifest["last_run"]["windows"]) == 4
    assert_as_at_once(results, corrected, label)
    assert len(results._summary.states[daskshap.reducers.cases.Cases].hashes) == 1000


@pytest.mark.slow
def test_labels_that_are_filled_into_the_table_and_a_compaction(tmp_path):
    write(tmp_path, known(FRAME, FRAME["day"] < 3))
    daskshap.run(job(tmp_path))
    for file in (tmp_path / "data").iterdir():
        file.unlink()
    FRAME.drop(7).sample(frac=1, random_state=0).to_parquet(tmp_path / "data" / "all.parquet")
    results = daskshap.run(job(tmp_path))
    assert jobs.counts(results) == (0, 999)
    assert_as_at_once(results, FRAME.drop(7))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_labels_weights_erasures_and_compactions(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame = known(FRAME, FRAME["id"] < 0)
    (tmp_path / "data").mkdir()
    for days in range(2, 6):
        come, reweighed, erased = rng.random((3, len(frame))) < [[0.4], [0.05], [0.01]]
        frame = frame.assign(
            bought=frame["bought"].mask(come, rng.integers(2, size=len(frame))),
            w=frame["w"].mask(reweighed, rng.exponential(size=len(frame))),
        )[~erased]
        table = frame[frame["day"] < days].sample(frac=1, random_state=rng)
        for file in (tmp_path / "data").iterdir():
            file.unlink()
        for at, rows in table.groupby(rng.integers(rng.integers(1, 4), size=len(table))):
            rows.to_parquet(tmp_path / "data" / f"{days}-{at}.parquet")
        results = daskshap.run(job(tmp_path, data__weight="w"))
        assert jobs.counts(results)[0] == (table["day"] >= (days - 1 if days > 2 else 0)).sum()
        assert_as_at_once(results, table, weight="w")


@pytest.mark.slow
def test_a_label_that_its_table_loses_stays_unless_the_results_mirror(tmp_path):
    write(tmp_path, UNLABELLED)
    joined(tmp_path, FRAME)
    assert_as_at_once(joined(tmp_path, FRAME[400:]), FRAME)
    assert_as_at_once(
        joined(tmp_path, FRAME[600:], output__retain=False), known(FRAME, (FRAME["day"] != 2))
    )


@pytest.mark.slow
def test_labels_reach_an_earlier_models_rows_beside_rows_that_have_expired(tmp_path):
    options = {"model__on_change": "keep", "output__values": False}
    write(tmp_path, UNLABELLED[:800])
    joined(tmp_path, FRAME[:200], **options)
    (tmp_path / "data" / "0.parquet").unlink()
    write(tmp_path, UNLABELLED[800:])
    other = LogisticRegression().fit(TRAINING[FEATURES][:99], TRAINING["bought"][:99])
    results = joined(tmp_path, FRAME, model__fitted=other, **options)
    assert jobs.counts(results) == (200, 800)
    found = results.metrics().query("model_version == 1")["value"]
    np.testing.assert_allclose(found, summary(FRAME[:800], by="shop").metrics()["value"], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("values", [True, False])
def test_a_label_may_be_added_to_a_job_and_taken_away(tmp_path, values):
    write(tmp_path, FRAME)
    daskshap.run(job(tmp_path, data__label=None, output__values=values))
    results = daskshap.run(job(tmp_path, output__values=values))
    assert jobs.counts(results) == (0, 1000)
    assert_as_at_once(results, FRAME)
    results = daskshap.run(job(tmp_path, data__label=None, output__values=values))
    assert set(results.metrics()["metric"]) == {"mean_prediction"}


@pytest.mark.slow
def test_weights_may_be_added_and_corrected(tmp_path):
    write(tmp_path, FRAME)
    daskshap.run(job(tmp_path))
    assert_as_at_once(daskshap.run(job(tmp_path, data__weight="w")), FRAME, weight="w")
    corrected = FRAME.assign(w=FRAME["w"].mask(FRAME["id"] % 9 == 0, 0.25))
    write(tmp_path, corrected)
    results = daskshap.run(job(tmp_path, data__weight="w"))
    assert jobs.counts(results) == (0, 1000)
    assert_as_at_once(results, corrected, weight="w")


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"bought": 3}, {"w": -1.0}])
def test_a_bad_label_or_weight_names_its_file_and_loses_nothing(tmp_path, changes):
    write(tmp_path, FRAME[:800])
    before = daskshap.run(job(tmp_path, data__weight="w")).metrics()
    write(tmp_path, FRAME[800:].assign(**changes))
    with pytest.raises(daskshap.InputError, match=f"4.parquet.*{next(iter(changes))}"):
        daskshap.run(job(tmp_path, data__weight="w"))
    pd.testing.assert_frame_equal(daskshap.open_results(tmp_path / "out").metrics(), before)


@pytest.mark.slow
def test_edges_last_until_the_job_gives_others(tmp_path):
    by, older = ["age", ["shop", "sex"]], FRAME.assign(age=FRAME["age"] + 30 * (FRAME["day"] > 0))
    write(tmp_path, older[:200])
    bins = daskshap.run(job(tmp_path, reduce__by=by)).manifest["bins"]
    assert len(bins["age"]) == 4
    write(tmp_path, older[200:])
    assert_as_at_once(daskshap.run(job(tmp_path, reduce__by=by)), older, by=by, bins=bins)
    results = daskshap.run(job(tmp_path, reduce__by=by, reduce__bins={"age": [60]}))
    assert jobs.counts(results) == (0, 1000)
    assert_as_at_once(results, older, by=by, bins={"age": [60]})
    (tmp_path / "data" / "0.parquet").unlink()
    results = daskshap.run(job(tmp_path, reduce__by=["age", "shop"], reduce__bins={"age": [70]}))
    segments = {"age=[-inf, 70)", "age=[70, inf)", "shop=north", "shop=south", "shop=west"}
    assert set(results.segments()["segment"]) == segments


def test_the_contrast_command_and_the_first_screen(tmp_path, call):
    write(tmp_path, known(FRAME, FRAME["day"] < 3))
    daskshap.run(job(tmp_path))
    assert "2 days since lack their labels" in (tmp_path / "out" / "report.html").read_text()
    code, out, _ = call("contrast", "out", "shop=south", "shop=north", "--plot", "why.html")
    assert code == 0 and out.splitlines()[1].split()[0] == "income" and "false positive rate" in out
    assert (tmp_path / "why.html").exists()
    code, _, error = call("contrast", "out", "shop=south", "shop=nord")
    assert code == 2 and "Did you mean 'shop=north'?" in error


@pytest.mark.slow
@pytest.mark.parametrize("weight", [1e-50, 1e40])
def test_rows_that_expired_before_there_were_weights_count_as_usual_ones(tmp_path, weight):
    flipped = FRAME["bought"].mask(FRAME["day"] == 0, 1 - FRAME["bought"])
    write(tmp_path, FRAME.assign(bought=flipped, w=weight))
    before = daskshap.run(job(tmp_path))
    metrics, importance = before.metrics(by_window=False), before.importance()
    (tmp_path / "data" / "0.parquet").unlink()
    for window in ("day", "hour"):  # from the old summaries, and from the stored values
        after = daskshap.run(job(tmp_path, data__weight="w", reduce__window=window))
        pd.testing.assert_frame_equal(after.metrics(by_window=False), metrics)
        np.testing.assert_allclose(after.importance()["mean_abs"], importance["mean_abs"])


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", [None, "other"])
def test_a_night_with_another_label_erases_none(tmp_path, meanwhile, caplog):
    write(tmp_path, FRAME.assign(other=1 - FRAME["bought"]))
    daskshap.run(job(tmp_path))
    (tmp_path / "data" / "0.parquet").unlink()
    daskshap.run(job(tmp_path, data__label=meanwhile))
    assert ("lack the new segments, labels" in caplog.text) == bool(meanwhile)
    corrected = FRAME.assign(bought=FRAME["bought"].mask(FRAME["day"] == 1, 0))
    write(tmp_path, corrected[200:].assign(other=0))
    daskshap.run(job(tmp_path, data__label=meanwhile))
    found = daskshap.run(job(tmp_path)).metrics()
    pd.testing.assert_frame_equal(found, summary(corrected, by="shop").metrics(), rtol=1e-7)


@pytest.mark.slow
def test_an_earlier_model_without_stored_values_gets_new_labels_and_weights(tmp_path):
    options = {"model__on_change": "keep", "output__values": False}
    write(tmp_path, FRAME[:800])
    daskshap.run(job(tmp_path, data__label=None, **options))
    write(tmp_path, FRAME[800:])
    options["model__fitted"] = LogisticRegression().fit(FRAME[FEATURES], FRAME["bought"])
    daskshap.run(job(tmp_path, data__label=None, **options))
    for weight in (None, "w"):
        results = daskshap.run(job(tmp_path, data__weight=weight, **options))
        found = results.metrics().query("model_version == 1")["value"]
        wanted = summary(FRAME[:800], by="shop", weight=weight).metrics()["value"]
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


@pytest.mark.slow
def test_a_job_needs_some_weight_but_a_new_model_need_not_have_any(tmp_path):
    options = {"data__weight": "w", "model__on_change": "keep"}
    write(tmp_path, FRAME[:800].assign(w=0))
    with pytest.raises(daskshap.InputError, match="'w' is 0 in every row"):
        daskshap.run(job(tmp_path, **options))
    write(tmp_path, FRAME[:800])
    daskshap.run(job(tmp_path, **options))
    write(tmp_path, FRAME[800:].assign(w=0))
    other = LogisticRegression().fit(FRAME[FEATURES], FRAME["bought"])
    results = daskshap.run(job(tmp_path, model__fitted=other, **options))
    assert results.metrics().query("model_version == 2")["value"].isna().all()


def test_classes_that_read_as_truth_values_in_a_csv_file(tmp_path):
    frame = FRAME.assign(bought=FRAME["bought"].map({0: "false", 1: "true"}))
    model = LogisticRegression().fit(frame[FEATURES], frame["bought"])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    results = daskshap.run(job(tmp_path, model__fitted=model, data__path=tmp_path / "rows.csv"))
    accuracy = of_all_rows(results.metrics(by_window=False), "accuracy")["value"][0]
    assert accuracy == pytest.approx(model.score(frame[FEATURES], frame["bought"]))
