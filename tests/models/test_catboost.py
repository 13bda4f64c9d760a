from dataclasses import replace

import catboost
import numpy as np
import pytest

import daskshap
from daskshap.kernels.trees.tree import LEAF
from tests import jobs, samples
from tests.oracles import (
    assert_close,
    goes_left,
    interactions,
    interventional,
    path_dependent,
    predict_trees,
    shapley,
)

X = samples.table().astype({"carrier": object, "gate": int}).fillna({"carrier": "東京"})
Y = samples.target(X)


def train(labels=Y, **settings):
    base = {
        "iterations": 10,
        "depth": 4,
        "one_hot_max_size": 9,
        "cat_features": ["carrier", "gate"],
    }
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return catboost.CatBoost(base | quiet | settings).fit(X, labels)


def counted(tree, rows):
    """The tree with covers counted from the training rows, not read from the model."""
    cover = np.zeros(len(tree.left))
    for row in rows:
        node = 0
        while tree.left[node] != LEAF:
            cover[node] += 1
            left = goes_left(tree, node, row[tree.feature[node]])
            node = tree.left[node] if left else tree.right[node]
        cover[node] += 1
    return replace(tree, cover=cover)


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (Y, {}),
        (Y, {"nan_mode": "Max"}),
        (Y, {"grow_policy": "Depthwise"}),
        (Y > 2, {"loss_function": "Logloss", "grow_policy": "Lossguide"}),
        (np.digitize(Y, [1, 3]), {"loss_function": "MultiClass"}),
        (np.c_[Y, Y**2], {"loss_function": "MultiRMSE", "grow_policy": "Depthwise"}),
    ],
)
def test_values_match_native_ones_and_enumeration(labels, settings):
    model = train(labels, **settings)
    attribution = daskshap.Explainer(model)(X)
    assert_close(attribution.model_output, model.predict(X, prediction_type="RawFormulaVal"), 1e-12)
    native = model.get_feature_importance(
        catboost.Pool(X, cat_features=["carrier", "gate"]), type="ShapValues"
    )
    if settings.get("grow_policy") == "Depthwise":  # with an empty leaf, CatBoost's do not add up
        game = daskshap.Explainer(model)._method.game
        rows = game.model.design(attribution._rows).T
        for output in game.outputs:
            trees = [counted(tree, rows) for tree in game.model.form.trees if tree.output == output]
            for row in (0, 1, 2):
                expected = shapley(path_dependent(trees, rows[row], range(6)), 6)
                assert_close(attribution.values[row].reshape(6, -1)[:, output], expected, 1e-12)
        assert_close(attribution.base_values[0], attribution.model_output.mean(axis=0), 1e-12)
    else:
        assert_close(attribution.values, np.moveaxis(native, -1, 1)[:, :-1], 1e-9)
    ours, exact = (
        daskshap.Explainer(model, X[:6], method)(X[6:14]) for method in ("auto", "exact")
    )
    assert_close(ours.values, exact.values, 1e-12)


@pytest.mark.parametrize("form", ["cbm", "json"])
def test_files_scale_and_new_labels(tmp_path, form):
    model = train()
    model.set_scale_and_bias(0.5, 3.0)
    model.save_model(str(tmp_path / f"model.{form}"), format=form)
    rows = X[:50].assign(gate=np.arange(50) - 10, carrier=["ZZ", "UA"] * 25)
    output = daskshap.Explainer(tmp_path / f"model.{form}")(
        rows.astype({"gate": float})
    ).model_output
    assert_close(output, model.predict(rows), 1e-12)


def test_a_missing_label_is_refused_as_the_library_refuses_it():
    with pytest.raises(daskshap.InputError, match="'carrier' has missing values"):
        daskshap.Explainer(train())(X.assign(carrier=None))


STATISTICS = {"one_hot_max_size": 1, "max_ctr_complexity": 3}


