import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, svm
from sklearn import preprocessing as steps
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import daskshap
from tests import oracles, samples
from tests.oracles import assert_close

X = samples.table().astype({"carrier": object, "gate": int}).assign(note="free text")
Y = samples.target(X)


def encoded(threshold=0.0, **one_hot):
    return make_column_transformer(
        (steps.OneHotEncoder(**one_hot), ["carrier", "gate"]),
        (
            make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler()),
            ["temp", "noise"],
        ),
        ("passthrough", ["wind", "hour"]),
        sparse_threshold=threshold,
    )


def brute_force(pipeline, row, background):
    def predict(mixed):
        return pipeline.predict(X.iloc[:0].from_records(mixed, columns=X.columns).astype(X.dtypes))

    return oracles.shapley(
        oracles.interventional(predict, row.to_numpy(), background.to_numpy()), len(row)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pipeline", "method", "tolerance"),
    [
        (
            make_pipeline(encoded(), ensemble.RandomForestRegressor(4, max_depth=6)),
            "treeshap",
            1e-12,
        ),
        (make_pipeline(encoded(1.0), xgboost.XGBRegressor(n_estimators=8)), "treeshap", 1e-5),
        (
            make_pipeline(
                encoded(drop="first", min_frequency=70),
                SelectKBest(f_regression, k=6),
                ensemble.GradientBoostingRegressor(n_estimators=8),
            ),
            "treeshap",
            1e-12,
        ),
        (make_pipeline(encoded(), steps.MinMaxScaler(), svm.SVR()), "quadrashap", 1e-10),
        (make_pipeline(encoded(1.0), linear_model.Ridge()), "linear", 1e-10),
    ],
    ids=["forest", "sparse into xgboost", "selection", "kernel machine", "linear"],
)
def test_raw_columns_are_the_players(pipeline, method, tolerance):
    explainer = daskshap.Explainer(pipeline.fit(X, Y), X[:4])
    attribution = explainer(X)
    assert (explainer.method, attribution.feature_names) == (method, list(X))
    assert_close(attribution.model_output, pipeline.predict(X), tolerance)
    assert_close(attribution.values[9], brute_force(pipeline, X.iloc[9], X[:4]), tolerance)


def test_a_one_hot_block_is_one_player_and_not_a_sum():
    pipeline = make_pipeline(
        encoded(), ensemble.RandomForestRegressor(4, max_depth=6, random_state=0)
    ).fit(X, Y)
    by_column = daskshap.Explainer(pipeline[-1])(pipeline[0].transform(X)).values
    assert (
        np.abs(daskshap.Explainer(pipeline)(X).values[:, 1] - by_column[:, :6].sum(axis=1)).max()
        > 1e-3
    )


def test_categories_pass_through_to_the_model():
    frame = samples.table()
    front = make_column_transformer(
        (steps.StandardScaler(), ["wind"]), remainder="passthrough"
    ).set_output(transform="pandas")
    pipeline = make_pipeline(front, lightgbm.LGBMRegressor(n_estimators=5, verbose=-1)).fit(
        frame, Y
    )
    assert_close(daskshap.Explainer(pipeline)(X).model_output, pipeline.predict(frame), 1e-12)


def test_float32_columns_are_preprocessed_in_float32():
    frame = samples.numeric(samples.table(missing=False)).astype(np.float32)
    pipeline = make_pipeline(steps.StandardScaler(), xgboost.XGBRegressor(n_estimators=20)).fit(
        frame, Y
    )
    assert_close(daskshap.Explainer(pipeline)(frame).model_output, pipeline.predict(frame), 1e-5)


def test_unseen_labels_follow_the_option_and_leave_the_users_pipeline_alone():
    pipeline = make_pipeline(encoded(), ensemble.RandomForestRegressor(3)).fit(X, Y)
    rows = X[:5].assign(carrier="ZZ")
    assert daskshap.Explainer(pipeline)(rows).unseen == {"carrier": 5}
    with pytest.raises(daskshap.InputError, match="'carrier' holds 'ZZ'"):
        daskshap.Explainer(pipeline, unseen="error")(rows)
    with pytest.raises(ValueError, match="unknown categories"):
        pipeline.predict(rows)


@pytest.mark.slow
@pytest.mark.parametrize("mixer", [PCA(3), steps.PolynomialFeatures(), steps.Normalizer()])
def test_a_step_that_mixes_columns_makes_a_black_box(mixer):
    pipeline = make_pipeline(encoded(), mixer, ensemble.RandomForestRegressor(3, max_depth=4)).fit(
        X, Y
    )
    with pytest.raises(daskshap.InputError, match=f"{type(mixer).__name__} may mix columns"):
        daskshap.Explainer(pipeline, method="treeshap")
    with pytest.warns(UserWarning, match="sampling"):
        explainer = daskshap.Explainer(pipeline, X[:3])
    assert_close(explainer(X[9:10]).values[0], brute_force(pipeline, X.iloc[9], X[:3]), 1e-10)


def test_a_parameter_search_is_its_best_model():
    search = GridSearchCV(
        make_pipeline(encoded(), ensemble.ExtraTreesRegressor(3)),
        {"extratreesregressor__max_depth": [2, 4]},
        cv=2,
    )
    assert_close(daskshap.Explainer(search.fit(X, Y))(X).model_output, search.predict(X), 1e-12)


@pytest.mark.parametrize("framed", [False, True])
def test_absent_cells_reach_xgboost_as_missing(framed):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(300, 3)) * (rng.random((300, 3)) < 0.5)
    cells = sparse.csr_matrix(dense)
    cells = pd.DataFrame(dense).astype(pd.SparseDtype(float, 0)) if framed else cells
    model = make_pipeline(steps.MaxAbsScaler(), xgboost.XGBRegressor(n_estimators=9))
    model.fit(cells, dense[:, 0] + 5 * (dense[:, 0] == 0))
    found = daskshap.Explainer(model)(cells)
    assert_close(found.base_values + found.values.sum(axis=1), model.predict(cells), 1e-6)


@pytest.mark.filterwarnings("ignore:Explaining this")
def test_a_users_own_first_step_gets_the_dataframe():
    class Product(TransformerMixin, BaseEstimator):
        def fit(self, frame, labels=None):
            return self

        def transform(self, frame):
            return frame.assign(both=frame["a"] * frame["b"])

    class Pyfunc:
        def predict(self, frame):
            return model.predict(frame[["a", "b"]])

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    model = make_pipeline(Product(), linear_model.Ridge()).fit(frame, frame["a"] * frame["b"])
    for given in (model, Pyfunc()):
        found = daskshap.Explainer(given, frame[:5])(frame)
        assert_close(found.base_values + found.values.sum(axis=1), model.predict(frame), 1e-9)
