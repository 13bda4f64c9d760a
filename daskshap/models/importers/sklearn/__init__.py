"""scikit-learn estimators, and any other object that predicts like one."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskshap.models import links
from daskshap.models.importers import Request, import_model, library_of, not_fitted
from daskshap.models.model import Model, output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import LEFT_OUT, Schema


def convert(fitted: Any, request: Request) -> Model:
    if library_of(fitted) is None:
        return black_box(fitted)
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    from daskshap.models.importers.sklearn import (
        kernel_machines,
        linear,
        networks,
        pipelines,
        trees,
        wrappers,
    )

    if isinstance(fitted, Pipeline):
        return pipelines.convert(fitted, request)
    if hasattr(fitted, "best_estimator_"):  # a finished parameter search
        return import_model(fitted.best_estimator_, request)
    try:
        check_is_fitted(fitted)
    except NotFittedError:
        raise not_fitted(fitted) from None
    if wrappers.passes_on(fitted):
        return wrappers.read_inner(fitted, black_box(fitted, wrappers.names_of(fitted)), request)
    fitted = copy.copy(fitted)
    vars(fitted).update({key: value for key, value in _QUIET.items() if key in vars(fitted)})
    if wrappers.covers(fitted):
        return wrappers.read(fitted, black_box(fitted, wrappers.names_of(fitted)), request)
    model = black_box(fitted)
    for family in (trees, linear, kernel_machines, networks):
        if family.covers(fitted):
            numeric = tuple(replace(feature, kind="number") for feature in model.schema.features)
            schema = replace(model.schema, features=numeric, absent=0.0, sklearn_rules=True)
            return family.read(fitted, replace(model, schema=schema))
    return model


_QUIET = {"n_jobs": 1, "verbose": 0}


def black_box(fitted: Any, names: Any = None) -> Model:
    """Raw output is the decision function where there is one, else probability, else prediction.

    The outputs are left unnamed where only a prediction can tell how many there are.
    """
    names = getattr(fitted, "feature_names_in_", None) if names is None else names
    schema = Schema.of(names, getattr(fitted, "n_features_in_", 0), absent=LEFT_OUT)
    schema = replace(schema, features=tuple(replace(each, kind="any") for each in schema.features))
    listed = getattr(fitted, "classes_", ())
    several_targets = isinstance(listed, list) and np.ndim(listed[0]) > 0
    classes = () if several_targets else tuple(np.asarray(listed).tolist())
    model = Model(
        type(fitted).__name__,
        library_of(fitted) or type(fitted).__module__.split(".")[0],
        schema,
        output_names(1 if len(classes) == 2 else len(classes), classes) if classes else (),
        partial(as_fitted, names),
        fitted.predict,
        classes=classes,
        respond=None if classes else fitted.predict,
        accept=partial(accept_as_fitted, names),
    )
    if hasattr(fitted, "predict_proba"):
        chances = partial(probabilities, fitted)
        model = replace(model, respond=chances)
        if not hasattr(fitted, "decision_function"):
            return replace(model, call=chances, link=links.PROBABILITY)
        model = replace(model, probabilities=chances)
    if hasattr(fitted, "decision_function"):
        # One-against-one machines have a margin for each pair of classes.
        paired = getattr(fitted, "decision_function_shape", "") == "ovo" and len(classes) > 2
        outputs = () if paired else model.outputs
        return replace(model, call=fitted.decision_function, link=links.MARGIN, outputs=outputs)
    return model


def probabilities(fitted: Any, data: Any) -> Any:
    """One column per class, but only the positive one for each binary target."""
    predicted = fitted.predict_proba(data)
    targets = predicted if isinstance(predicted, list) else [predicted]
    chances = [np.asarray(each) for each in targets]
    return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in chances])


def as_fitted(names: Any, rows: Rows) -> Any:
    """scikit-learn warns unless it gets the kind of table that it was fitted on."""
    if names is None:
        return rows.to_given()
    frame = rows.to_pandas().set_axis(list(names), axis=1)
    return (frame + 0).astype(pd.SparseDtype(float, 0)) if rows.sparse else frame


def accept_as_fitted(names: Any, data: Any) -> Any:
    if names is None:
        # Columns of several types stay apart, as in a table whose names were not text.
        alike = isinstance(data, pd.DataFrame) and len({each.name for each in data.dtypes}) == 1
        return data.to_numpy() if alike and isinstance(data.dtypes.iloc[0], np.dtype) else data
    return data if sparse.issparse(data) else pd.DataFrame(data).set_axis(list(names), axis=1)
