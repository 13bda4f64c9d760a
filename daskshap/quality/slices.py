"""The slices in which a model does worse than elsewhere, and than its own scores admit."""

from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.quality.search import Features, rows_of, slices_in
from daskshap.reducers.cases import Cases
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import texts
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions

_WORSE = 1.1  # times the loss elsewhere; a surer but smaller difference is not worth a look


def latest_labelled(versions: Versions, windows: Array) -> Version | None:
    """The last version of the model that has labelled rows in these windows."""
    for version in reversed(versions.each):
        summary = version.summary
        if Cases in summary.states and np.isin(summary[Cases].windows, windows).any():
            return version
    return None


def worst_slices(summary: Summary, windows: Array) -> pd.DataFrame:
    layout, cells = summary.layout, summary.segments[ALL_ROWS]
    cases = summary[Cases][np.flatnonzero(np.isin(summary[Cases].windows, windows))]
    labelled = pd.Series(summary.errors.rows[cells, 1], summary.windows[cells])
    stands_for = (labelled / pd.Series(cases.windows).value_counts())[cases.windows].to_numpy()
    weights = stands_for * cases.numbers[0]
    loss = cases.numbers[1]
    excess = _unforeseen(loss, cases.numbers[2:].T, weights)
    features = Features.of(layout.features, layout.labels)
    lines = []
    for name, inside in slices_of(features, cases, excess, weights).items():
        here = np.average(loss[inside], weights=weights[inside])
        elsewhere = np.average(loss[~inside], weights=weights[~inside])
        lines.append((name, round(stands_for[inside].sum()), here, elsewhere))
    table = as_table(lines, ["loss", "loss_elsewhere"])
    table = table[table["loss"] >= _WORSE * table["loss_elsewhere"]]
    return table.sort_values("loss", ascending=False, ignore_index=True)


def slices_of(features: Features, cases: Cases, excess: Array, weights: Array) -> dict[str, Array]:
    """By their text, which cases they have."""
    keys, halves = cases.keys, cases.hashes % np.uint64(2) == 0
    found = slices_in(features, keys, excess, weights, halves)
    return {features.spelt(each): rows_of(each, keys) for each in found}


def as_table(lines: list[tuple[Any, ...]], numbers: list[str]) -> pd.DataFrame:
    table = pd.DataFrame([line[1:] for line in lines], columns=["rows", *numbers], dtype=float)
    table.insert(0, "slice", texts([line[0] for line in lines], np.arange(len(lines))))
    return table.astype({"rows": np.int64})


def _unforeseen(loss: Array, foreseen: Array, weights: Array) -> Array:
    """A classifier's loss is high wherever it knows that it cannot tell, which is no fault."""
    basis, root = np.c_[np.ones(len(loss)), foreseen], np.sqrt(weights)
    return np.asarray(loss - basis @ np.linalg.lstsq(basis * root[:, None], loss * root, 1e-6)[0])
