"""One importer per library. A library is imported only when a user brings its model."""

from importlib import import_module
from typing import Any

from daskshap.errors import InputError
from daskshap.models.model import Model
from daskshap.models.schema import Labels

Categories = dict[str, Labels]

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")


def library_of(fitted: Any) -> str | None:
    modules = {kind.__module__.split(".")[0] for kind in type(fitted).__mro__}
    return next((library for library in LIBRARIES if library in modules), None)


def import_model(fitted: Any, categories: Categories) -> Model:
    """`categories` has the labels of any features whose labels the model does not store."""
    library = library_of(fitted)
    if library is None and not hasattr(fitted, "predict"):
        raise InputError(
            f"a {type(fitted).__name__} is not a model. Give a fitted model, the path of one, or a "
            "function from a table to outputs."
        )
    model: Model = import_module(f"{__name__}.{library or 'sklearn'}").convert(fitted, categories)
    return model
