"""The columns that result tables share."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.reducers.cells import Cells
from daskshap.reducers.layout import Layout
from daskshap.times import stamps


def cell_keys(cells: Cells, chosen: Array) -> pd.DataFrame:
    """The window and segment of each chosen cell, once for every output and feature."""
    each = np.arange(len(chosen)).repeat(cells.layout.attributions.stop)
    windows = stamps(cells.windows[chosen][each], cells.layout.timezone)
    segments = texts([cells.cells[cell][1] or None for cell in chosen], each)
    return pd.DataFrame({"window": windows, "segment": segments})


def series_keys(layout: Layout, rows: Array) -> dict[str, Any]:
    shape = (len(rows), len(layout.outputs), len(layout.players))
    cell, output, player = np.indices(shape).reshape(3, -1)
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
