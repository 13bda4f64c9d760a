"""Rows that were explained in memory, summarised so that the plots can draw them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from daskshap.config.sections import DataSection, ReduceSection
from daskshap.explainers.attribution import Attribution
from daskshap.explainers.method import every_pair
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch
from daskshap.reducers.summary import summarise
from daskshap.results.summarised import SummaryResults
from daskshap.times import NO_TIME

_ID = "row"


def summarised(attribution: Attribution) -> SummaryResults:
    names, (players, rows) = attribution.feature_names, attribution._own_inputs()
    data, reduce = DataSection(path="memory", keep=[_ID]), ReduceSection(summary_mb=2**20)
    layout = Layout.of_columns(rows.schema, players, attribution.output_names, data, reduce)
    ids = pa.table({_ID: np.asarray(attribution._lines(1).map(str), object)})
    summary = summarise(Batch(None, layout, rows, attribution._explained(), ids))
    if attribution._partners == names:
        first, second = pairs = every_pair(len(names))
        own = np.arange(len(names))
        cells = attribution._whole(attribution.values)[:, np.r_[first, own], np.r_[second, own]]
        sums = np.array([[np.abs(cells).sum(axis=0).T, cells.sum(axis=0).T]])
        state = Interactions(
            np.array([NO_TIME]), np.array([len(rows)]), np.array([len(rows)], float), sums
        )
        summary = replace(summary, layout=replace(layout, pairs=pairs.tolist())).with_state(state)
    return SummaryResults(summary, {"unit": attribution.unit})
