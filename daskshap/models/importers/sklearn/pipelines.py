"""A Pipeline: its last step's form, played by the raw columns that users give."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from daskshap.arrays import Array
from daskshap.errors import InputError, with_cause
from daskshap.models.binding import bind
from daskshap.models.forms import Linear
from daskshap.models.identities import identity_of
from daskshap.models.importers import Request, import_model
from daskshap.models.importers.black_boxes import accept_as_fitted, as_fitted
from daskshap.models.importers.sklearn import folding
from daskshap.models.importers.sklearn.provenance import Origin, Trace
from daskshap.models.model import Model, Obstacle
from daskshap.models.rows import Rows
from daskshap.models.schema import LEFT_OUT, Feature, Schema, labelled


def convert(fitted: Pipeline, request: Request) -> Model:
    # Resamplers act only in training.
    steps = [(name, step) for name, step in fitted.steps[:-1] if hasattr(step, "transform")]
    if not steps:
        return import_model(fitted[-1], request)
    front, first = Pipeline(copy.deepcopy(steps)), steps[0][1]
    names = getattr(first, "feature_names_in_", None)
    count = getattr(first, "n_features_in_", 0)
    schema = Schema.of(names, count, absent=LEFT_OUT, sklearn_rules=True)
    trace = Trace(thaws=not request.sampling)
    origins = trace.through(front, [Origin(index) for index in range(len(schema.features))])
    if origins is None:  # it will be sampled, and so a wrapper at its end stays whole
        request = replace(request, sampling=Obstacle())
    inner = import_model(fitted[-1], request)
    identity = identity_of([step for _, step in front.steps], inner.identity.digest)
    terms = None
    if origins is None and isinstance(inner.form, Linear) and inner.source is None:
        terms = _terms(front, inner.form, count)
        trace = terms.trace if terms else trace
    for encoder in trace.encoders:
        _tolerate_unseen(encoder)
    encoded = {at: labelled(schema.names[at], labels) for at, labels in trace.labels.items()}
    transform = partial(_transform, front)

    def transformed(rows: Rows) -> Any:
        # Stock steps compute in each column's own type, which one array would lose.
        mixed = names is None and origins is not None and bool(rows.narrow)
        if mixed and not rows.sparse:
            return transform(rows.to_pandas().set_axis(range(count), axis=1))
        return transform(as_fitted(names, rows))

    def behind_front(last: Model) -> Model:
        features = _passed_features(schema, last.schema, origins) | encoded
        model = replace(
            last,
            kind=f"Pipeline ending in {last.kind}",
            schema=schema.updated(features),
            native=lambda rows: _for_library(last, transformed(rows)),
            accept=lambda data: _accepted(last, transform(accept_as_fitted(names, data))),
            settle=settle if last.settle and origins else None,
            identity=identity,
        )
        if terms:
            used = [Origin(at, False) for at in np.unique(terms.source).tolist()] if count else []
            texts = {at: Feature(schema.names[at], "open") for at in trace.texts if count}
            features = _passed_features(schema, last.schema, used) | texts | encoded
            return replace(
                model,
                schema=schema.updated(features),
                form=terms.form,
                design=lambda rows: terms.design(as_fitted(names, rows)),
                source=np.tile(np.arange(count or 1), len(terms.form.intercept)),
                epsilon=float(np.finfo(np.float32).eps),  # in which such steps may compute
            )
        if origins is None:
            remedy = "The last step alone can be explained in terms of the transformed columns."
            obstacle = Obstacle(f"its step {trace.mixers[0]} may mix columns", remedy)
            return replace(model, form=None, obstacle=obstacle)
        source = np.array([origin.feature for origin in origins])
        return replace(
            model,
            design=lambda rows: last.design(_bound(last, transformed(rows))),
            source=source if last.source is None else source[last.source],
        )

    def settle(table: dict[int, Any]) -> Model:
        assert inner.settle is not None and origins is not None
        passed = {at: table[each.feature] for at, each in enumerate(origins) if each.verbatim}
        return behind_front(inner.settle(passed))

    return behind_front(inner)


class _Terms(NamedTuple):
    """A linear model, as the sum of one term for each raw column."""

    form: Linear
    design: Callable[[Any], Array]
    source: Array
    trace: Trace


def _terms(front: Pipeline, form: Linear, count: int) -> _Terms | None:
    """A pipeline that starts with a vectorizer has no `count`, and takes one column."""
    rest, trace = folding.pushed(front, form.weights), Trace(thaws=True, reads_text=True)
    origins = trace.through(rest.step, [Origin(index) for index in range(count or 1)])
    if origins is None or len(origins) != rest.weights.shape[1] or not (count or trace.texts):
        return None
    source = np.array([origin.feature for origin in origins])
    form, matrix = folding.folded(rest.weights, form.intercept + rest.shift, source, count or 1)
    return _Terms(
        form, lambda data: folding.terms(matrix, _transform(rest.step, data)), source, trace
    )


def _passed_features(
    outer: Schema, inner: Schema, origins: list[Origin] | None
) -> dict[int, Feature]:
    """What the last step needs of each raw column."""
    kind: Any = "any" if origins is None else "ignored"
    features = {at: Feature(name, kind) for at, name in enumerate(outer.names)}
    for at, origin in enumerate(origins or []):
        passed = inner.features[at] if origin.verbatim and inner.features else Feature("")
        features[origin.feature] = replace(passed, name=outer.names[origin.feature], nullable=True)
    return features


def _tolerate_unseen(encoder: Any) -> None:
    """The `unseen` option decides whether a new label is an error, so our copy never raises."""
    if isinstance(encoder, OneHotEncoder) and encoder.handle_unknown == "error":
        encoder.handle_unknown = "ignore"
    elif isinstance(encoder, OrdinalEncoder) and encoder.handle_unknown == "error":
        encoder.set_params(
            handle_unknown="use_encoded_value", unknown_value=np.nan, dtype=np.float64
        )


def _transform(front: Pipeline, data: Any) -> Any:
    try:
        for _, step in front.steps:
            data = step.transform(data)
    except Exception as error:
        raise InputError(
            f"the pipeline's {type(step).__name__} raised {with_cause(error)}. Give the columns as "
            "they were in training."
        ) from error
    return data


def _by_position(last: Model, transformed: Any) -> Model:
    return replace(last, schema=replace(last.schema, named=False)).settled(transformed)


def _bound(last: Model, transformed: Any) -> Rows:
    return bind(transformed, replace(_by_position(last, transformed).schema, named=False))


def _for_library(last: Model, transformed: Any) -> Any:
    """A matrix goes to the library untouched, so that it checks our reading of sparse cells."""
    recoded = isinstance(transformed, pd.DataFrame) and last.library != "sklearn"
    return last.native(_bound(last, transformed)) if recoded else transformed


def _accepted(last: Model, transformed: Any) -> Any:
    if not isinstance(transformed, pd.DataFrame) or last.library == "sklearn":
        return transformed
    accept = _by_position(last, transformed).accept
    return accept and accept(transformed.set_axis(range(transformed.shape[1]), axis=1))
