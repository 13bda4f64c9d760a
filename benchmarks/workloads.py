"""The benchmarks' tables and models. Trained models are kept in `.benchmark_cache`."""

import pickle
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from daskshap import demo

CACHE = Path(__file__).parent.parent / ".benchmark_cache"


def kept(train: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(train)
    def load(*settings: Any) -> Any:
        path = (
            CACHE / f"{train.__name__}-{'-'.join(map(str, settings))}-{xgboost.__version__}.pickle"
        )
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(train(*settings)))
        return pickle.loads(path.read_bytes())

    return load


@cache
def flights(categorical: bool = False) -> pd.DataFrame:
    """Shuffled, with the categories as integer codes unless asked for."""
    table = demo.flights().sample(frac=1, random_state=0, ignore_index=True)
    table = table.astype(dict.fromkeys(demo.CATEGORIES, "category"))
    return (
        table
        if categorical
        else table.assign(**{name: table[name].cat.codes for name in demo.CATEGORIES})
    )


def flight_features(categorical: bool = False) -> pd.DataFrame:
    features = flights(categorical)[demo.FEATURES]
    return features if categorical else features.astype(np.float64)


@kept
def flights_xgboost(depth: int, rounds: int, categorical: bool = False) -> xgboost.Booster:
    matrix = xgboost.DMatrix(
        flight_features(categorical), flights()["late"], enable_categorical=True
    )
    settings = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.1, "nthread": 1}
    return xgboost.train(settings, matrix, rounds)


@kept
def flights_lightgbm() -> Any:
    import lightgbm

    settings = {"objective": "binary", "num_leaves": 31, "verbose": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(flight_features(), flights()["late"]), 500)


@kept
def flights_forest() -> Any:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(10, max_leaf_nodes=10_000, random_state=0)
    return forest.fit(flight_features()[:100_000], flights()["late"][:100_000])


@kept
def default_forest() -> Any:
    """100 trees of full depth."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(random_state=0)
    return forest.fit(flight_features()[:50_000], flights()["late"][:50_000])


@cache
def wide() -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 100))
    y = (
        x[:, :40] @ rng.normal(size=40)
        + (x[:, 40:60] * x[:, 60:80]).sum(axis=1)
        + rng.normal(size=len(x))
    )
    return pd.DataFrame(x).add_prefix("x"), y


@kept
def wide_xgboost() -> xgboost.Booster:
    return xgboost.train({"max_depth": 8, "eta": 0.1, "nthread": 1}, xgboost.DMatrix(*wide()), 100)


@cache
def synthetic(features: int) -> tuple[np.ndarray, np.ndarray]:
    """Each feature matters a little less than the one before, as in most real tables."""
    rng = np.random.default_rng(features)
    x = rng.normal(size=(65_536, features))
    weights = rng.choice([-1, 1], features) / np.sqrt(1 + np.arange(features))
    return x, x @ weights + np.sin(x * np.roll(x, 1, axis=1)) @ weights + rng.normal(size=len(x))


@kept
def synthetic_xgboost(depth: int, features: int, classes: int) -> xgboost.Booster:
    x, y = (each[:20_000] for each in synthetic(features))
    settings = {"max_depth": depth, "eta": 0.2, "nthread": 1, "max_bin": 64}
    if classes > 1:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
        settings |= {"objective": "multi:softprob", "num_class": classes}
    return xgboost.train(settings, xgboost.DMatrix(x, y), int(np.clip(4000 >> depth, 4, 100)))


@kept
def flights_catboost(depth: int, categorical: bool = False) -> Any:
    import catboost

    model = catboost.CatBoostClassifier(
        iterations=200,
        depth=depth,
        cat_features=demo.CATEGORIES if categorical else None,
        one_hot_max_size=255,
        verbose=0,
        allow_writing_files=False,
    )
    return model.fit(flight_features(categorical)[:50_000], flights()["late"][:50_000])


@kept
def flights_shallow_lightgbm(depth: int, categorical: bool = False) -> Any:
    import lightgbm

    settings = {"objective": "binary", "max_depth": depth, "num_leaves": 2**depth, "verbose": -1}
    rows = lightgbm.Dataset(flight_features(categorical)[:100_000], flights()["late"][:100_000])
    return lightgbm.train(settings | {"num_threads": 1}, rows, 150)
