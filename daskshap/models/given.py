"""A user's rows, in the form that they would hand to the model's library themselves.

Nothing here goes through our own binding, so the library's prediction for it can check that.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskshap.arrays import Array
from daskshap.models.nested import is_nested
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema
from daskshap.models.tabular import column_names, feature_places


def as_given(table: Any, bound: Rows) -> Any:
    """A matrix stays one. A table becomes a DataFrame of the model's columns, in its order."""
    missing = bound.schema.missing
    if sparse.issparse(table):
        matrix = table.tocsr(copy=True)
        matrix.data = _without(missing, matrix.data)
        return matrix
    if column_names(table) is None:
        return _without(missing, table)
    places, columns = feature_places(table, bound.schema), []
    if isinstance(table, pd.DataFrame):
        some = table.iloc[:, places].reset_index(drop=True)
    else:
        some = table.select(places).to_pandas(ignore_metadata=True)
    for at, feature in enumerate(bound.schema.features):
        column = some.iloc[:, at]
        labelled = feature.categorical and not is_nested(feature.dtype)
        if labelled and not set(column.dropna()) <= set(bound.labels(at)):
            column = pd.Series(bound.column(at))  # a file spelt its labels as text, or as numbers
        elif feature.kind == "number" and column.dtype.kind == "O" and not is_category(column):
            column = column.astype(np.float64)  # decimals, or nothing but nulls
        if missing is not None and not feature.categorical and column.dtype.kind in "iuf":
            column = pd.Series(_without(missing, column.to_numpy(na_value=np.nan)))
        columns.append(column)
    return pd.concat(columns, axis=1, ignore_index=True)


def with_categories(schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """Labels as pandas categories, and nothing else: that is how boosters tell them apart."""
    columns = [_column(frame.iloc[:, at], each) for at, each in enumerate(schema.features)]
    return pd.DataFrame(dict(enumerate(columns)))


def with_trained_categories(schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """For a model with a booster inside, which gets these columns as they are."""
    frame = frame.copy(deep=False)
    for at, feature in enumerate(schema.features):
        if feature.as_category:
            labels = pd.Index(feature.labels, dtype=feature.dtype)
            codes = labels.get_indexer(frame.iloc[:, at].astype(object))
            frame.isetitem(at, pd.Categorical.from_codes(codes, labels))
    return frame


def is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _column(column: pd.Series, feature: Feature) -> Any:
    if not feature.categorical:
        plain = isinstance(column.dtype, np.dtype)
        return column if plain else column.astype(object).fillna(np.nan).astype(np.float64)
    # One label more, since libraries cannot take an empty list of them.
    present = list(dict.fromkeys([*column.dropna(), *feature.labels[:1]]))
    labels = pd.Index(present, dtype=feature.dtype)
    return pd.Categorical.from_codes(labels.get_indexer(column.astype(object)), labels)


def _without(missing: float | None, numbers: Array) -> Array:
    if missing is None or numbers.dtype.kind not in "iuf":
        return numbers
    return np.where(numbers == missing, np.nan, numbers)