def native_values(model, rows):
    pool = catboost.Pool(rows, cat_features=["carrier", "gate"])
    return np.moveaxis(model.get_feature_importance(pool, type="ShapValues"), -1, 1)[:, :-1]


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (Y, {}),
        (Y, {"one_hot_max_size": 3}),  # gate's labels become conditions within combinations
        (Y > 2, {"loss_function": "Logloss", "grow_policy": "Depthwise", "depth": 2}),
        (np.digitize(Y, [1, 3]), {"loss_function": "MultiClass"}),
        (np.c_[Y, Y**2], {"loss_function": "MultiRMSE"}),
        (np.c_[Y > 2, Y < 1] * 1, {"loss_function": "MultiLogloss"}),
    ],
)
def test_target_statistics_give_catboosts_own_values(tmp_path, labels, settings):
    model = train(labels, **STATISTICS | {"iterations": 40, "depth": 5} | settings)
    model.save_model(str(tmp_path / "model.cbm"))
    rows = X.assign(carrier=X["carrier"].mask(X["hour"] == 3, "new"))
    for given in (model, tmp_path / "model.cbm"):
        attribution = daskshap.Explainer(given)(rows)
        assert_close(attribution.values, native_values(model, rows), 1e-9)
    assert "share its value equally" in repr(attribution)
    assert daskshap.Explainer(model)(rows[:0]).values.shape[:2] == (0, 6)


@pytest.fixture(scope="module")
def combining():
    model = train(Y * (X["gate"] + (X["carrier"] == "UA")), iterations=30, **STATISTICS)
    assert (1, 3) in daskshap.Explainer(model)._method.game.model.form.combines
    return model


def test_combinations_play_as_one_against_a_background(combining):
    explainer = daskshap.Explainer(combining, X[:5])
    model = explainer._method.game.model
    combinations = sorted(set(model.form.combines))
    player_of = [combinations.index(each) for each in model.form.combines]
    shares = np.array([[(at in each) / len(each) for each in combinations] for at in range(6)])
    design = model.design(explainer._method.game.bind(X[:7])).T

    def predict(rows):
        return predict_trees(model.form.trees, rows)

    worth = interventional(predict, design[6], design[:5], player_of=player_of)
    expected = shares @ interactions(worth, len(combinations)) @ shares.T
    assert_close(explainer.interactions(X[6:7]).values[0], expected, 1e-12)
    found = explainer(X[6:7])
    assert_close(found.values[0], expected.sum(axis=1), 1e-12)
    assert_close(found.base_values[0], combining.predict(X[:5]).mean(), 1e-12)


def test_target_statistics_on_the_response_scale():
    model = train(Y > 2, loss_function="Logloss", one_hot_max_size=1)
    found = daskshap.Explainer(model, X[:30], scale="response")(X)
    chances = model.predict(X, prediction_type="Probability")[:, 1]
    assert_close(found.base_values + found.values.sum(axis=1), chances, 1e-8)


def test_target_statistics_are_sampled_on_request(combining):
    explainer = daskshap.Explainer(combining, X[:4], "kernelshap", samples=40)
    assert explainer.method == "kernelshap"
    assert_close(explainer(X[4:9]).model_output, combining.predict(X[4:9]), 1e-12)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_boolean_categories_in_a_job_with_sampled_interactions(tmp_path, form):
    rows = X.assign(gate=X["gate"] == 7)
    model = catboost.CatBoostRegressor(
        10,
        cat_features=["carrier", "gate"],
        one_hot_max_size=9,
        verbose=0,
        allow_writing_files=False,
    ).fit(rows, Y)
    model.save_model(str(tmp_path / "model.cbm"))
    getattr(rows.assign(id=range(len(rows))), f"to_{form}")(tmp_path / f"rows.{form}")
    paths = {"model__path": tmp_path / "model.cbm", "data__path": tmp_path / f"rows.{form}"}
    results = jobs.run(tmp_path, data__time=None, reduce__interaction_rows=len(rows), **paths)
    assert_close(jobs.values(results)["model_output"].to_numpy(), model.predict(rows), 1e-12)
    expected = daskshap.Explainer(model).interactions(rows).values.mean(axis=0)
    assert_close(results.interactions()["mean"].to_numpy(), expected.ravel(), 1e-12)


def test_rankers_and_sums_of_models(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    classes = np.digitize(rows[:, 0], [-0.5, 0.5])
    small = {"iterations": 5, "depth": 3, "verbose": 0, "allow_writing_files": False}
    models = [catboost.CatBoostRanker(**small).fit(rows, classes, group_id=np.arange(200) // 10)]
    for labels in (classes, classes > 0):
        parts = [catboost.CatBoostClassifier(random_seed=seed, **small) for seed in (1, 2)]
        models.append(catboost.sum_models([part.fit(rows, labels) for part in parts], [0.3, 0.7]))
    for model in models:
        model.save_model(str(tmp_path / "model.cbm"))
        for given in (model, tmp_path / "model.cbm"):
            found = daskshap.Explainer(given)(rows)
            assert_close(found.base_values + found.values.sum(axis=1), model.predict(rows), 1e-9)
