"""Contrasts, rates, crossed and binned segments, and weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskshap
from tests import jobs
from tests.oracles import assert_close
from tests.quality import tables
from tests.quality.tables import FEATURES, MODELS, day, people, summary

FRAME = people(6, 700)
RESULTS = summary(FRAME, by=["shop", ["shop", "sex"], "age", "visits", "sex"])
VALUES = pd.DataFrame(tables.explainer()(FRAME).values, columns=FEATURES)


@pytest.mark.parametrize(
    ("a", "b", "first", "second"),
    [
        ("shop=south", "shop=north", "shop == 'south'", "shop == 'north'"),
        ("shop=west & sex=f", "sex=m", "shop == 'west' and sex == 'f'", "sex == 'm'"),
        ((None, day(2)), ("2024-03-06", "2024-04-01"), "day < 2", "day >= 2"),
        ("2024-03-04..2024-03-05", "2024-03-09..", "day == 0", "day == 5"),
    ],
)
def test_a_contrast_equals_pandas(a, b, first, second):
    found, sides = (
        RESULTS.contrast(a, b).set_index("feature"),
        [VALUES[FRAME.eval(x)] for x in (first, second)],
    )
    assert sorted(found.index) == sorted(FEATURES)
    assert_close(
        found["change"][FEATURES].to_numpy(), (sides[1].mean() - sides[0].mean()).to_numpy(), 1e-12
    )
    assert_close(
        found["stderr"][FEATURES].to_numpy(), np.hypot(*(x.sem() for x in sides)).to_numpy(), 1e-12
    )


def test_on_the_loss_scale_the_base_value_has_its_part():
    frame = FRAME.assign(spent=FRAME["spent"] + 2 * (FRAME["sex"] == "m"))
    results = daskshap.summarize(
        frame, tables.explainer("spent", scale="loss"), by="sex", label="spent"
    )
    losses = (
        ((MODELS["spent"].predict(frame[FEATURES]) - frame["spent"]) ** 2)
        .groupby(frame["sex"])
        .mean()
    )
    found = results.contrast("sex=f", "sex=m")
    assert found["feature"][0] == "(base value)"
    assert found["change"].sum() == pytest.approx(losses["m"] - losses["f"], rel=1e-9)


@pytest.mark.parametrize(
    ("group", "words"),
    [
        ("shop=nord", "Did you mean 'shop=north'"),
        (("2024-03-04 12:00", None), "within a day"),
        ("2025-01-01..2025-02-01", "no row lies in the period"),
        ("soon..later", "the period: 'soon' is not a date"),
    ],
)
def test_a_group_that_is_none(group, words):
    with pytest.raises(daskshap.InputError, match=words):
        RESULTS.contrast("shop=west", group)


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_rates(threshold):
    selected = pd.Series(MODELS["bought"].predict_proba(FRAME[FEATURES])[:, 1] >= threshold)
    found = RESULTS.rates(threshold).set_index("segment").loc[["sex=f", "sex=m"]]
    wanted = {
        "selection_rate": selected,
        "false_positive_rate": selected[FRAME["bought"] == 0],
        "false_negative_rate": ~selected[FRAME["bought"] == 1],
    }
    for name, own in wanted.items():
        np.testing.assert_allclose(found[name], own.groupby(FRAME["sex"]).mean(), atol=0.002)
        np.testing.assert_allclose(
            found[f"{name}_stderr"], own.groupby(FRAME["sex"]).sem(), rtol=0.02
        )
    unlabelled = daskshap.summarize(FRAME, tables.explainer(), by="sex").rates(threshold)[1:]
    np.testing.assert_allclose(unlabelled["selection_rate"], found["selection_rate"], atol=0.005)


@pytest.mark.parametrize("trees", [10, 100])
def test_a_forests_scores_that_tie_with_the_threshold(trees):
    forest = RandomForestClassifier(trees, max_samples=60, random_state=0)
    forest.fit(tables.TRAINING[FEATURES], tables.TRAINING["bought"])
    results = daskshap.summarize(FRAME, daskshap.Explainer(forest), label="bought")
    chances = forest.predict_proba(FRAME[FEATURES])[:, 1]
    for threshold in (0.1, 0.3, 0.5):
        assert (chances == threshold).any()
        rate = results.rates(threshold)["selection_rate"][0]
        assert rate == pytest.approx((chances >= threshold).mean(), abs=1e-12)
    assert accuracy_of(results) == pytest.approx(forest.score(FRAME[FEATURES], FRAME["bought"]))


@pytest.mark.parametrize("positive", [None, 0])
@pytest.mark.parametrize("response", ["predict_proba", "decision_function"])
def test_accuracy_follows_a_models_own_threshold(response, positive):
    model = FixedThresholdClassifier(
        MODELS["bought"], threshold=0.15, response_method=response, pos_label=positive
    )
    model = make_pipeline(StandardScaler(), model).fit(FRAME[FEATURES], FRAME["bought"])
    results = daskshap.summarize(FRAME, daskshap.Explainer(model, FRAME[:20]), label="bought")
    assert accuracy_of(results) == pytest.approx(model.score(FRAME[FEATURES], FRAME["bought"]))


def accuracy_of(results):
    return tables.of_all_rows(results.metrics(by_window=False), "accuracy")["value"][0]


def test_many_numbers_are_binned_but_few_or_ids_are_not():
    rows = RESULTS.segments().groupby("segment")["rows"].first()
    ages = pd.cut(FRAME["age"], [-np.inf, 30, 43, 55, 68, np.inf], right=False).value_counts()
    assert rows.filter(like="age=").to_dict() == {
        f"age=[{x.left:g}, {x.right:g})": n for x, n in ages.items()
    }
    assert len(rows.filter(like="visits=")) == FRAME["visits"].nunique()
    assert len(rows.filter(like=" & sex=")) == 6
    frame = FRAME.assign(store_id=FRAME["id"] % 50)
    assert summary(frame, by="store_id").segments()["segment"].nunique() == 50
    assert summary(FRAME, by="age", bins={"age": []}).segments()["segment"].nunique() == 62


@pytest.mark.slow
def test_a_weight_of_two_is_the_row_twice():
    frame = jobs.rows(900).assign(w=np.resize([2, 1, 1, 3, 1], 900), y=1.0)
    frame.loc[::31, "carrier"] = "ZZ"
    explainer, options = (
        daskshap.Explainer(jobs.model()),
        {"by": ["gate"], "interactions": True, "label": "y"},
    )
    weighed = daskshap.summarize(frame, explainer, "ts", weight="w", **options)
    repeated = daskshap.summarize(
        frame.loc[frame.index.repeat(frame["w"])], explainer, "ts", **options
    )
    means = ["mean", "mean_abs", "null_rate", "unseen_rate", "mean_shift", "wasserstein", "psi"]
    for table in ("importance", "windows", "segments", "interactions"):
        pd.testing.assert_frame_equal(
            *(getattr(x, table)().filter(means) for x in (weighed, repeated))
        )
    keys = ["window", "segment", "feature"]
    pd.testing.assert_frame_equal(
        *(
            x.drift((day(0), day(3))).sort_values(keys, ignore_index=True).filter(means)
            for x in (weighed, repeated)
        )
    )
    assert_close(
        weighed.metrics()["value"].dropna().to_numpy(),
        repeated.metrics()["value"].dropna().to_numpy(),
        1e-12,
    )
    assert set(weighed.importance()["rows"]) == {900} == {weighed.manifest["rows"]}


def test_the_size_of_all_weights_means_nothing_and_their_spread_means_doubt():
    plain, tiny = (summary(FRAME.assign(w=w), weight="w", by="sex") for w in (1, 1e-9))
    pd.testing.assert_frame_equal(plain.metrics(), tiny.metrics(), rtol=1e-7)
    pd.testing.assert_frame_equal(plain.windows(), tiny.windows())
    quarter = summary(FRAME.assign(w=FRAME["id"] % 4 == 0), weight="w", by="sex")
    alone = summary(FRAME[FRAME["id"] % 4 == 0], by="sex")
    pd.testing.assert_frame_equal(*(x.contrast("sex=f", "sex=m") for x in (quarter, alone)))


def test_alerts_follow_the_weights():
    frame = people(30, 600)
    is_hit = (frame["day"] >= 25) & (frame["id"] % 50 == 0)
    frame = frame.assign(age=frame["age"].mask(is_hit, 0), w=np.where(frame["id"] % 50, 1, 15))
    assert summary(frame).incidents().query("kind == 'break'").empty
    assert summary(frame, weight="w").incidents().query("kind == 'break'")["feature"].tolist() == [
        "age"
    ]
    assert summary(frame.assign(w=1.0 * ~is_hit), weight="w").incidents().query("pages").empty


def test_a_day_without_any_weight(tmp_path):
    results = summary(FRAME.assign(w=1.0 * (FRAME["day"] != 5)), weight="w", by="shop")
    assert tables.of_all_rows(results.metrics(), "auc")["value"].isna().tolist() == [False] * 5 + [
        True
    ]
    results.report(tmp_path / "report.html")
