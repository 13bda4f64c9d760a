"""Ask an estimator as a whole, whatever we have made of its steps, parts and curves."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskshap.models import links
from daskshap.models.given import as_given, with_trained_categories
from daskshap.models.importers import library_of
from daskshap.models.importers.black_boxes import accept_as_fitted, as_fitted, black_box
from daskshap.models.model import Model, Obstacle, Original
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature


def original_of(fitted: Any, model: Model) -> Original | None:
    """None where `model.call` is all that the library has to say, as for a bare booster."""
    is_estimator = library_of(fitted) is not None and hasattr(fitted, "get_params")
    if not is_estimator or type(fitted).__module__ == "catboost.core":
        return None
    has_response = model.respond is not None and model.link.response is not None
    if has_response and model.link.classifies and hasattr(fitted, "predict_proba"):
        method = "predict_proba"
    elif hasattr(fitted, "decision_function") and model.link is links.MARGIN:
        method = "decision_function"
    elif has_response and not model.classes and model.link.response_unit == "prediction":
        method = "predict"
    else:
        return None
    names = model.schema.names if model.schema.named else None
    ask = partial(_ask, getattr(fitted, method), names, len(model.outputs))
    return Original(ask, raw=method == "decision_function")


def _ask(method: Any, names: list[str] | None, outputs: int, table: Any, rows: Rows) -> Any:
    if rows.schema.takes == "array":
        data = _typed(accept_as_fitted(names, as_given(table, rows)), rows)
    else:  # it has no record of its columns, and takes what it was found to take
        data = rows.to_given()
    joblib = sys.modules.get("joblib")
    with joblib.parallel_config("sequential") if joblib else nullcontext():
        answer = method(data)
    if isinstance(answer, list):  # the probabilities of several targets
        return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in answer])
    binary = outputs == 1 and np.shape(answer)[1:] == (2,)
    return np.asarray(answer)[:, 1] if binary else answer


def _typed(data: Any, rows: Rows) -> Any:
    return with_trained_categories(rows.schema, data) if isinstance(data, pd.DataFrame) else data


def as_black_box(fitted: Any, read: Model, obstacle: Obstacle, raw: bool) -> Model:
    """The model that we have misread, to be only called. `raw` is whether its margin will do."""
    if read.original is None:
        model = replace(read, form=None, obstacle=obstacle)
        if raw or read.respond is None:
            return model
        link = links.PROBABILITY if read.link.classifies else links.IDENTITY
        return replace(model, call=read.respond, link=link)
    whole = black_box(fitted)
    names = whole.schema.names if whole.schema.named else None
    features = tuple(x if x.as_category else Feature(x.name, "any") for x in read.schema.features)
    if not raw and whole.probabilities:
        whole = replace(whole, call=whole.probabilities, link=links.PROBABILITY)
    return replace(
        whole,
        schema=replace(read.schema, features=features),
        native=lambda rows: _typed(as_fitted(names, rows), rows),
        accept=None,
        obstacle=obstacle,
        notes=read.notes,
    )
