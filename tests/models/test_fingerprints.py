"""One fingerprint covers all that changes a prediction, and nothing else."""

import copy
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import daskshap
from daskshap.explainers import description
from tests import jobs, samples

pytestmark = pytest.mark.filterwarnings("ignore")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
Y = X["a"] + X["b"] ** 2


def fingerprint(model, rows=X, **options):
    explainer = daskshap.Explainer(model, rows[:5], allow_pickle=True, **options)
    return description.fingerprint_of(explainer._method)


def bump(array):
    array.flat[0] += 0.01


CHANGES = {
    "intercept": (Ridge(), lambda x: setattr(x, "intercept_", 100.0)),
    "scaler": (make_pipeline(StandardScaler(), Ridge()), lambda x: bump(x[0].scale_)),
    "bin": (make_pipeline(KBinsDiscretizer(), Ridge()), lambda x: bump(x[0].bin_edges_[0][2:])),
    "threshold": (DecisionTreeRegressor(random_state=0), lambda x: bump(x.tree_.threshold)),
    "support": (SVR(), lambda x: bump(x.support_vectors_)),
    "bias": (MLPRegressor(max_iter=3, random_state=0), lambda x: bump(x.intercepts_[0])),
    "mixing step": (make_pipeline(PCA(), Ridge()), lambda x: bump(x[0].mean_)),
    "far neighbour": (KNeighborsRegressor(1), lambda x: bump(x._y[-1:])),
    "step of a part": (
        VotingRegressor([("a", make_pipeline(StandardScaler(), Ridge()))]),
        lambda x: bump(x.estimators_[0][0].mean_),
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_any_change_counts_and_using_or_copying_a_model_does_not(name):
    model, change = CHANGES[name]
    model = copy.deepcopy(model).fit(X, Y.to_numpy().copy())
    before = fingerprint(model)
    model.predict(X)
    assert fingerprint(model) == fingerprint(pickle.loads(pickle.dumps(model))) == before
    change(model)
    assert fingerprint(model) != before


def test_the_file_format_does_not_count(tmp_path):
    table = samples.table(missing=False)
    target, quiet = samples.target(table), {"verbose": 0, "allow_writing_files": False}
    cats = catboost.CatBoostRegressor(3, cat_features=["carrier", "gate"], **quiet)
    boosters = {
        "ubj": samples.booster(),
        "json": samples.booster(),
        "txt": lightgbm.train({"verbose": -1}, lightgbm.Dataset(table, target), 3),
        "cbm": cats.fit(table, target),
    }
    for suffix, model in boosters.items():
        model.save_model(path := str(tmp_path / f"model.{suffix}"))
        assert fingerprint(path, table) == fingerprint(model, table)
    model = CalibratedClassifierCV(make_pipeline(StandardScaler(), LogisticRegression()), cv=2)
    skops.io.dump(model.fit(X, Y > 1), tmp_path / "model.skops")
    assert fingerprint(tmp_path / "model.skops") == fingerprint(model)


def written(source):
    scope = {"np": np, "__name__": "scoring"}
    exec(source, scope)
    return scope["score"]


RULE = """
CAP, calls = 1000, 0
def capped(rows):
    return np.minimum(rows, CAP)
def score(rows):
    global calls
    calls += 1
    return capped(rows)
"""


@pytest.mark.parametrize("edit", [("1000", "2000"), ("minimum", "fmin")])
def test_code_counts_even_where_the_background_does_not_show_it(edit):
    def in_pipeline(function):
        return make_pipeline(FunctionTransformer(function), Ridge()).fit(X, Y)

    for use in (lambda function: function, in_pipeline):
        model = use(written(RULE))
        assert fingerprint(model) == fingerprint(model)
        assert fingerprint(model) == fingerprint(use(written(f"# A comment\n{RULE}")))
        assert fingerprint(model) != fingerprint(use(written(RULE.replace(*edit))))


def test_weights_that_code_reads_from_elsewhere_count():
    weights = {"a": 1.0}

    def score(rows):
        return weights["a"] * rows["a"]

    before = fingerprint(score)
    weights["a"] = 2.0
    assert fingerprint(score) != before


def test_after_an_upgrade_a_folder_knows_its_model_by_its_predictions(tmp_path, monkeypatch):
    X.assign(id=X.index).astype({"a": np.float32}).to_parquet(tmp_path / "rows.parquet")
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)).fit(X, Y)

    def run(model):
        data, output = {"path": tmp_path / "rows.parquet"}, {"path": tmp_path / "out"}
        job = daskshap.Job(model=model, data=data, output=output, cluster={"engine": "serial"})
        return jobs.counts(daskshap.run(job))

    with monkeypatch.context() as patch:
        patch.setattr(description, "fingerprint", lambda *_: "of another kind")
        patch.setattr("sklearn.__version__", "1.0")
        run(model)
    other = copy.deepcopy(model)
    other[0].mean_ += 0.1
    with pytest.raises(daskshap.InputError, match="the model changed"):
        run(other)
    assert run(model) == run(model) == (0, 60)
    bump(model[1].tree_.weighted_n_node_samples[-1:])  # which changes only the attributions
    with pytest.raises(daskshap.InputError, match="the model changed"):
        run(model)
