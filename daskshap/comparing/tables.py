"""A comparison's sums and rows, as the tables that users read."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.comparing.changes import BASE, FEATURES, OUTPUT, Changes
from daskshap.comparing.matching import Matching
from daskshap.comparing.top_rows import REASONS, Reason, TopRow, largest_first
from daskshap.errors import InputError
from daskshap.kernels.changes import ABS_CHANGE, ABS_NEW, ABS_OLD, CHANGE, FLIPS, NEW, OLD
from daskshap.reducers.columns import texts

OF_ALL_ROWS = slice(0, 1)
OF_SEGMENTS = slice(1, None)

_SIGNED = {"mean_old": OLD, "mean_new": NEW, "mean_change": CHANGE}
_IMPORTANCE = {
    "mean_abs_old": ABS_OLD,
    "mean_abs_new": ABS_NEW,
    "mean_change": CHANGE,
    "mean_abs_change": ABS_CHANGE,
    "sign_flip_rate": FLIPS,
}


def importance(changes: Changes, matching: Matching, chosen: slice) -> pd.DataFrame:
    means = _means(changes, chosen)[:, :, FEATURES]
    segment, output, _ = np.indices(means.shape[:3]).reshape(3, -1)
    feature = largest_first(means[..., ABS_CHANGE]).ravel()
    return pd.DataFrame(
        {
            "segment": texts(changes.segments[chosen], segment),
            "feature": texts(matching.features, feature),
            "output_name": texts(matching.outputs, output),
            **{name: means[segment, output, feature, at] for name, at in _IMPORTANCE.items()},
        }
    )


def split(changes: Changes, matching: Matching) -> pd.DataFrame:
    means = _means(changes, OF_ALL_ROWS)[0, :, :OUTPUT]
    output, _ = np.indices(means.shape[:2]).reshape(2, -1)
    part = largest_first(np.abs(means[..., CHANGE])).ravel()
    return pd.DataFrame(
        {
            "part": texts(["feature"] * len(matching.features) + ["base"], part),
            "feature": texts([*matching.features, None], part),
            "output_name": texts(matching.outputs, output),
            **{name: means[output, part, at] for name, at in _SIGNED.items()},
        }
    )


def outputs(changes: Changes, matching: Matching, chosen: slice) -> pd.DataFrame:
    """A line for each output and segment, with the features that changed most there."""
    means = _means(changes, chosen)
    output, _ = np.indices((means.shape[1], means.shape[0])).reshape(2, -1)
    segment = largest_first(means[:, :, OUTPUT, ABS_CHANGE].T).ravel()
    lines = means[segment, output]  # (lines, series, sums)
    columns = {
        "segment": texts(changes.segments[chosen], segment),
        "output_name": texts(matching.outputs, output),
        "rows": changes.rows[chosen][segment],
        **{name: lines[:, OUTPUT, at] for name, at in _SIGNED.items()},
        "mean_abs_change": lines[:, OUTPUT, ABS_CHANGE],
        "base_change": lines[:, BASE, CHANGE],
    }
    ranked = largest_first(lines[:, FEATURES, ABS_CHANGE])[:, :REASONS]
    for rank, feature in enumerate(ranked.T, 1):
        own = lines[np.arange(len(lines)), feature]
        changed = own[:, ABS_CHANGE] > 0
        columns[f"reason_{rank}"] = texts(
            [*matching.features, None], np.where(changed, feature, -1)
        )
        columns[f"reason_{rank}_change"] = np.where(changed, own[:, CHANGE], np.nan)
        columns[f"reason_{rank}_abs_change"] = np.where(changed, own[:, ABS_CHANGE], np.nan)
    return pd.DataFrame(columns)


def rows(changes: Changes, matching: Matching, kept: list[str]) -> pd.DataFrame:
    top = [row for own in changes.top for row in own]
    names = [name for name, own in zip(matching.outputs, changes.top, strict=True) for _ in own]
    ids = {name: _id_column([row.ids[name] for row in top]) for name in kept}
    table = pa.table(ids | _row_columns(top, names))
    return table.to_pandas(integer_object_nulls=True)  # floats would round long ids


def check_kept(kept: list[str]) -> None:
    if clash := [name for name in kept if name in _row_columns([], [])]:
        raise InputError(
            f"the kept column {clash[0]!r} has the name of a result column. "
            "Rename it, or do not keep it."
        )


def _row_columns(top: list[TopRow], output_names: list[str]) -> dict[str, pa.Array]:
    columns = {
        "output_name": pa.array(output_names, pa.string()),
        "output_old": pa.array([row.old for row in top], pa.float64()),
        "output_new": pa.array([row.new for row in top], pa.float64()),
        "change": pa.array([row.new - row.old for row in top], pa.float64()),
        "base_change": pa.array([row.base_change for row in top], pa.float64()),
    }
    for at in range(REASONS):
        reasons = [row.reasons[at] if at < len(row.reasons) else None for row in top]
        columns[f"reason_{at + 1}"] = _field(reasons, "feature", pa.string())
        columns[f"reason_{at + 1}_change"] = _field(reasons, "change", pa.float64())
        columns[f"reason_{at + 1}_value"] = _field(reasons, "value", pa.string())
    return columns


def _field(reasons: list[Reason | None], name: str, kind: pa.DataType) -> pa.Array:
    return pa.array([None if each is None else getattr(each, name) for each in reasons], kind)


def _id_column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except OverflowError:
        return pa.array(values, pa.uint64())
    except pa.ArrowException:  # the table's files give it different types
        return pa.array([None if each is None else str(each) for each in values])


def _means(changes: Changes, chosen: slice) -> Array:
    """(segments, outputs, series, sums)"""
    weights = changes.weights[chosen, None, None, None]
    return np.asarray(changes.sums[chosen] / np.where(weights > 0, weights, np.nan))
