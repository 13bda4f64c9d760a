import lightgbm
import numpy as np
import pandas as pd
import pytest

import daskshap
from tests import samples
from tests.oracles import assert_close

X = samples.table(600)
Y = samples.target(X)
POSITIVE, BINARY, CLASSES = np.exp(Y / 4), Y > 2, np.digitize(Y, [1, 3])

VARIANTS = {
    "regression": (Y, {}),
    "sqrt": (Y, {"reg_sqrt": True}),
    "poisson": (POSITIVE, {"objective": "poisson"}),
    "binary": (BINARY, {"objective": "binary", "sigmoid": 0.7}),
    "lambda": (BINARY, {"objective": "cross_entropy_lambda"}),
    "multiclass": (CLASSES, {"objective": "multiclass", "num_class": 3}),
    "one against all": (CLASSES, {"objective": "multiclassova", "num_class": 3}),
    "zero as missing": (Y, {"zero_as_missing": True}),
    "no missing": (Y, {"use_missing": False}),
    "dart": (Y, {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
    "forest": (
        BINARY,
        {"objective": "binary", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6},
    ),
    "only leaves": (Y, {"min_gain_to_split": 1e9}),
}


def train(frame=X, labels=Y, **settings):
    quiet = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "max_cat_to_onehot": 1}
    return lightgbm.train(quiet | settings, lightgbm.Dataset(frame, labels), 10)


@pytest.mark.parametrize("variant", VARIANTS)
def test_values_match_pred_contrib_and_the_response_matches_predict(variant):
    booster = train(X, VARIANTS[variant][0], **VARIANTS[variant][1])
    attribution = daskshap.Explainer(booster)(X)
    expected = booster.predict(X, pred_contrib=True).reshape(len(X), -1, 7).swapaxes(1, 2).squeeze()
    expected /= 10 if variant == "forest" else 1
    assert_close(attribution.values, expected[:, :-1], 1e-12)
    assert_close(attribution.base_values, expected[:, -1], 1e-12)
    with (
        pytest.warns(UserWarning, match="all classes") if variant == "multiclass" else np.errstate()
    ):
        response = daskshap.Explainer(booster, X[:5], scale="response")(X[:30])
    assert_close(response.base_values + response.values.sum(axis=1), booster.predict(X[:30]), 1e-9)


def test_a_saved_wrapper_with_spaces_in_names_and_windows_line_ends(tmp_path):
    frame = X.rename(columns={"wind": "wind speed"})
    wrapper = lightgbm.LGBMClassifier(n_estimators=60, learning_rate=0.8, verbose=-1)
    wrapper.fit(
        frame[:300],
        BINARY[:300],
        eval_set=[(frame[300:], BINARY[300:])],
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
    )
    assert wrapper.best_iteration_ < 60
    text = wrapper.booster_.model_to_string()
    (tmp_path / "model.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    for model in (wrapper, tmp_path / "model.txt"):
        output = daskshap.Explainer(model)(frame.iloc[:, ::-1]).model_output
        assert_close(output, wrapper.predict(frame, raw_score=True), 1e-12)


def test_an_ordered_column_keeps_its_own_labels():
    frame = X.assign(carrier=X["carrier"].cat.as_ordered())
    booster = train(frame)
    output = daskshap.Explainer(booster)(
        frame.astype({"carrier": object, "gate": int})
    ).model_output
    assert_close(output, booster.predict(frame), 1e-12)


def test_category_lists_that_fit_two_columns_are_not_guessed():
    rng = np.random.default_rng(0)
    plain = pd.DataFrame(rng.integers(0, 4, (500, 2)), columns=["a", "b"])
    frame = plain.assign(a=pd.Categorical(plain["a"], [2, 0, 3, 1], ordered=True))
    booster = train(frame, 3 * plain["a"] + plain["b"])
    expected = booster.predict(frame)
    assert_close(daskshap.Explainer(booster)(frame).model_output, expected, 1e-12)
    with pytest.raises(daskshap.InputError, match=r"those of 'a', 'b'.*categories ="):
        daskshap.Explainer(booster)(plain)
    explainer = daskshap.Explainer(booster, categories={"a": [2, 0, 3, 1]})
    assert_close(explainer(plain).model_output, expected, 1e-12)


@pytest.mark.parametrize("declared", ["auto", ["n"], ["grade", "n"]], ids=str)
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("labels", [list("vwxyz"), [1, 2, 3, 4, 5]], ids=["text", "integers"])
def test_categories_beside_integer_columns(labels, ordered, declared):
    codes, n = np.random.default_rng(0).integers(0, [[5], [4]], (2, 500))
    frame = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, labels, ordered), "n": n})
    model = lightgbm.LGBMRegressor(n_estimators=10, verbose=-1)
    model.fit(frame, 3 * codes + n, categorical_feature=declared)
    expected = model.predict(frame, pred_contrib=True)[:, :-1]
    for table in (frame, frame.assign(grade=np.asarray(frame["grade"]))):
        assert_close(daskshap.Explainer(model)(table).values, expected, 1e-12)


def test_linear_leaves_are_never_taken_for_constants():
    booster = train(linear_tree=True)
    with pytest.raises(daskshap.InputError, match="linear_tree"):
        daskshap.Explainer(booster, method="treeshap")
    with pytest.raises(daskshap.InputError, match=r"linear_tree.*background"):
        daskshap.Explainer(booster)
    with pytest.warns(UserWarning, match="sampling, because its leaves are linear"):
        explainer = daskshap.Explainer(booster, X[:5])
    assert_close(explainer(X[:9]).model_output, booster.predict(X[:9]), 1e-12)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_model_that_has_lost_its_labels_does_not_take_them_for_codes(tmp_path, ordered):
    branch = np.random.default_rng(0).integers(1, 5, 400)
    frame = pd.DataFrame({"branch": pd.Categorical(100 * branch, ordered=ordered)})
    lightgbm.Dataset(frame, 2.0 * branch, params={"verbose": -1}).save_binary(tmp_path / "rows")
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(tmp_path / "rows"), 9)
    with pytest.raises(daskshap.InputError, match=r"'branch'.*categories ="):
        daskshap.Explainer(booster)(frame)
    stated = daskshap.Explainer(booster, categories={"branch": [100, 200, 300, 400]})
    assert_close(stated(frame).model_output, booster.predict(frame), 1e-12)


def test_names_may_hold_what_python_takes_for_the_end_of_a_line(tmp_path):
    frame = X.rename(columns={"wind": "wind\x85", "temp": "te\u2028mp"})
    booster = train(frame)
    booster.save_model(tmp_path / "model.txt")
    found = daskshap.Explainer(tmp_path / "model.txt")(frame)
    assert_close(found.model_output, booster.predict(frame), 1e-12)
