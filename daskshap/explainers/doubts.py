"""Facts of training that a model does not store. Where one may matter, stop and ask for it."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.config.options import Options
from daskshap.errors import TableError, listing
from daskshap.models import links
from daskshap.models.model import Model
from daskshap.models.rows import Rows
from daskshap.models.schema import find_columns
from daskshap.models.sentinels import sentinel_in
from daskshap.models.tabular import feature_places

_OFFSET_NAME = re.compile(r"base.?margin|init.?score", re.IGNORECASE)
_EXPOSURE_NAME = re.compile(r"((log|ln).?)?(exposure|offset)(.?(log|ln))?", re.IGNORECASE)


def require_clear_columns(model: Model, table: Any, rows: Rows) -> None:
    schema = model.schema
    suspected = model.sentinels if schema.missing is None else {}
    if found := suspected and sentinel_in(rows.columns, suspected):
        at, number = found
        raise TableError(
            f"column {schema.names[at]!r} holds {number}, far from all that the model splits on. "
            f"XGBoost does not store a model's `missing` setting. If it was trained with that, set "
            f"explainer.missing = {number}; if not, set explainer.missing = nan."
        )
    filled = [at for at, feature in enumerate(schema.features) if feature.fills_by_type]
    if filled and isinstance(table, pd.DataFrame):  # which turns integers with a gap into floats
        kinds = table.dtypes.iloc[feature_places(table, schema)].tolist()
        for at in filled:
            if kinds[at] == np.float64 and np.isnan(rows.columns[at]).any():
                require_fractions(schema.names[at], rows.columns[at])


def require_fractions(name: str, column: Array) -> None:
    """For a column that Spark's Imputer fills, of a table that does not say its true type."""
    if not (np.nan_to_num(column) % 1).any():
        raise TableError(
            f"Spark's Imputer fills column {name!r} with a whole number only if it held integers "
            "in training, which this table does not show. List the columns that did, as in "
            f"explainer.integers = [{name!r}], or set explainer.integers = [] if none did."
        )


def require_clear_offset(
    model: Model, options: Options, columns: Iterable[str], others: Collection[str] = ()
) -> None:
    """The table's `others` have a use of their own, such as an id.

    If no column is left that could be the offset, the library has none to predict with either.
    """
    if model.had_offset is None or options.offset is not None or len(model.outputs) > 1:
        return
    columns = list(columns)
    read = model.schema.stored_as(set(columns))
    if len(columns) <= len(read) or not model.schema.named:
        return
    taken = set(find_columns(read, columns, "the model's feature"))
    spare = [name for at, name in enumerate(columns) if at not in taken]
    counts = model.link is links.LOG or model.had_offset
    likely = [
        x for x in spare if _OFFSET_NAME.search(x) or (counts and _EXPOSURE_NAME.fullmatch(x))
    ]
    possible = likely or [name for name in spare if model.had_offset and name not in others]
    if possible:
        sign = "its trees show signs of one" if model.had_offset else "the table seems to hold one"
        raise TableError(
            f"this {model.kind} does not store whether it was trained with an offset, and {sign}. "
            f"Name the column that is added to the margin, such as {listing(possible, 3)}, in "
            "explainer.offset. If there is none, set explainer.offset = false."
        )
