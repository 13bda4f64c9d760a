import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import daskshap
from daskshap.models.importers import xgboost as importer
from tests import samples
from tests.oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*dart.*")

X = samples.table()
Y = samples.target(X)
POSITIVE, BINARY, CLASSES = np.exp(Y / 4), Y > 2, np.digitize(Y, [1, 3])

VARIANTS = {
    "regression": (Y, {}),
    "absolute": (Y, {"objective": "reg:absoluteerror"}),
    "quantiles": (Y, {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
    "poisson": (POSITIVE, {"objective": "count:poisson"}),
    "gamma": (POSITIVE, {"objective": "reg:gamma"}),
    "tweedie": (POSITIVE, {"objective": "reg:tweedie"}),
    "cox": (POSITIVE, {"objective": "survival:cox"}),
    "binary": (BINARY, {"objective": "binary:logistic"}),
    "logitraw": (BINARY, {"objective": "binary:logitraw"}),
    "hinge": (BINARY, {"objective": "binary:hinge"}),
    "multiclass": (CLASSES, {"objective": "multi:softprob", "num_class": 3}),
    "multi-target": (np.c_[Y, -POSITIVE], {}),
    "multi-label": (np.c_[BINARY, Y > 4], {"objective": "binary:logistic"}),
    "ranking": (CLASSES, {"objective": "rank:ndcg"}),
    "dart": (Y, {"booster": "dart", "rate_drop": 0.4}),
    "forest": (
        CLASSES,
        {"objective": "multi:softmax", "num_class": 3, "num_parallel_tree": 3, "subsample": 0.7},
    ),
    "partitions": (Y, {"max_cat_to_onehot": 1}),
    "deep": (Y, {"max_depth": 0, "grow_policy": "lossguide", "max_leaves": 60}),
    "only leaves": (Y, {"gamma": 1e9}),
}


def native(booster, frame, **how):
    return booster.predict(xgboost.DMatrix(frame, enable_categorical=True), **how)


@pytest.mark.parametrize("variant", VARIANTS)
def test_values_match_pred_contribs(variant):
    labels, settings = VARIANTS[variant]
    booster = samples.booster(X, labels, **settings)
    attribution = daskshap.Explainer(booster)(X)
    expected = np.moveaxis(native(booster, X, pred_contribs=True), -1, 1)
    assert_close(attribution.values, expected[:, :-1], 1e-5)
    assert_close(attribution.base_values, expected[:, -1], 1e-5)
    assert_close(attribution.model_output, native(booster, X, output_margin=True), 1e-5)


@pytest.mark.parametrize("variant", ["binary", "multiclass"])
def test_interactions_match_pred_interactions(variant):
    booster = samples.booster(X, VARIANTS[variant][0], **VARIANTS[variant][1])
    expected = np.moveaxis(native(booster, X, pred_interactions=True), (-2, -1), (1, 2))
    assert_close(daskshap.Explainer(booster).interactions(X).values, expected[:, :-1, :-1], 1e-5)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (np.c_[Y, POSITIVE], {"multi_strategy": "multi_output_tree"}),
        (Y, {"tree_method": "exact", "gamma": 3, "max_depth": 7}),
        (Y, {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.9]}),
    ],
    ids=["vector leaves", "pruned", "expectiles"],
)
def test_interventional_values_match_enumeration_of_the_librarys_predictions(labels, settings):
    if "expectile_alpha" in settings and xgboost.__version__.startswith("3.2"):
        settings = {"objective": "reg:pseudohubererror"}
    frame = samples.numeric(X)
    booster = samples.booster(frame, labels, **settings)
    ours, exact = (
        daskshap.Explainer(booster, frame[:7], method)(frame[7:20])
        for method in ("treeshap", "exact")
    )
    assert_close(ours.values, exact.values, 1e-5)
    assert_close(ours.base_values, exact.base_values, 1e-5)
    assert_close(ours.model_output, native(booster, frame[7:20], output_margin=True), 1e-5)
    assert np.abs(ours.values).max() > 0.1
    if "gamma" in settings:  # the case is about nodes that pruning left behind
        assert b"2147483647" in booster.save_raw("json")


