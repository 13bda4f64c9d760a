"""Bind what a row has besides its features: its true label, its weight and an offset."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.binding import bind
from daskshap.models.columns import numbers
from daskshap.models.model import Model
from daskshap.models.schema import Feature, Schema, find_columns
from daskshap.models.tabular import arrow_column, column_names

_HEAVIEST = 1e100  # squares of weights must not overflow


def bind_targets(labels: Any, rows: int, model: Model) -> Array:
    """Each row's target as a number; a class is its position."""
    if labels is None or len(labels) != rows:
        raise InputError(
            "scale = 'loss' needs one label for each row: explainer(X, y), or data.label."
        )
    if not isinstance(labels, pa.Array):
        labels = pa.array(pd.Series(np.ravel(labels)), from_pandas=True)
    if model.classes:
        schema = Schema((Feature("label", "label", model.classes),))
        targets = bind(pa.table({"label": labels}), schema).known()[0]
    elif "string" in str(labels.type):
        raise InputError(
            f"the labels are text, such as {labels[0].as_py()!r}, but this {model.kind} does "
            "not store the names of its classes. Give their numbers, from 0 in training order."
        )
    else:
        targets = numbers(labels, Feature("label"))
    valid = np.isfinite(targets)
    if model.link.classifies and len(model.outputs) > 1:
        valid &= np.isin(targets, range(len(model.outputs)))
    elif model.link.classifies:
        valid &= (targets >= 0) & (targets <= 1)
    if not valid.all():
        classes = f" The classes are {listing(model.classes)}." if model.classes else ""
        raise InputError(
            f"the label {labels[int(valid.argmin())].as_py()!r} is missing or not one that the "
            f"model predicts. Correct it.{classes}"
        )
    return targets


def targets_of(model: Model, labels: pa.Array) -> Array:
    """With NaN where a row has no label yet."""
    known, targets = has_label(labels), np.full(len(labels), np.nan)
    if known.any():
        targets[known] = bind_targets(labels.filter(known), known.sum(), model)
    return targets


def has_label(labels: Any) -> Array:
    return ~np.asarray(pc.is_null(labels, nan_is_null=True))


def weights_of(column: pa.Array, name: str) -> Array:
    try:
        weights = numbers(column, Feature(name))
    except InputError:
        raise InputError(
            f"the weight {name!r} holds values that are no numbers. Convert it."
        ) from None
    if not (valid := (weights >= 0) & (weights < _HEAVIEST)).all():
        raise InputError(
            f"the weight {name!r} is {column[int(valid.argmin())].as_py()} in some row. Give every "
            f"row a weight from 0 to {_HEAVIEST:g}."
        )
    return np.array(weights)


def labels_of(model: Model, targets: Array) -> pa.Array:
    """The way back."""
    if model.classes:
        return pa.array(model.classes).take(pa.array(targets, from_pandas=True).cast(pa.int64()))
    return pa.array(targets)


def bind_offsets(table: Any, name: str) -> Array:
    names = column_names(table)
    if names is None:
        raise InputError(f"the offset is the column {name!r}, but an array has none. Give a table.")
    [place] = find_columns([name], names, "the offset")
    offsets = numbers(arrow_column(table, place), Feature(name))
    if not np.isfinite(offsets).all():
        raise InputError(f"the offset {name!r} is missing or infinite in some rows. Fill it.")
    return offsets
