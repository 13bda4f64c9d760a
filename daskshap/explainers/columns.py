"""Values as the columns that users read: in `values/`, in explained frames, and in `to_frame`."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.method import Explained


def value_table(
    kept: pa.Table | None, explained: Explained, players: list[str], outputs: list[str]
) -> pa.Table:
    """One row per input row and output, after the kept columns."""
    rows = explained.output.shape[1]

    def flat(array: Array) -> Array:
        return array.T.ravel()

    columns = {}
    if len(outputs) > 1:
        columns["output_name"] = pa.array(outputs).take(np.tile(np.arange(len(outputs)), rows))
    columns |= {f"phi_{name}": flat(explained.values[:, at]) for at, name in enumerate(players)}
    columns |= {"base_value": flat(explained.base), "model_output": flat(explained.output)}
    if explained.stderr is not None:
        columns |= {
            f"stderr_{name}": flat(explained.stderr[:, at]) for at, name in enumerate(players)
        }
    if kept is None or not kept.num_columns:
        return pa.table(columns)
    if clash := [name for name in kept.column_names if name in columns]:
        raise InputError(
            f"the kept column {clash[0]!r} has the name of a result column. "
            "Rename it, or do not keep it."
        )
    kept = kept.take(np.repeat(np.arange(rows), len(outputs))) if len(outputs) > 1 else kept
    return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | columns)
