"""Rows as a service has them: a dict, or a list of dicts.

A DataFrame takes longer to make than one row does to explain, so plain records do without one.
"""

from typing import Any

import numpy as np

from daskshap.models.binding import completed
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema

_MOST_RECORDS = 256  # more are bound sooner by column
_NUMBERS = {float, int, type(None)}
_LARGEST_WHOLE = 2**53


def plain_rows(records: list[dict[Any, Any]], schema: Schema) -> Rows | None:
    """As `bind` gives them; or None unless all cells are numbers, gaps or labels that are known."""
    if len(records) > _MOST_RECORDS:
        return None
    lines, narrow = [], {}
    for at, feature in enumerate(schema.features):
        cells = [record.get(feature.name, ...) for record in records]
        kinds = set(map(type, cells))
        if feature.categorical:
            line = _codes(cells, feature) if kinds <= {*_NUMBERS, str, bool} else None
        elif kinds == {bool}:
            line, narrow[at] = cells, np.dtype(bool)
        else:
            line = cells if kinds <= _NUMBERS and not feature.fills_by_type else None
        if line is None or (int in kinds and any(_is_too_long(cell) for cell in cells)):
            return None
        lines.append(line)
    return completed(Rows(schema, np.array(lines, np.float64), narrow=narrow))


def _codes(cells: list[Any], feature: Feature) -> list[Any] | None:
    codes = [
        None if cell is None or cell != cell else feature.codes.get(cell, -1) for cell in cells
    ]
    return None if -1 in codes else codes


def _is_too_long(cell: Any) -> bool:
    return type(cell) is int and abs(cell) > _LARGEST_WHOLE
