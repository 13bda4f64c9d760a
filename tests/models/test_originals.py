"""What we read of a model is held against the object itself, as its owner calls it."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import daskshap
from tests.oracles import assert_close, interventional, shapley

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
Y = 3 * X["a"] + X["b"] * X["c"]


def capped(kind):
    class Capped(kind):
        def predict(self, X):
            return np.minimum(super().predict(X), 0.5)

    return Capped


class Rotating(StandardScaler):
    def transform(self, X):
        return np.roll(super().transform(X), 1, axis=1)


MISREAD = {
    "xgboost": lambda: capped(xgboost.XGBRegressor)(n_estimators=5, n_jobs=1),
    "lightgbm": lambda: capped(lightgbm.LGBMRegressor)(n_estimators=9, n_jobs=1, verbose=-1),
    "histogram": lambda: capped(HistGradientBoostingRegressor)(max_iter=9),
    "pipeline": lambda: capped(Pipeline)([("a", StandardScaler()), ("b", DecisionTreeRegressor())]),
    "search": lambda: capped(GridSearchCV)(DecisionTreeRegressor(), {"max_depth": [3]}, cv=2),
    "part": lambda: VotingRegressor([("a", capped(xgboost.XGBRegressor)(n_estimators=5))]),
    "step": lambda: make_pipeline(Rotating(), DecisionTreeRegressor(max_depth=3)),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_misread_model_is_a_black_box_or_is_refused(name):
    model = MISREAD[name]().fit(X, Y)
    with pytest.warns(UserWarning, match=r"sampling, because .* disagrees with \S+ \d"):
        found = daskshap.Explainer(model, X[:6])(X[6:8])

    def predict(rows):
        return model.predict(pd.DataFrame(rows, columns=X.columns))

    games = (interventional(predict, row, X[:6].to_numpy()) for row in X[6:8].to_numpy())
    assert_close(found.values, [shapley(game, 3) for game in games], 1e-6)
    with pytest.raises(daskshap.RunError, match="would be wrong"):
        daskshap.Explainer(model)(X)


def test_a_threshold_around_a_fitted_model_needs_no_fit_of_its_own():
    inner = LogisticRegression().fit(X, Y > 0)
    model = FixedThresholdClassifier(FrozenEstimator(inner), threshold=0.3)
    found = daskshap.Explainer(model, X[:4])(X.iloc[:9, ::-1])
    assert_close(found.model_output, model.decision_function(X[:9]), 1e-12)
    with pytest.raises(daskshap.InputError, match="not fitted"):
        daskshap.Explainer(FixedThresholdClassifier(LogisticRegression()), X[:4])


def test_a_wrapper_that_takes_no_rows_at_all_is_not_checked_against_ourselves():
    class Broken(VotingRegressor):
        def predict(self, X):
            raise ValueError("not today")

    with pytest.raises(daskshap.InputError, match=r"cannot be checked.*not today"):
        daskshap.Explainer(Broken([("a", Ridge())]).fit(X, Y), X[:4])
