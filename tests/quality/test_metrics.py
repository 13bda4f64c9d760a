"""Metrics against scikit-learn's, on the model library's own predictions."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVC, LinearSVC

import daskshap
from tests.quality import tables
from tests.quality.tables import (
    BACKGROUND,
    FEATURES,
    MODELS,
    TRAINING,
    of_all_rows,
    people,
    summary,
)

FRAME = people(3, 1500)
SOME = FRAME.assign(**{x: FRAME[x].mask(FRAME["id"] % 5 == 0) for x in MODELS})
FROM_HISTOGRAMS = {"auc": 0.001, "average_precision": 0.003}


def expected(model, rows, label, weight=None):
    rows = rows.dropna(subset=label)
    true, options = rows[label], {"sample_weight": weight and rows[weight]}
    if label == "spent":
        said = model.predict(rows[FEATURES])
        return {
            "rmse": sk.root_mean_squared_error(true, said, **options),
            "mae": sk.mean_absolute_error(true, said, **options),
            "r2": sk.r2_score(true, said, **options),
            "bias": np.average(said - true, weights=options["sample_weight"]),
        }
    chances = model.predict_proba(rows[FEATURES]).astype(float)
    found = {
        "log_loss": sk.log_loss(true, chances, **options),
        "accuracy": sk.accuracy_score(true, model.classes_[chances.argmax(axis=1)], **options),
    }
    if label == "tier":
        return found | {"auc": sk.roc_auc_score(true, chances, multi_class="ovr", **options)}
    return found | {
        "auc": sk.roc_auc_score(true, chances[:, 1], **options),
        "average_precision": sk.average_precision_score(true, chances[:, 1], **options),
        "brier": sk.brier_score_loss(true, chances[:, 1], **options),
        "label_rate": np.average(true, weights=options["sample_weight"]),
    }


def assert_metrics(lines, wanted, tolerance=1e-12):
    found = lines.drop_duplicates("metric", keep="last").set_index("metric")["value"]
    for name, value in wanted.items():
        assert found[name] == pytest.approx(value, abs=FROM_HISTOGRAMS.get(name, tolerance)), name


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("label", list(MODELS))
def test_each_window_and_segment(label, weight):
    found = summary(SOME, label, by=["shop"], weight=weight).metrics()
    assert found.groupby(["window", "segment"], dropna=False).ngroups == 12
    for (window, segment), lines in found.groupby(["window", "segment"], dropna=False):
        rows = SOME[SOME["ts"].dt.floor("D") == window]
        rows = rows if pd.isna(segment) else rows[rows["shop"] == segment.removeprefix("shop=")]
        assert_metrics(lines, expected(MODELS[label], rows, label, weight))
        assert set(zip(lines["rows"], lines["labelled"], strict=True)) == {
            (len(rows), rows[label].count())
        }
        assert (lines["stderr"] > 0).all()


@pytest.mark.parametrize(
    ("label", "options"),
    [
        ("bought", {"scale": "response"}),
        ("bought", {"scale": "loss"}),
        ("spent", {"scale": "loss"}),
        ("tier", {"outputs": ["top"]}),
        ("tier", {"outputs": ["top", "low", "mid"]}),
    ],
)
def test_on_every_scale_and_for_any_choice_of_outputs(label, options):
    rows = FRAME[:300]
    found = daskshap.summarize(rows, tables.explainer(label, **options), label=label).metrics()
    assert_metrics(found, expected(MODELS[label], rows, label))


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=3, max_depth=2),  # whose scores have many ties
        RandomForestClassifier(5, max_depth=4, random_state=0),
        SVC(probability=True, random_state=0),
    ],
)
def test_other_classifiers(model):
    model.fit(TRAINING[FEATURES][:400], TRAINING["bought"][:400].astype(int))
    found = daskshap.summarize(FRAME[:500], daskshap.Explainer(model), label="bought").metrics()
    assert_metrics(found, expected(model, FRAME[:500], "bought"), 1e-6)


def test_a_margin_has_an_auc_and_no_loss():
    model = LinearSVC().fit(TRAINING[FEATURES][:500], TRAINING["bought"][:500])
    found = daskshap.summarize(
        FRAME, daskshap.Explainer(model, BACKGROUND), label="bought"
    ).metrics()
    auc = sk.roc_auc_score(FRAME["bought"], model.decision_function(FRAME[FEATURES]))
    assert_metrics(found, {"auc": auc, "accuracy": model.score(FRAME[FEATURES], FRAME["bought"])})
    assert "log_loss" not in set(found["metric"])


@pytest.mark.parametrize("seed", range(3))
def test_one_row_in_a_thousand_is_positive(seed):
    frame = people(4, 15_000, seed)
    frame["bought"] = tables.labelled(frame, seed, shift=-7)["bought"]
    assert frame["bought"].mean() < 0.0015
    chances = pd.Series(MODELS["bought"].predict_proba(frame[FEATURES])[:, 1])
    wanted = [sk.roc_auc_score(x["bought"], chances[x.index]) for _, x in frame.groupby("day")]
    found = summary(frame)
    np.testing.assert_allclose(
        of_all_rows(found.metrics(), "auc")["value"], wanted, atol=0.001, rtol=0
    )
    assert_metrics(
        found.metrics(by_window=False), {"auc": sk.roc_auc_score(frame["bought"], chances)}
    )


@pytest.mark.parametrize("label", list(MODELS))
def test_any_split_gives_the_same(label):
    frame = people(2, 6000)
    options = {"by": ["shop", "age"], "weight": "w", "bins": {"age": [30, 50]}}
    split = dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), 7)
    pd.testing.assert_frame_equal(
        summary(split, label, **options).metrics(),
        summary(frame, label, **options).metrics(),
        rtol=1e-8,
    )


def test_spark_gives_the_same(spark):
    options = {"by": [["shop", "sex"], "age"], "weight": "w"}
    found = summary(spark.createDataFrame(SOME).repartitionByRange(3, "id"), **options)
    pd.testing.assert_frame_equal(found.metrics(), summary(SOME, **options).metrics(), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("label", list(MODELS))
def test_standard_errors_match_the_spread_of_like_windows(label, weight):
    found = summary(people(150, 400), label, weight=weight).metrics()
    found = found.drop_duplicates(["window", "metric"], keep="last").groupby("metric")
    ratios = (found["value"].std() / found["stderr"].mean()).drop(
        "calibration_error", errors="ignore"
    )
    assert ratios.between(0.7, 1.3).all(), ratios


def test_without_labels_there_is_the_mean_prediction():
    found = daskshap.summarize(FRAME, tables.explainer()).metrics()
    assert found["metric"].tolist() == ["mean_prediction"]
    assert_metrics(
        found, {"mean_prediction": MODELS["bought"].predict_proba(FRAME[FEATURES])[:, 1].mean()}
    )


@pytest.mark.parametrize(
    ("label", "changes", "words"),
    [
        ("bought", {"bought": -1}, "column 'bought': the label -1"),
        ("tier", {"tier": "gold"}, "column 'tier': the label 'gold'"),
        ("spent", {"spent": "much"}, "column 'spent': the labels are text"),
        ("spent", {"spent": np.inf}, "the label inf"),
        ("bought", {"w": -2.0}, "the weight 'w' is -2.0"),
        ("bought", {"w": np.nan}, "the weight 'w' is None"),
        ("bought", {"w": "heavy"}, "the weight 'w' holds values that are no numbers"),
    ],
)
def test_bad_labels_and_weights(label, changes, words):
    with pytest.raises(daskshap.InputError, match=words):
        summary(FRAME.assign(**changes), label, weight="w")


def test_one_label_cannot_judge_two_targets():
    model = MultiOutputRegressor(MODELS["spent"]).fit(
        TRAINING[FEATURES], TRAINING[["age", "spent"]]
    )
    with pytest.raises(daskshap.InputError, match="choose one of several targets"):
        daskshap.summarize(FRAME, daskshap.Explainer(model, BACKGROUND), label="spent")
    found = daskshap.summarize(
        FRAME, daskshap.Explainer(model, BACKGROUND, outputs=[1]), label="spent"
    )
    assert_metrics(found.metrics(), expected(MODELS["spent"], FRAME, "spent"), 1e-9)
