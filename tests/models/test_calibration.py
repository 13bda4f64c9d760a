"""Calibrated classifiers, under whatever rule the installed scikit-learn has."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn import calibration
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import daskshap
from daskshap.models.importers.sklearn.calibration import Calibration
from daskshap.models.links import Link
from tests.oracles import assert_close

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=list("abc"))
Y = (X["a"] + X["b"] * X["c"] + RNG.normal(size=300) > 0).astype(int)
METHODS = [x for x in ("sigmoid", "isotonic", "temperature") if x in CalibratedClassifierCV.__doc__]
INNER = {
    "xgboost": xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1),
    # Its probabilities come as near to 0 and 1 as float32 can.
    "overconfident": xgboost.XGBClassifier(
        n_estimators=40, learning_rate=1.5, min_child_weight=0, reg_lambda=1e-4, n_jobs=1
    ),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=30, learning_rate=1, n_jobs=1, verbose=-1),
    "forest": RandomForestClassifier(5, random_state=0),
    "logistic": LogisticRegression(),
    "margin": LinearSVC(),
}


def assert_adds_up(attribution, model, rows):
    total = attribution.base_values + attribution.values.sum(axis=1)
    assert_close(total, model.predict_proba(rows)[:, 1], 1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("inner", INNER)
def test_values_add_up_to_the_calibrated_probability(inner, method):
    model = CalibratedClassifierCV(INNER[inner], method=method, cv=2).fit(X, Y)
    explainer = daskshap.Explainer(model, X[:20])
    assert explainer.method in ("treeshap", "linear")
    rows = pd.concat([X, 20 * X[:20]])
    assert_adds_up(explainer(rows), model, rows)


@pytest.fixture
def labelled():
    rows = X.assign(k=pd.Categorical(RNG.choice(list("xyz"), len(X))))
    model = CalibratedClassifierCV(INNER["lightgbm"], method="isotonic", cv=2).fit(rows, Y)
    return model, rows, rows[:9].assign(k=pd.Categorical(["new"] * 9))


def test_rows_with_an_unseen_label_are_right_and_the_manifest_says_how_that_is_known(labelled):
    model, rows, unseen = labelled
    explainer = daskshap.Explainer(model, rows[:8])
    assert_adds_up(explainer(unseen), model, unseen)
    checks = daskshap.summarize(unseen, explainer).manifest["checks"]
    assert checks["compared"] == ["rows of the background", "rows made for the purpose"]
    assert "refuses some of the rows" in checks["not_compared"][0]


@pytest.mark.filterwarnings("ignore:The background")
def test_a_misread_curve_is_caught_though_every_row_has_an_unseen_label(labelled, monkeypatch):
    model, _, unseen = labelled
    monkeypatch.setattr(Calibration, "link", lambda *_: Link("score", "probability", np.square))
    with pytest.warns(UserWarning, match=f"disagrees with scikit-learn {sklearn.__version__}"):
        explainer = daskshap.Explainer(model, unseen[:3])
    assert explainer.method == "sampling"
    assert_adds_up(explainer(unseen), model, unseen)


def test_a_release_with_a_new_rule_gives_a_black_box(monkeypatch):
    model = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, Y)
    real = calibration._CalibratedClassifier.predict_proba
    monkeypatch.setattr(
        calibration._CalibratedClassifier, "predict_proba", lambda *given: real(*given) ** 2
    )
    with pytest.warns(UserWarning, match=f"how scikit-learn {sklearn.__version__} calibrates"):
        explainer = daskshap.Explainer(model, X[:4])
    assert_adds_up(explainer(X[:9]), model, X[:9])
