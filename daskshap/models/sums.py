"""Make one model of a wrapper and its parts, which may each know other columns and labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from daskshap.arrays import Array
from daskshap.models.given import with_trained_categories
from daskshap.models.model import Model, Part, Sum
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema


def summed(wrapper: Model, parts: list[Part], intercept: Array) -> Model:
    """`wrapper` is the black box, whose own predictions check the sum."""
    models = [part.model for part in parts]
    schema = _schema(wrapper.schema, parts)

    def settle(table: dict[int, Any]) -> Model:
        return summed(wrapper, [_settled(part, table) for part in parts], intercept)

    return replace(
        wrapper,
        kind=f"{wrapper.kind} of {' and '.join(dict.fromkeys(each.kind for each in models))}",
        schema=schema,
        outputs=wrapper.outputs or output_names(len(intercept)),
        accept=partial(_accept, wrapper, schema),
        settle=settle if any(each.settle for each in models) else None,
        probabilities=None,
        form=Sum(parts, intercept),
        design=_unchanged,
        epsilon=max(each.epsilon for each in (wrapper, *models)),
    )


def _unchanged(rows: Rows) -> Rows:
    return rows


def _settled(part: Part, table: dict[int, Any]) -> Part:
    if part.model.settle is None:
        return part
    own = {at: table[place] for at, place in enumerate(part.columns.tolist()) if place in table}
    return replace(part, model=part.model.settle(own))


def _schema(own: Schema, parts: list[Part]) -> Schema:
    schemas = [part.model.schema for part in parts]
    if not own.features:  # CatBoost does not tell a wrapper how many it has
        own = replace(own, features=schemas[0].features, named=False)
    uses: list[list[Feature]] = [[] for _ in own.features]
    for part in parts:
        for place, feature in zip(part.columns, part.model.schema.features, strict=True):
            uses[place].append(feature)
    return replace(
        own,
        features=tuple(map(_shared, own.names, uses)),
        arrays_hold_codes=all(each.arrays_hold_codes for each in schemas),
        sklearn_rules=all(each.sklearn_rules for each in schemas),
    )


def _shared(name: str, uses: list[Feature]) -> Feature:
    """A label is unseen only if it is so to every part."""
    read = [each for each in uses if each.kind != "ignored"] or [Feature(name, "ignored")]
    feature = next((each for each in read if each.categorical), read[0])
    if feature.categorical:
        labels = tuple(dict.fromkeys(label for each in read for label in each.labels))
        closed = all(each.kind == "label" for each in read)
        feature = replace(feature, kind="label" if closed else "open", labels=labels)
    return replace(
        feature,
        name=name,
        nullable=all(each.nullable for each in uses),
        as_category=any(each.as_category for each in uses),
    )


def _accept(wrapper: Model, schema: Schema, data: Any) -> Any:
    if not isinstance(data, pd.DataFrame):
        return wrapper.accept and wrapper.accept(data)
    for at, feature in enumerate(schema.features):
        if feature.as_category and not set(data[at].dropna()) <= set(feature.labels):
            raise ValueError("boosters do not agree on what an unseen label is")
    return wrapper.accept and wrapper.accept(with_trained_categories(schema, data))
