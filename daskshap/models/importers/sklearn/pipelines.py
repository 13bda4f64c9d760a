"""A Pipeline: its last step's form, played by the raw columns that users give."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from daskshap.arrays import Array
from daskshap.errors import InputError, first_line
from daskshap.models.binding import bind
from daskshap.models.importers import Categories, import_model
from daskshap.models.importers.sklearn import as_fitted
from daskshap.models.importers.sklearn.provenance import Origin, Trace
from daskshap.models.model import Model
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema, labelled


def convert(fitted: Pipeline, categories: Categories) -> Model:
    inner = import_model(fitted[-1], categories)
    # Resamplers act only in training.
    steps = [(name, step) for name, step in fitted.steps[:-1] if hasattr(step, "transform")]
    if not steps:
        return inner
    front, first = Pipeline(copy.deepcopy(steps)), steps[0][1]
    names = getattr(first, "feature_names_in_", None)
    schema = Schema.of(names, getattr(first, "n_features_in_", 0))
    trace = Trace()
    origins = trace.through(front, [Origin(index) for index in range(len(schema.features))])
    for encoder in trace.encoders:
        _tolerate_unseen(encoder)

    features = {
        at: Feature(name, "any" if origins is None else "ignored")
        for at, name in enumerate(schema.names)
    }
    for at, origin in enumerate(origins or []):
        passed = (
            inner.schema.features[at] if origin.verbatim and inner.schema.features else Feature("")
        )
        features[origin.feature] = replace(passed, name=schema.names[origin.feature], nullable=True)
    features |= {at: labelled(schema.names[at], labels) for at, labels in trace.labels.items()}
    transform = partial(_transform, front, names)
    model = replace(
        inner,
        kind=f"Pipeline ending in {inner.kind}",
        schema=schema.updated(features),
        native=lambda rows: _for_library(inner, transform(rows)),
    )
    if origins is None:
        return replace(model, form=None, obstacle=f"its step {trace.mixers[0]} may mix columns")
    source = np.array([origin.feature for origin in origins])
    return replace(
        model,
        design=partial(_design, inner, transform),
        source=source if inner.source is None else source[inner.source],
    )


def _tolerate_unseen(encoder: Any) -> None:
    """The `unseen` option decides whether a new label is an error, so our copy never raises."""
    if isinstance(encoder, OneHotEncoder) and encoder.handle_unknown == "error":
        encoder.handle_unknown = "ignore"
    elif isinstance(encoder, OrdinalEncoder) and encoder.handle_unknown == "error":
        encoder.set_params(
            handle_unknown="use_encoded_value", unknown_value=np.nan, dtype=np.float64
        )


def _transform(front: Pipeline, names: Any, rows: Rows) -> Any:
    data = as_fitted(names, rows)
    try:
        for _, step in front.steps:
            data = step.transform(data)
    except Exception as error:
        raise InputError(
            f"the pipeline's {type(step).__name__} raised {type(error).__name__}: "
            f"{first_line(error)}. Give the columns as they were in training."
        ) from error
    return data


def _bound(inner: Model, transformed: Any) -> Rows:
    return bind(transformed, replace(inner.schema, named=False))


def _design(inner: Model, transform: Any, rows: Rows) -> Array:
    return inner.design(_bound(inner, transform(rows)))


def _for_library(inner: Model, transformed: Any) -> Any:
    """A matrix goes to the library untouched, so that it checks our reading of sparse cells."""
    recoded = isinstance(transformed, pd.DataFrame) and inner.library != "sklearn"
    return inner.native(_bound(inner, transformed)) if recoded else transformed
