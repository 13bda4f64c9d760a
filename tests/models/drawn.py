"""Draw a table, a model of any library, and a way to hand the model over."""

import pickle
from dataclasses import dataclass
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

ROWS = 150
NAMES = ["a", "A", "a b", "A B", "x.1", "größe", "0", "phi_a", "값", "f1", "Column_0", " lead"]
NUMBERS = ["f8", "f4", "i8", "i1", "u2", "?", "Int64", "Float32", "boolean", "double[pyarrow]"]
LABELS = [
    *(pd.Index([3, 1, 2, 0, 7], kind) for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8")),
    pd.Index([-2, 10**10, 5]),
    pd.Index([0.5, 2.0, -1.25]),
    pd.Index([False, True]),
    pd.Index(["b", "a", "NA", "B", "c d"], object),
    pd.Index(["1", "01", "2", "1.0"], object),
    pd.Index(["é", "z", "한"], object),
    pd.Index(["u", "t", "v"], "string"),
]


@dataclass
class Case:
    table: Any
    given: Any  # the model, or its file
    options: dict
    expected: np.ndarray
    garbled: bool  # whether the library itself may have misread the table


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def number_column(rng):
    kind = pick(rng, NUMBERS)
    whole = pd.api.types.pandas_dtype(kind).kind in "iub"
    numbers = rng.integers(0, 2 if kind[0] in "?b" else 5, ROWS) if whole else rng.normal(size=ROWS)
    column = pd.Series(numbers).astype(kind)
    if (not whole or kind in ("Int64", "boolean")) and rng.random() < 0.5:
        column = column.mask(rng.random(ROWS) < 0.15)
    return column, numbers + 3 * column.isna().to_numpy()


def label_column(rng, missing):
    labels = pick(rng, LABELS)
    labels = pick(rng, [labels, labels.sort_values(), labels[rng.permutation(len(labels))]])
    used = rng.permutation(len(labels))[: max(2, len(labels) - rng.integers(2))]
    codes = np.where(rng.random(ROWS) < 0.15 * missing, -1, rng.choice(used, ROWS))
    column = pd.Categorical.from_codes(codes, labels, ordered=rng.random() < 0.3)
    return pd.Series(column), rng.normal(size=len(labels) + 1)[codes] * 2


def draw_table(rng, missing_labels):
    """A table and its target."""
    count = rng.integers(2, 6)
    if rng.random() < 0.2:
        cells = rng.normal(size=(ROWS, count)) * (rng.random((ROWS, count)) < 0.5)
        form = pick(rng, [sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, np.asarray])
        return form(cells.astype(pick(rng, ["f4", "f8"]))), (cells + 3 * (cells == 0)).sum(axis=1)
    columns, effects = zip(
        *(
            label_column(rng, missing_labels and rng.random() < 0.5)
            if rng.random() < 0.5
            else number_column(rng)
            for _ in range(count)
        ),
        strict=True,
    )
    names = rng.choice(NAMES, count, replace=False).tolist()
    levels = pd.MultiIndex.from_tuples([("top", name) for name in names])
    frame = pd.concat(columns, axis=1).set_axis(
        pick(rng, [names] * 4 + [range(count), levels]), axis=1
    )
    return frame.set_axis(rng.permutation(ROWS)), np.sum(effects, axis=0)


def label_places(table):
    kinds = getattr(table, "dtypes", [])
    return [at for at, kind in enumerate(kinds) if isinstance(kind, pd.CategoricalDtype)]


def draw_estimator(rng, library, classifies, categorical):
    role = "Classifier" if classifies else "Regressor"
    if library == "xgboost":
        return getattr(xgboost, f"XGB{role}")(n_estimators=4, enable_categorical=True, n_jobs=1)
    if library == "lightgbm":
        small = {"min_child_samples": 3, "min_data_per_group": 3, "n_jobs": 1, "verbose": -1}
        return getattr(lightgbm, f"LGBM{role}")(n_estimators=4, **small)
    if library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return getattr(catboost, f"CatBoost{role}")(
            iterations=4, depth=3, one_hot_max_size=9, cat_features=categorical or None, **quiet
        )
    linear = linear_model.LogisticRegression() if classifies else linear_model.Ridge()
    boosted = getattr(ensemble, f"HistGradientBoosting{role}")(max_iter=4, min_samples_leaf=3)
    forest = getattr(ensemble, f"RandomForest{role}")(3, max_depth=4, random_state=0)
    return pick(rng, [boosted, boosted, forest, linear])


def draw_front(rng, table):
    if not isinstance(table, pd.DataFrame):
        return preprocessing.MaxAbsScaler()
    places = label_places(table)
    encoders = [preprocessing.OneHotEncoder(), preprocessing.OrdinalEncoder(), "passthrough"]
    rest = pick(rng, ["passthrough", preprocessing.StandardScaler(), SimpleImputer()])
    front = ColumnTransformer(
        [("labels", pick(rng, encoders), places)], remainder=rest, sparse_threshold=rng.integers(2)
    )
    return front.set_output(transform="pandas") if rng.random() < 0.3 else front


def draw_case(rng, library, folder):
    """None if the library itself refuses what was drawn."""
    table, target = draw_table(rng, missing_labels=library != "catboost")
    classes, piped = pick(rng, [0, 0, 2, 3]), rng.random() < 0.35
    if classes:
        target = np.digitize(target, np.quantile(target, np.arange(1, classes) / classes))
    places, settings = [] if piped else label_places(table), {}
    model = draw_estimator(rng, library, classes, places)
    if library == "lightgbm" and not piped and hasattr(table, "dtypes") and rng.random() < 0.4:
        integers = [at for at, kind in enumerate(table.dtypes) if kind.kind in "iu"]
        settings["categorical_feature"] = [at for at in places + integers if rng.random() < 0.8]
    if piped:
        model = make_pipeline(draw_front(rng, table), model)
    try:
        model.fit(table, target, **settings)
        expected = model.predict_proba(table) if classes else model.predict(table)
    except Exception:
        return None
    options = {"scale": "response"} if classes else {}
    if classes or hasattr(model[-1] if piped else model, "coef_") or rng.random() < 0.5:
        options["background"] = table[:4]
    given = hand_over(rng, model, library, piped, folder, options)
    as_numbers = library == "sklearn" or (
        piped and model[0].get_params().get("labels") == "passthrough"
    )
    return Case(table, given, options, expected, as_numbers and has_integer_labels_with_gaps(table))


def has_integer_labels_with_gaps(table):
    """Turning several such columns into one array, pandas casts a missing label to any integer."""
    columns = (table.iloc[:, at] for at in label_places(table))
    return any(each.hasnans and each.cat.categories.dtype.kind in "iub" for each in columns)


def hand_over(rng, model, library, piped, folder, options):
    way = pick(rng, ["object", "file", "booster"])
    if way == "file" and (piped or library == "sklearn"):
        (folder / "model.pkl").write_bytes(pickle.dumps(model))
        options["allow_pickle"] = True
        return folder / "model.pkl"
    if way == "object" or piped or library == "sklearn":
        return model
    inner = model.get_booster() if library == "xgboost" else getattr(model, "booster_", model)
    if way == "booster":
        return inner
    suffix = pick(
        rng, {"xgboost": ["json", "ubj"], "lightgbm": ["txt"], "catboost": ["cbm"]}[library]
    )
    try:
        inner.save_model(str(folder / f"model.{suffix}"))
    except xgboost.core.XGBoostError:  # it cannot save every type of label
        return model
    return folder / f"model.{suffix}"
