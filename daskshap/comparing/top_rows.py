"""The rows whose output changed most. They are the same however the table is split or ordered."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.comparing.matching import Matching
from daskshap.explainers.explained import Explained
from daskshap.explainers.reasons import input_text
from daskshap.kernels import hashing
from daskshap.kernels.changes import ABSENT
from daskshap.models.rows import Rows
from daskshap.reducers.sample import as_shown

TOP_ROWS = 20  # of each output
REASONS = 3
_ROUNDING = 1e-12  # a smaller change, as a share of the outputs, is none


class Side(NamedTuple):
    """One model's view of a batch."""

    rows: Rows
    explained: Explained


class Reason(NamedTuple):
    feature: str
    change: float
    value: str | None  # the input; None if it is missing, or for a group


class TopRow(NamedTuple):
    order: tuple[float, int]  # the change's size, negated, and then a hash of the row
    ids: dict[str, Any]
    old: float
    new: float
    base_change: float
    reasons: list[Reason]


def top_rows(old: Side, new: Side, ids: pa.Table, matching: Matching, output: int) -> list[TopRow]:
    in_old, in_new = matching.output_places[:, output]
    before = old.explained.output[in_old]
    after = new.explained.output[in_new]
    sizes = coarse(np.abs(after - before))
    changed = sizes > _ROUNDING * (np.abs(before) + np.abs(after))
    least = np.partition(sizes, -TOP_ROWS)[-TOP_ROWS] if len(sizes) > TOP_ROWS else 0
    candidates = np.flatnonzero(changed & (sizes >= least))
    hashes = _hashes(old.rows, new.rows, ids, candidates)
    best = np.lexsort((hashes, -sizes[candidates]))[:TOP_ROWS]
    chosen = candidates[best]
    changes = _values(new, 1, matching, output, chosen) - _values(old, 0, matching, output, chosen)
    base_changes = new.explained.base[in_new, chosen] - old.explained.base[in_old, chosen]
    return [
        TopRow(
            order=(-float(sizes[row]), int(hashes[best[at]])),
            ids={name: ids[name][row].as_py() for name in ids.column_names},
            old=float(before[row]),
            new=float(after[row]),
            base_change=float(base_changes[at]),
            reasons=_reasons(old, new, matching, changes[:, at], row),
        )
        for at, row in enumerate(chosen.tolist())
    ]


def best_of(rows: Iterable[TopRow]) -> list[TopRow]:
    return sorted(rows, key=lambda row: row.order)[:TOP_ROWS]


def coarse(sizes: Array) -> Array:
    """For ranking: the last bits of a sum depend on its order, and must not decide a tie."""
    return sizes.astype(np.float32)


def largest_first(sizes: Array) -> Array:
    """Along the last axis. Ties go to the earlier one."""
    return np.argsort(-coarse(sizes), kind="stable")


def _hashes(old: Rows, new: Rows, ids: pa.Table, chosen: Array) -> Array:
    words = [old[chosen].hashes(0), new[chosen].hashes(0)]
    for column in ids.columns:
        texts = as_shown(column.take(chosen)).fill_null("").to_numpy(zero_copy_only=False)
        words.append(pd.util.hash_array(texts, categorize=False))
    return hashing.combined(np.array(words), 0)


def _values(own: Side, side: int, matching: Matching, output: int, chosen: Array) -> Array:
    """(features, chosen)"""
    places = matching.feature_places[side]
    values = own.explained.values[matching.output_places[side, output]][:, chosen]
    return np.where(places[:, None] == ABSENT, 0, values[places].astype(np.float64))


def _reasons(old: Side, new: Side, matching: Matching, changes: Array, row: int) -> list[Reason]:
    reasons = []
    for feature in largest_first(np.abs(changes))[:REASONS]:
        if changes[feature]:
            in_old, in_new = matching.inputs[:, feature]
            value = _text(old.rows, in_old, row) or _text(new.rows, in_new, row)
            reasons.append(Reason(matching.features[feature], float(changes[feature]), value))
    return reasons


def _text(rows: Rows, feature: int, row: int) -> str | None:
    return None if feature == ABSENT else input_text(rows, int(feature), row)
