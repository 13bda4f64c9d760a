"""Randomly trained models of every library route awkward rows as their own `predict` does."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, tree

import daskshap
from daskshap.kernels.trees.tree import LEAF
from tests import samples
from tests.oracles import assert_close


def xgboost_model(frame, y, rng):
    booster = samples.booster(
        frame, y, 4, max_depth=rng.integers(1, 8), max_cat_to_onehot=rng.choice([1, 9])
    )
    return booster, lambda rows: booster.inplace_predict(
        rows.assign(carrier=rows["carrier"].cat.set_categories(samples.CARRIERS))
    )


def lightgbm_model(frame, y, rng):
    missing = {"zero_as_missing": bool(rng.integers(2)), "use_missing": bool(rng.integers(3))}
    model = lightgbm.LGBMRegressor(
        n_estimators=4, min_child_samples=2, min_data_per_group=2, verbose=-1, **missing
    )
    return model.fit(frame, y), model.predict


def catboost_model(frame, y, rng):
    growth = {
        "grow_policy": rng.choice(["SymmetricTree", "Lossguide"]),
        "nan_mode": rng.choice(["Min", "Max"]),
    }
    model = catboost.CatBoostRegressor(
        4, depth=4, verbose=0, allow_writing_files=False, thread_count=1, **growth
    )
    columns = ["temp", "wind", "hour", "noise"]
    return model.fit(frame[columns], y), lambda rows: model.predict(rows[columns])


def histogram_model(frame, y, rng):
    model = ensemble.HistGradientBoostingRegressor(
        max_iter=4, min_samples_leaf=int(rng.integers(2, 9))
    )
    return model.fit(frame, y), model.predict


def forest_model(frame, y, rng):
    kind = rng.choice(
        [tree.DecisionTreeRegressor, ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor]
    )
    model = kind(
        max_depth=6,
        random_state=0,
        **({} if kind is tree.DecisionTreeRegressor else {"n_estimators": 3}),
    )
    columns = (
        list(frame)
        if "categorical_features" in model.get_params()
        else ["temp", "wind", "hour", "noise"]
    )
    if "carrier" in columns:
        model.set_params(categorical_features=["carrier", "gate"])
    # These refuse infinities.
    return model.fit(frame[columns], y), lambda rows: model.predict(
        rows[columns].replace([np.inf, -np.inf], [3e38, -3e38])
    )


def awkward_rows(explainer, rng):
    game = explainer._method.game
    rows = samples.table(600, seed=1)
    for index, name in enumerate(game.model.schema.names):
        if name not in ("carrier", "gate"):
            edges = np.concatenate(
                [
                    each.threshold[(each.feature == index) & (each.left != LEAF)]
                    for each in game.model.form.trees
                ]
            )
            edges = edges[np.abs(edges) < 1e30]
            singles = edges.astype(np.float32)
            beside = [
                np.nextafter(each, each.dtype.type(way))
                for each in (edges, singles)
                for way in (-np.inf, np.inf)
            ]
            special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-36, -1e-36, -1e-35] * (
                1 + len(edges) // 8
            )
            rows[name] = rng.choice(np.concatenate([edges, singles, *beside, special]), len(rows))
    rows["carrier"] = rows["carrier"].cat.add_categories("new")
    rows.loc[::9, "carrier"] = "new"
    return rows


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "train", [xgboost_model, lightgbm_model, catboost_model, histogram_model, forest_model]
)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_values_add_up_to_the_librarys_prediction(train, seed):
    rng = np.random.default_rng(seed)
    frame = samples.table(200, seed, missing=bool(rng.integers(3)))
    frame["noise"] *= 10.0 ** rng.integers(-6, 7)
    model, predict = train(frame, samples.target(frame.assign(noise=0)) + rng.normal(size=200), rng)
    rows = awkward_rows(daskshap.Explainer(model), rng)
    for background in (None, rows[:20]):
        attribution = daskshap.Explainer(model, background)(rows)
        tolerance = 1e-6 if isinstance(model, xgboost.Booster) else 1e-12
        assert_close(
            attribution.base_values + attribution.values.sum(axis=1), predict(rows), tolerance
        )
