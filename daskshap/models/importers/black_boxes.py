"""Models that are only called: functions, and objects that predict like scikit-learn's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskshap.models import links
from daskshap.models.importers import Request, library_of
from daskshap.models.model import Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import LEFT_OUT, Schema

_NAME_RECORDS = ("feature_names_in_", "feature_names_", "feature_name_", "feature_names")


def convert(fitted: Any, _: Request) -> Model:
    columns = _statsmodels_columns(fitted)
    return black_box(fitted) if columns is None else _statsmodels(fitted, columns)


def function_model(function: Callable[[Any], Any]) -> Model:
    schema = Schema((), absent=LEFT_OUT)
    remedy = "If it only calls a fitted model, give that model instead."
    obstacle = Obstacle("a function can only be called", remedy)
    return Model("function", "function", schema, (), Rows.to_given, function, obstacle=obstacle)


def black_box(fitted: Any, names: Any = None) -> Model:
    """Raw output is the decision function where there is one, else probability, else prediction.

    The outputs are left unnamed where only a prediction can tell how many there are.
    """
    names = recorded_names(fitted) if names is None else names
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


def recorded_names(fitted: Any) -> list[str] | None:
    """Those of its columns in training. Libraries make some up for an array."""
    for record in _NAME_RECORDS:
        listed = getattr(fitted, record, None)
        names = list(listed) if isinstance(listed, list | tuple | np.ndarray | pd.Index) else []
        if any(name not in ("", at, str(at), f"Column_{at}") for at, name in enumerate(names)):
            return names
    return None


def _statsmodels_columns(fitted: Any) -> list[Any] | None:
    """A result takes its columns by position, unless it has a formula."""
    if not type(fitted).__module__.startswith("statsmodels") or hasattr(fitted.model, "formula"):
        return None
    data = fitted.model.data
    if type(data).__name__ != "PandasData" or not data.xnames:
        return None
    extra = getattr(fitted.model, "k_extra", 0)  # such as a dispersion, which is listed with them
    return list(data.xnames[: len(data.xnames) - extra])


def _statsmodels(fitted: Any, columns: list[Any]) -> Model:
    """The column of ones that `add_constant` made is no feature."""
    constant = {"const": 1.0} if "const" in columns else {}
    names = [name for name in columns if name not in constant]

    def predict(table: pd.DataFrame) -> Any:
        return fitted.predict(table.assign(**constant)[columns])

    return replace(black_box(fitted, names), call=predict, respond=predict)
