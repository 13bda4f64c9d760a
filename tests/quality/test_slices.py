import numpy as np
import pytest
import xgboost

import daskshap
from tests.quality.tables import TRAINING, day, people, summary

PLANTED = "age > 70 and visits >= 4"  # 2% of the rows


def spoilt(frame, label, where):
    inside, rng = frame.eval(where), np.random.default_rng(0)
    wrong = {
        "bought": 1 - frame["bought"],
        "spent": frame["spent"] + rng.normal(0, 2, len(frame)),
        "tier": rng.permutation(frame["tier"].to_numpy()),
    }
    return frame.assign(**{label: frame[label].mask(inside, wrong[label])})


def overlap(frame, first, second):
    first, second = frame.eval(first), frame.eval(second)
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("where", [PLANTED, "noise > 2.05", "noise > 0.5 and noise < 0.56"])
@pytest.mark.parametrize("label", ["bought", "spent", "tier"])
def test_a_planted_slice_comes_first(label, where):
    frame = spoilt(people(10, 2000), label, where)
    assert 0.015 < frame.eval(where).mean() < 0.025
    first = summary(frame, label).slices().iloc[0]
    assert overlap(frame, first["slice"], where) > 0.8
    assert first["rows"] == frame.eval(first["slice"]).sum()
    assert first["loss"] > 2 * first["loss_elsewhere"]


@pytest.mark.parametrize("label", ["bought", "spent", "tier"])
def test_noise_gives_none(label):
    results = summary(people(40, 500), label)
    periods = [(day(x), day(x + 4)) for x in range(0, 40, 4)] + [
        (day(x), day(x + 1)) for x in range(30)
    ]
    assert sum(len(results.slices(*each)) > 0 for each in periods) <= 2


def test_a_table_far_larger_than_the_sample_and_a_period_of_it():
    frame = spoilt(people(20, 10_000), "spent", f"day >= 10 and {PLANTED}")
    results = summary(frame, "spent")
    [found] = results.slices(day(10)).itertuples()
    assert overlap(frame, found.slice, PLANTED) > 0.8
    assert found.rows == pytest.approx(frame.query("day >= 10").eval(found.slice).sum(), rel=0.15)
    assert results.slices(end=day(10)).empty


def test_labels_nulls_and_odd_names_are_spelt_as_pandas_reads_them():
    def inputs(frame):
        named = {
            "the shop": frame["shop"].astype("category"),
            "income": frame["income"].mask(frame["id"] % 10 == 0),
        }
        return frame[["age", "visits"]].assign(**named)

    model = xgboost.XGBRegressor(n_estimators=40, max_depth=3, enable_categorical=True)
    model.fit(inputs(TRAINING), TRAINING["spent"])
    frame = inputs(people(5, 2000))
    frame["spent"] = model.predict(frame) + np.random.default_rng(1).normal(size=len(frame))
    where = "`the shop` == 'west' and income.isna()"
    frame["spent"] += 3 * frame.eval(where)
    found = daskshap.summarize(frame, daskshap.Explainer(model), label="spent").slices()
    assert found["slice"].tolist() == [where]


def test_they_need_labels():
    with pytest.raises(daskshap.InputError, match="slices need labels"):
        summary(people().assign(bought=np.nan)).slices()
