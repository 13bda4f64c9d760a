"""One importer per library. A library is imported only when a user brings its model."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.model import Model, Obstacle
from daskshap.models.schema import Labels

Categories = dict[str, Labels]

LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")
NO_EXACT_METHOD = Obstacle(
    "a neural network has no exact method", "method = 'deep' approximates quickly."
)
_NETWORK_HOMES = {"torch": "torch", "onnx": "onnx", "onnxruntime": "onnx"}  # and their extras


@dataclass(frozen=True)
class Request:
    """What is known besides the model, and decides how it is read."""

    categories: Categories = field(default_factory=dict)  # labels that the model does not store
    raw: bool = True  # else its response or loss is wanted
    background: bool = False  # whether there is one
    # Programs count on sampling for wrappers and target statistics, if they ask for it in any way.
    sampling: Obstacle | None = None
    graph: bool = False  # whether a network's is wanted, which takes seconds to read
    integers: list[str] | None = None  # the columns that were such in training, if that is known
    widths: dict[str, int] | None = None  # of a table's vector columns, once one has been seen


def library_of(fitted: Any) -> str | None:
    modules = {kind.__module__.split(".")[0] for kind in type(fitted).__mro__}
    return next((library for library in LIBRARIES if library in modules), None)


def network_home(fitted: Any) -> str | None:
    modules = (kind.__module__.split(".")[0] for kind in type(fitted).__mro__)
    is_onnx = type(fitted).__name__ == "ModelProto"  # whose module's name varies
    return "onnx" if is_onnx else next(filter(None, map(_NETWORK_HOMES.get, modules)), None)


def importer_of(library: str) -> Any:
    try:
        return import_module(f"{__name__}.{library}")
    except ImportError as error:
        if library not in _NETWORK_HOMES:
            raise
        raise InputError(
            f"reading this model needs the package {error.name}. Install the extra `{library}`."
        ) from None


def _is_spark(fitted: Any) -> bool:
    homes = ("pyspark.ml", f"{__name__}.spark")
    return any(kind.__module__.startswith(homes) for kind in type(fitted).__mro__)


def import_model(fitted: Any, request: Request) -> Model:
    library = "spark" if _is_spark(fitted) else library_of(fitted) or network_home(fitted)
    if library is None and not hasattr(fitted, "predict"):
        raise InputError(
            f"a {type(fitted).__name__} is not a model. Give a fitted model, the path of one, or a "
            "function from a table to outputs."
        )
    model: Model = importer_of(library or "black_boxes").convert(fitted, request)
    return model


def not_fitted(model: Any) -> InputError:
    return InputError(f"the {type(model).__name__} is not fitted. Call fit first.")


def without_sentinel(missing: float, numbers: Array) -> Array:
    """XGBoost finds the number that stands for a missing value in float32, on Spark too."""
    with np.errstate(over="ignore"):
        return np.where(numbers.astype(np.float32) == np.float32(missing), np.nan, numbers)
