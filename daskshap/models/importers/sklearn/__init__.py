"""scikit-learn estimators."""

import copy
from dataclasses import replace
from typing import Any

from daskshap.models.importers import Request, import_model, not_fitted
from daskshap.models.importers.black_boxes import black_box
from daskshap.models.model import Model


def convert(fitted: Any, request: Request) -> Model:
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
    if wrappers.passes_on(fitted):  # it may predict without a fit of its own
        return wrappers.read_inner(fitted, request)
    try:
        check_is_fitted(fitted)
    except NotFittedError:
        raise not_fitted(fitted) from None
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
