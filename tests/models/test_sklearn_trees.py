import numpy as np
import pytest
import shap
from sklearn import ensemble, linear_model, tree

import daskshap
from tests import samples
from tests.oracles import assert_close

X = samples.numeric(samples.table(missing=False))
Y = samples.target(samples.table(missing=False))
CLASSES = np.array(["low", "mid", "high"])[np.digitize(Y, [1, 3])]
SMALL = {"n_estimators": 5, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "labels", "raw"),
    [
        (tree.DecisionTreeRegressor(), Y, "predict"),
        (tree.DecisionTreeClassifier(max_depth=6), CLASSES, "predict_proba"),
        (ensemble.RandomForestRegressor(**SMALL), np.c_[Y, Y**2], "predict"),
        (ensemble.ExtraTreesClassifier(**SMALL), CLASSES, "predict_proba"),
        (ensemble.GradientBoostingRegressor(**SMALL), Y, "predict"),
        (ensemble.GradientBoostingClassifier(**SMALL), Y > 2, "decision_function"),
        (ensemble.HistGradientBoostingRegressor(max_iter=5), Y, "predict"),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), CLASSES, "decision_function"),
    ],
)
def test_values_match_shap(model, labels, raw):
    attribution = daskshap.Explainer(model.fit(X, labels))(X)
    assert_close(attribution.model_output, getattr(model, raw)(X), 1e-12)
    assert_close(attribution.values, shap.TreeExplainer(model).shap_values(X), 1e-9)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (ensemble.RandomForestClassifier(**SMALL), np.where(Y > 2, "yes", "no")),
        (
            ensemble.GradientBoostingClassifier(loss="exponential", init="zero", **SMALL),
            np.where(Y > 2, "yes", "no"),
        ),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), np.where(Y > 2, "yes", "no")),
    ],
)
def test_a_binary_classifier_has_one_output_its_positive_class(model, labels):
    attribution = daskshap.Explainer(model.fit(X, labels), X[:20], scale="response")(X)
    assert attribution.output_names == ["yes"]
    assert_close(
        attribution.base_values + attribution.values.sum(axis=1), model.predict_proba(X)[:, 1], 1e-9
    )


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_isolation_forests_are_explained_as_path_length(share):
    model = ensemble.IsolationForest(max_features=share, **SMALL).fit(X)
    attribution = daskshap.Explainer(model)(X)
    assert attribution.unit == "mean path length"
    assert_close(attribution.values, shap.TreeExplainer(model).shap_values(X), 1e-9)
    score = daskshap.Explainer(model, X[:3], scale="response")(X).model_output
    assert_close(score, -model.score_samples(X), 1e-12)


def test_boosting_from_another_model_is_refused():
    model = ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), **SMALL).fit(X, Y)
    with pytest.raises(daskshap.InputError, match="init estimator"):
        daskshap.Explainer(model, method="treeshap")


def test_gradient_boosting_cannot_take_missing_values():
    model = ensemble.GradientBoostingRegressor(**SMALL).fit(X, Y)
    with pytest.raises(daskshap.InputError, match="'wind' has missing values"):
        daskshap.Explainer(model)(X.assign(wind=np.nan))


def test_an_unfitted_model_is_refused():
    with pytest.raises(daskshap.InputError, match="not fitted"):
        daskshap.Explainer(tree.DecisionTreeRegressor())
