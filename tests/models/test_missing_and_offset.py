"""What training had, and a model's file does not store."""

import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import daskshap
from tests import jobs
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(400, 2)), columns=["a", "b"])
OFFSET = np.log(RNG.uniform(0.5, 3, 400))
COUNTS = RNG.poisson(np.exp(OFFSET + 1 + X["a"] / 3))


def total(attribution):
    return attribution.base_values + attribution.values.sum(axis=1)


def test_a_sentinel_is_noticed_and_can_be_stated(tmp_path):
    frame = X.assign(a=X["a"].mask(X.index % 5 == 0, -999))
    model = xgboost.XGBRegressor(n_estimators=9, missing=-999).fit(
        frame, X["a"] + 5 * (frame["a"] < -9)
    )
    model.save_model(tmp_path / "model.json")
    for rows in (frame, frame[:1], pd.concat([frame[:1], X])):
        with pytest.raises(daskshap.InputError, match=r"'a'.*explainer\.missing = -999"):
            daskshap.Explainer(tmp_path / "model.json")(rows)
    with pytest.raises(daskshap.InputError, match=r"background.*explainer\.missing = -999"):
        daskshap.Explainer(tmp_path / "model.json", frame)
    with warnings.catch_warnings(action="error"):
        daskshap.Explainer(tmp_path / "model.json", missing=np.nan)(frame)
        stated = daskshap.Explainer(tmp_path / "model.json", missing=-999)(frame)
    assert_close(total(stated), model.predict(frame), 1e-6)
    assert_close(stated.values, daskshap.Explainer(model)(frame).values, 1e-12)


def with_xgboost():
    model = xgboost.XGBRegressor(objective="count:poisson", n_estimators=9)
    model.fit(X, COUNTS, base_margin=OFFSET)
    return model, model.predict(X, base_margin=OFFSET, output_margin=True)


def with_lightgbm():
    model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=9, verbose=-1)
    model.fit(X, COUNTS, init_score=OFFSET)
    return model, model.predict(X, raw_score=True) + OFFSET


@pytest.mark.parametrize("train", [with_xgboost, with_lightgbm])
def test_an_offset_goes_into_the_base_value(train):
    (model, margin), frame = train(), X.assign(exposure=OFFSET)
    raw = daskshap.Explainer(model, offset="exposure")(frame)
    assert_close(raw.values, daskshap.Explainer(model)(X).values, 1e-12)
    assert_close(total(raw), margin, 1e-6)
    response = daskshap.Explainer(model, frame[:9], offset="exposure", scale="response")(frame)
    assert_close(total(response), np.exp(margin), 1e-6)
    with pytest.raises(daskshap.InputError, match="exposure"):
        daskshap.Explainer(model, offset="exposure")(X)


def test_a_job_reads_the_offset_from_its_table(tmp_path):
    model, margin = with_xgboost()
    model.save_model(tmp_path / "model.json")
    X.assign(exposure=OFFSET, id=X.index).to_csv(tmp_path / "rows.csv")
    changes = {"data__path": tmp_path / "rows.csv", "data__time": None, "reduce__by": []}
    stored = jobs.values(jobs.run(tmp_path, explainer__offset="exposure", **changes))
    assert_close(stored[["base_value", "phi_a", "phi_b"]].sum(axis=1), margin, 1e-6)
    assert_close(stored["model_output"], margin, 1e-6)


def with_catboost():
    model = catboost.CatBoostRegressor(3, verbose=0, allow_writing_files=False)
    return model.fit(X, COUNTS, baseline=OFFSET), None


def with_a_large_offset():
    return xgboost.XGBRegressor(n_estimators=3).fit(X, COUNTS, base_margin=OFFSET + 3), None


@pytest.mark.parametrize(
    ("train", "column"),
    [
        (with_xgboost, "log_exposure"),
        (with_a_large_offset, "prior"),
        (with_lightgbm, "years"),
        (with_catboost, "prior"),
    ],
)
def test_a_likely_offset_must_be_named_or_denied(train, column):
    model, frame = train()[0], X.assign(**{column: OFFSET})
    with pytest.raises(daskshap.InputError, match=rf"'{column}'.*explainer\.offset = false"):
        daskshap.Explainer(model)(frame)
    denied = daskshap.Explainer(model, offset=False)(frame)
    assert_close(total(denied), total(daskshap.Explainer(model)(X)), 0)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson", "binary:logistic"])
def test_an_ordinary_model_is_not_asked_about(objective, seed):
    labels = np.random.default_rng(seed).permutation(np.arange(400) % 2)
    sampling = {"n_estimators": 2, "subsample": 0.5, "random_state": seed, "n_jobs": 1}
    light = {"reg": "regression", "count": "poisson", "binary": "binary"}[objective.split(":")[0]]
    for model in (
        xgboost.XGBModel(objective=objective, **sampling),
        lightgbm.LGBMModel(objective=light, subsample_freq=seed % 2, verbose=-1, **sampling),
    ):
        assert len(daskshap.Explainer(model.fit(X, labels))(X.assign(other=1)).values) == 400


def test_a_job_asks_too_and_takes_the_answer_as_a_flag(tmp_path, call):
    with_xgboost()[0].save_model(tmp_path / "model.json")
    X.assign(exposure=OFFSET).to_parquet(tmp_path / "rows.parquet")
    command = ("explain", "model.json", "rows.parquet", "--out", "out", "--engine", "serial")
    code, _, said = call(*command)
    assert code == 2 and "explainer.offset" in said
    assert call(*command, "--offset", "false")[0] == 0


def test_a_price_of_999_is_no_sentinel_unless_it_is_common(tmp_path):
    booster = xgboost.XGBRegressor(n_estimators=3).fit(X, COUNTS).get_booster()
    assert len(daskshap.Explainer(booster)(X[:1].assign(a=999)).values) == 1
    with pytest.raises(daskshap.InputError, match="'a' holds 999"):
        daskshap.Explainer(booster)(X.assign(a=X["a"].mask(X.index % 9 == 0, 999)))
