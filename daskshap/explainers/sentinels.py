"""Notice a number such as -999 that probably stood for a missing value in training."""

import warnings

from daskshap.arrays import Array
from daskshap.models.model import Model

_USUAL = (-99, -999, -9999, -99999, -999999, -9999999, 999, 9999, 99999, 999999, 9999999)
_LEAST_SHARE = 0.01
_MOST_ROWS = 4096


def warn_of_sentinels(model: Model, columns: Array) -> None:
    """`columns` is (features, rows). A sentinel is a column's least or greatest number."""
    if not model.forgets_missing or model.schema.missing is not None:
        return
    columns = columns[:, :: 1 + columns.shape[1] // _MOST_ROWS]
    for feature, column in zip(model.schema.features, columns, strict=True):
        known = column[column == column]
        ends = (known.min(), known.max()) if feature.kind == "number" and len(known) else ()
        for end in ends:
            if end in _USUAL and (column == end).mean() >= _LEAST_SHARE:
                warnings.warn(
                    f"Column {feature.name!r} is often {end:.0f}, which is explained as a number. "
                    f"{model.library} does not store a model's `missing` setting: if it was "
                    f"trained with that, set explainer.missing = {end:.0f}; if not, set it to nan.",
                    stacklevel=1,
                )
