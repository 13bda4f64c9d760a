import numpy as np
import pytest
from sklearn import svm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskshap
from tests import oracles
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 6))
Y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + 3
SCALES = kernels.RBF([0.7, 1, 2, 3, 4, 5])


def process(kernel, **settings):
    return GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None, **settings)


MACHINES = {
    "SVR": (svm.SVR(), Y),
    "NuSVR": (svm.NuSVR(gamma=0.7), Y),
    "SVC": (svm.SVC(), Y > 3),
    "OneClassSVM": (svm.OneClassSVM(), None),
    "ridge": (KernelRidge(kernel="rbf"), np.c_[Y, -(Y**2)]),
    "laplacian": (KernelRidge(kernel="laplacian", gamma=0.3), Y),
    "process": (
        process(2 * SCALES + kernels.WhiteKernel(0.1) + 0.5, normalize_y=True),
        np.c_[Y, X[:, 4]],
    ),
    "scaled": (make_pipeline(StandardScaler(), svm.SVR()), Y),
}


@pytest.mark.parametrize("name", MACHINES)
def test_interventional_values_and_interactions_match_brute_force(name):
    model = MACHINES[name][0].fit(X, MACHINES[name][1])
    explainer = daskshap.Explainer(model, X[:3], background_weights=[1, 2, 5])
    worth = oracles.interventional(
        getattr(model, "decision_function", model.predict), X[50], X[:3], [1, 2, 5]
    )
    assert explainer.method == "quadrashap"
    assert_close(explainer(X).values[50], oracles.shapley(worth, 6), 1e-10)
    assert_close(explainer.interactions(X[49:51]).values[1], oracles.interactions(worth, 6), 1e-10)


@pytest.mark.parametrize("player_of", [[0, 1, 2, 3, 4, 5], [0, 1, 2, 0, 3, 4]])
def test_without_a_background_absent_factors_are_one(player_of):
    model, count = svm.SVR(gamma=0.4).fit(X, Y), max(player_of) + 1

    def worth(coalition):
        squares = (X[7] - model.support_vectors_) ** 2 * [each in coalition for each in player_of]
        return model.dual_coef_[0] @ np.exp(-0.4 * squares.sum(axis=1)) + model.intercept_[0]

    explainer = daskshap.Explainer(model, groups={"pair": [0, 3]} if count == 5 else {})
    assert_close(explainer(X).values[7], oracles.shapley(worth, count), 1e-10)
    assert_close(explainer(X).base_values[7], worth(()), 1e-10)
    assert_close(explainer.interactions(X[7]).values[0], oracles.interactions(worth, count), 1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("with_background", [False, True])
@pytest.mark.parametrize(
    ("features", "gamma"), [(400, 0.0025), (400, 0.1), (400, 1e4), (5000, 0.0002), (5000, 1.0)]
)
def test_the_error_bound_holds_for_wide_rows_and_narrow_kernels(features, gamma, with_background):
    wide = RNG.normal(size=(9, features))
    model = KernelRidge(kernel="laplacian", gamma=gamma).fit(wide[:8], RNG.normal(size=8))
    rows, background = wide[7:], wide[:1] if with_background else None
    exact = daskshap.Explainer(model, background, nodes=features // 2)(rows)
    assert_close(exact.base_values + exact.values.sum(axis=1), model.predict(rows), 1e-10)
    used = []
    for tolerance in (1e-10, 1e-3):
        explainer = daskshap.Explainer(model, background, tolerance=tolerance)
        assert np.abs(explainer(rows).values - exact.values).sum(axis=1).max() <= tolerance
        used.append(explainer._method.nodes)
    assert used[1] < used[0] < features // 4


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (svm.SVR(kernel="poly"), "poly"),
        (process(kernels.Matern()), "Matern"),
        (process(SCALES + kernels.RBF()), "RBF.*RBF"),
    ],
)
def test_other_kernels_are_refused_by_name(model, name):
    with pytest.raises(daskshap.InputError, match=f"its kernel, {name}"):
        daskshap.Explainer(model.fit(X, Y), method="quadrashap")
    with pytest.warns(UserWarning, match="sampling"):
        assert daskshap.Explainer(model, X[:2]).method == "sampling"


def test_a_missing_value_is_refused_by_column():
    with pytest.raises(daskshap.InputError, match="'f2' has missing"):
        daskshap.Explainer(svm.SVR().fit(X, Y))(np.where(np.arange(6) == 2, np.nan, X))
