"""Response and loss values of structured models, and the linear and deep methods."""

import numpy as np
import pytest
import shap
from scipy.special import expit, logit
from sklearn import ensemble, linear_model, neural_network, svm

import daskshap
from tests import oracles, samples
from tests.oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = samples.numeric(samples.table(missing=False)).to_numpy()
Y = samples.target(samples.table(missing=False))
LATE = (Y > 2).astype(int)
CLASSIFIERS = {
    "treeshap": ensemble.GradientBoostingClassifier(n_estimators=30, learning_rate=0.5).fit(
        X, LATE
    ),
    "linear": linear_model.LogisticRegression(max_iter=500).fit(X, LATE),
}


@pytest.mark.parametrize("method", CLASSIFIERS)
@pytest.mark.parametrize("scale", ["response", "loss"])
@pytest.mark.parametrize("size", [3, 150])
def test_each_background_rows_values_are_rescaled(method, scale, size):
    model, rows, labels = CLASSIFIERS[method], X[200:210], LATE[200:210]
    curve = expit if scale == "response" else lambda raw: np.logaddexp(0, raw) - labels * raw
    own, values, pairs = model.decision_function(rows), [], []
    for other, margin in zip(X[:size], model.decision_function(X[:size]), strict=True):
        with np.errstate(invalid="ignore"):
            slope = (curve(own) - curve(margin)) / (own - margin)
        slope = np.where(
            np.abs(own - margin) < 1e-9, (curve(own + 1e-5) - curve(own - 1e-5)) / 2e-5, slope
        )
        pairs.append(
            daskshap.Explainer(model, other[None]).interactions(rows).values * slope[:, None, None]
        )
        values.append(pairs[-1].sum(axis=2))
    explainer = daskshap.Explainer(model, X[:size], scale=scale)
    attribution = explainer(rows, labels)
    assert explainer.method == method
    assert len(explainer._method.passes[()][0].blend.references) <= 64
    assert_close(attribution.values, np.mean(values, axis=0), 1e-9)
    assert_close(explainer.interactions(rows, labels).values, np.mean(pairs, axis=0), 1e-9)
    assert_close(attribution.base_values + attribution.values.sum(axis=1), curve(own), 1e-9)


def test_the_response_scale_agrees_with_shap():
    model = CLASSIFIERS["treeshap"]
    rows = X + 0.003  # shap rounds thresholds, and misroutes a row that lies on one
    peer = shap.TreeExplainer(model, rows[:60], model_output="probability")
    ours = daskshap.Explainer(model, rows[:60], scale="response")
    assert_close(ours(rows[200:230]).values, peer.shap_values(rows[200:230]), 1e-6)


@pytest.mark.parametrize(
    ("model", "labels", "loss"),
    [
        (ensemble.RandomForestRegressor(3), Y, lambda model: (model.predict(X) - Y) ** 2),
        (svm.SVR(), Y, lambda model: (model.predict(X) - Y) ** 2),
        (linear_model.PoissonRegressor(), Y + 2, lambda model: (model.predict(X) - Y - 2) ** 2),
        (
            ensemble.RandomForestClassifier(9, max_depth=3, random_state=0),
            LATE,
            lambda model: -np.log(model.predict_proba(X)[range(len(X)), LATE]),
        ),
    ],
)
def test_loss_values_add_up_to_each_rows_loss(model, labels, loss):
    attribution = daskshap.Explainer(model.fit(X, labels), X[:30], scale="loss")(X, labels)
    assert_close(attribution.base_values + attribution.values.sum(axis=1), loss(model), 1e-9)


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"scale": "response"}, None, "needs a background"),
        ({"scale": "loss", "background": X}, None, "one label for each row"),
        ({"scale": "loss", "background": X}, LATE + 1, "label 2"),
    ],
)
def test_what_a_scale_needs(options, labels, message):
    with pytest.raises(daskshap.InputError, match=message):
        daskshap.Explainer(CLASSIFIERS["treeshap"], **options)(X, labels)


@pytest.mark.parametrize(
    ("model", "labels", "method"),
    [
        (linear_model.Ridge(), np.c_[Y, -Y], "linear"),
        (linear_model.LogisticRegression(), np.digitize(Y, [1, 3]), "linear"),
        (svm.SVC(kernel="linear"), LATE, "linear"),
        (svm.SVC(), LATE, "quadrashap"),
        (ensemble.ExtraTreesRegressor(3), Y, "treeshap"),
    ],
)
def test_structured_methods_agree_with_enumeration(model, labels, method):
    model.fit(X, labels)
    ours, exact = (
        daskshap.Explainer(model, X[:9], each, groups={"g": [0, 4]}) for each in ("auto", "exact")
    )
    assert ours.method == method
    assert_close(ours.interactions(X[20:25]).values, exact.interactions(X[20:25]).values, 1e-10)
    assert_close(ours(X[20:25]).base_values, exact(X[20:25]).base_values, 1e-10)


def test_deep_follows_the_rescale_rule_and_auto_never_picks_it():
    model = neural_network.MLPClassifier((7,), activation="tanh", max_iter=30, random_state=0).fit(
        X / 9, LATE
    )
    row, other = X[5] / 9, X[0] / 9
    high, low = (each @ model.coefs_[0] + model.intercepts_[0] for each in (row, other))
    expected = (row - other) * (
        model.coefs_[0] @ ((np.tanh(high) - np.tanh(low)) / (high - low) * model.coefs_[1][:, 0])
    )
    attribution = daskshap.Explainer(model, other[None], "deep")(row)
    assert_close(attribution.values[0], expected, 1e-10)
    assert_close(attribution.model_output, logit(model.predict_proba([row])[:, 1]), 1e-10)
    assert daskshap.Explainer(model, X).method == "sampling"


@pytest.mark.parametrize("activation", ["identity", "relu"])
def test_deep_adds_up_through_several_layers_and_is_exact_on_linear_ones(activation):
    model = neural_network.MLPRegressor(
        hidden_layer_sizes=(8, 5), activation=activation, max_iter=9
    ).fit(X, np.c_[Y, LATE])
    attribution = daskshap.Explainer(model, X[:6], "deep")(X)
    assert_close(attribution.base_values + attribution.values.sum(axis=1), model.predict(X), 1e-10)
    if activation == "identity":
        assert_close(
            attribution.values[9],
            oracles.shapley(oracles.interventional(model.predict, X[9], X[:6]), 6),
            1e-10,
        )