@pytest.mark.parametrize("objective", ["reg:expectileerror", "reg:pseudohubererror"])
def test_stored_intercepts_become_margins(objective):
    """XGBoost 3.2 cannot train expectiles, so this needs no model."""
    margins = importer._intercept("[1,2.5,3]", objective)
    if objective == "reg:expectileerror":  # each adds the softplus of its margin to the last
        margins = np.cumsum([margins[0], *np.logaddexp(0, margins[1:])])
    assert_close(margins, [1, 2.5, 3], 1e-5)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_early_stopping_follows_the_object_that_was_handed_in(tmp_path, suffix):
    wrapper = xgboost.XGBRegressor(
        n_estimators=200, learning_rate=0.9, early_stopping_rounds=5, enable_categorical=True
    )
    wrapper.fit(X[:200], Y[:200], eval_set=[(X[200:], Y[200:])], verbose=False)
    booster = wrapper.get_booster()
    booster.save_model(tmp_path / f"booster.{suffix}")
    wrapper.save_model(tmp_path / f"wrapper.{suffix}")
    assert np.abs(wrapper.predict(X) - native(booster, X)).max() > 1e-3
    for model in (wrapper, tmp_path / f"wrapper.{suffix}"):
        assert_close(daskshap.Explainer(model)(X).model_output, wrapper.predict(X), 1e-5)
    for model in (booster, tmp_path / f"booster.{suffix}"):
        assert_close(daskshap.Explainer(model)(X).model_output, native(booster, X), 1e-5)


def test_a_wrappers_missing_value_is_missing():
    frame = samples.numeric(X).fillna(-999)
    wrapper = xgboost.XGBRegressor(n_estimators=8, missing=-999).fit(
        frame, Y + 9 * (frame["temp"] == -999)
    )
    assert_close(daskshap.Explainer(wrapper)(frame).model_output, wrapper.predict(frame), 1e-5)


def test_absent_sparse_cells_are_missing_and_dense_zeros_are_not():
    matrix = sparse.csr_matrix(samples.numeric(X).fillna(0).to_numpy())
    booster = samples.booster(matrix, Y)
    explainer = daskshap.Explainer(booster)
    assert np.abs(native(booster, matrix) - native(booster, matrix.toarray())).max() > 0.1
    for data in (matrix, matrix.toarray()):
        assert_close(
            explainer(data).values, native(booster, data, pred_contribs=True)[:, :-1], 1e-5
        )


def test_arrays_hold_codes_even_unknown_ones():
    booster = samples.booster(max_cat_to_onehot=1)
    codes = samples.numeric(X).to_numpy().copy()
    codes[:20, 1] = 17
    expected = booster.inplace_predict(codes, validate_features=False)
    assert_close(daskshap.Explainer(booster)(codes).model_output, expected, 1e-5)


def test_labels_beyond_ascii():
    labels = ["서울", "é", "東京", "x", "ü"]
    frame = X.assign(carrier=X["carrier"].cat.rename_categories(labels))
    booster = samples.booster(frame, Y)
    expected = daskshap.Explainer(samples.booster(X, Y))(X).values
    assert_close(daskshap.Explainer(booster)(frame).values, expected, 1e-12)
    # XGBoost 3.2 stores only part of such labels, so text needs the list.
    explainer = daskshap.Explainer(booster, categories={"carrier": labels})
    assert_close(explainer(frame.astype({"carrier": object})).values, expected, 1e-12)


def test_labels_are_never_guessed_for_a_model_trained_on_codes():
    codes = samples.numeric(X).replace(-1, np.nan)
    matrix = xgboost.DMatrix(
        codes.to_numpy(),
        Y,
        feature_names=list(X),
        feature_types=list("qcqqqq"),
        enable_categorical=True,
    )
    booster, frame = xgboost.train({}, matrix, 5), codes.assign(carrier=X["carrier"])
    with pytest.raises(daskshap.InputError, match=r"'carrier' holds labels.*categories"):
        daskshap.Explainer(booster)(frame)
    explainer = daskshap.Explainer(booster, categories={"carrier": samples.CARRIERS})
    assert_close(explainer(frame).model_output, booster.predict(matrix), 1e-5)


def test_gblinear_is_a_black_box():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    booster = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(frame, frame["a"]), 5)
    with pytest.warns(UserWarning, match="gblinear"):
        attribution = daskshap.Explainer(booster, frame)(frame)
    assert_close(attribution.model_output, native(booster, frame), 1e-6)
