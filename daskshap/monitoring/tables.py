"""Importance and interactions as DataFrames."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary, Tallies
from daskshap.reducers.times import NO_TIME, stamps

_NARROW = 64  # players; up to here, pairs that never interact are listed too


def importance(summary: Summary) -> pd.DataFrame:
    table = _moments(summary.total, summary.layout).drop(columns=["null_rate", "unseen_rate"])
    return table.sort_values("mean_abs", ascending=False, kind="stable", ignore_index=True)


def windows(summary: Summary) -> pd.DataFrame:
    cells = np.concatenate([summary.windowed(segment) for segment in summary.segments])
    cells = cells[summary.windows[cells].argsort(kind="stable")]
    moments = _moments(summary.tallies, summary.layout, cells)
    return pd.concat([cell_keys(summary, cells), moments], axis=1)


def segments(summary: Summary) -> pd.DataFrame:
    names = [segment for segment in summary.segments if segment != ALL_ROWS]
    pooled = summary.tallies.pooled([summary.segments[name] for name in names])
    table = _moments(pooled, summary.layout)
    table.insert(0, "segment", texts(names, np.arange(len(names)).repeat(_width(summary.layout))))
    return table


def interactions(summary: Summary) -> pd.DataFrame:
    """Whole symmetric matrices, with each feature's own effect on the diagonal."""
    layout, found = summary.layout, summary.interactions
    first, second, place = pair_cells(layout)
    timed = found.windows != NO_TIME
    rows = np.r_[found.rows.sum(), found.rows[timed]]
    sums = np.concatenate([found.sums.sum(axis=0, keepdims=True), found.sums[timed]])
    means = np.where(place >= 0, sums[..., place], 0) / rows[:, None, None, None]
    window, output, pair = np.indices(means[:, 0].shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "feature_a": texts(layout.players, first[pair]),
            "feature_b": texts(layout.players, second[pair]),
            "output_name": texts(layout.outputs, output),
            "window": stamps(np.r_[NO_TIME, found.windows[timed]][window], layout.timezone),
            "rows": rows[window],
            "mean_abs": means[:, 0].ravel(),
            "mean": means[:, 1].ravel(),
        }
    )


def pair_cells(layout: Layout) -> tuple[Array, Array, Array]:
    """Row, column and place among the sums (−1 if always zero) of the matrix's listed cells."""
    count, (a, b) = len(layout.players), np.array(layout.pairs, np.int64)
    own, pairs = np.arange(count), np.arange(len(a))
    keys = np.r_[a, b, own] * count + np.r_[b, a, own]
    listed = np.arange(count**2) if count <= _NARROW else np.sort(keys)
    place = np.full(len(listed), -1)
    place[listed.searchsorted(keys)] = np.r_[pairs, pairs, len(a) + own]
    return listed // count, listed % count, place


def cell_keys(summary: Summary, cells: Array) -> pd.DataFrame:
    """The window and segment of each cell, once for every output and feature."""
    each = np.arange(len(cells)).repeat(_width(summary.layout))
    return pd.DataFrame(
        {
            "window": stamps(summary.windows[cells][each], summary.layout.timezone),
            "segment": texts([summary.cells[cell][1] or None for cell in cells], each),
        }
    )


def series_keys(layout: Layout, rows: Array) -> dict[str, Any]:
    cell, output, player = np.indices(
        (len(rows), len(layout.outputs), len(layout.players))
    ).reshape(3, -1)
    return {
        "feature": texts(layout.players, player),
        "output_name": texts(layout.outputs, output),
        "rows": rows[cell],
    }


def per_series(of_features: Array, layout: Layout) -> Array:
    """(cells, features) as (cells, outputs × players). A group has its members' largest."""
    of_players = np.full((len(layout.players), len(of_features)), np.nan)
    np.fmax.at(of_players, layout.player_of, of_features.T)
    return np.tile(of_players.T, len(layout.outputs))


def texts(names: list[Any], chosen: Array) -> Any:
    return pd.array(names, pd.StringDtype(na_value=np.nan)).take(chosen)


def _width(layout: Layout) -> int:
    return int(layout.attributions.stop)


def _moments(tallies: Tallies, layout: Layout, cells: Any = slice(None)) -> pd.DataFrame:
    found, rows = tallies.distributions[:, layout.attributions], tallies.rows[cells]
    columns = {
        "mean_abs": found.mean_abs[cells],
        "mean": found.mean[cells],
        "std": found.std[cells],
        "null_rate": per_series(tallies.nulls(layout)[cells] / rows[:, None], layout),
        "unseen_rate": per_series(tallies.unseen[cells] / rows[:, None], layout),
    }
    flat = {name: column.ravel() for name, column in columns.items()}
    return pd.DataFrame(series_keys(layout, rows) | flat)
