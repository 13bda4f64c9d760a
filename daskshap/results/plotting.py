"""From a plot's arguments to what it is drawn from."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from daskshap.errors import InputError
from daskshap.explainers.attribution import Attribution
from daskshap.models.schema import place_of
from daskshap.quality.groups import windows_in
from daskshap.report.plot_data import PlotData
from daskshap.results.of_attribution import summarised
from daskshap.results.stored import Results
from daskshap.results.summarised import SummaryResults

Plottable = SummaryResults | Attribution


def data_of(
    results: Plottable,
    output: Any,
    segment: str | None = None,
    period: Any = None,
    reference: Any = None,
) -> PlotData:
    if isinstance(results, Attribution):
        require(results.values.size, "at least one row and feature")
        is_whole = reference is None and segment is None and period is None
        require(is_whole, "a time column or segments, so give it daskshap.summarize(...)")
        results = summarised(results)
    if not isinstance(results, SummaryResults):
        raise InputError(f"a plot takes results or an Attribution, not a {type(results).__name__}.")
    data = results._plot_data(reference)
    at = 0 if output is None else place_of(str(output), data.layout.outputs, "output")
    if segment is not None:
        require(data.layout.by, "segments (`by`)")
        names = [name for name in data.whole.segments if name]
        segment = names[place_of(segment, names, "segment")]
    windows = None if period is None else windows_in(data.whole, period)
    return data.of_output(at, data.layout.sample_rows).narrowed(segment or "", windows)


def with_rows(results: Plottable, output: Any, segment: str | None, period: Any) -> PlotData:
    data = data_of(results, output, segment, period)
    if isinstance(results, SummaryResults) and data.period is not None:
        sample = results._sample_in(data.version, data.period, data.segment)
        data = replace(data, summary=data.summary.with_state(sample)) if sample else data
    narrow = " None is of that segment or period." if segment or period else ""
    require(len(data.sample), f"sampled rows whose inputs have not expired.{narrow}".rstrip("."))
    return data


def compared(
    results: SummaryResults, output: Any, segment: str | None, period: Any, reference: Any
) -> PlotData:
    data = data_of(results, output, segment, period, reference)
    require(data.monitor and data.layout.window, "a time column, and drift.enabled left on")
    require(data.is_judged, "a window outside the reference")
    return data


def stored_row(
    results: SummaryResults, row: Any, data: PlotData
) -> tuple[str, dict[str, float], list[Any], float]:
    """Its name, its values, their inputs and its base value."""
    if not (isinstance(results, Results) and isinstance(row, dict) and len(row) == 1):
        raise InputError(
            "choose a row of an Attribution by its position, or one of a job's results by a kept "
            "column, as row={'id': 123}."
        )
    [(key, value)] = row.items()
    found, outputs = results.row(key, value), data.layout.outputs
    require(
        len(found) == len(outputs),
        f"one row with {key} = {value!r}, not {len(found) // len(outputs)}",
    )
    require(f"phi_{data.layout.players[0]}" in found, "the phi_ columns, which reasons.only omits")
    line = found.iloc[data.output]
    values = {name: line[f"phi_{name}"] for name in data.whole.layout.players}
    values = {name: value for name, value in values.items() if not pd.isna(value)}
    own = results._inputs(key, value, 1)[0]
    inputs = [np.nan if own.get(name, 0) is None else own.get(name) for name in values]
    return f"{key} = {value}", values, inputs, float(line["base_value"])


def window_of(data: PlotData, start: Any) -> pd.Timestamp:
    """By default, the latest that has rows of its segment."""
    table = data.drift_table
    windows = table.loc[table["segment"].fillna("") == data.segment, "window"]
    require(len(windows), "a window outside the reference")
    try:
        moment = windows.iloc[-1] if start is None else pd.Timestamp(start)
    except (ValueError, TypeError):
        moment = pd.NaT
    moment = moment if moment.tz else moment.tz_localize(data.layout.timezone, ambiguous=True)
    first, last = (data.window_name(each) for each in windows.iloc[[0, -1]])
    choices = f"the start of a window outside the reference, from {first} to {last}, not {start!r}"
    require((windows == moment).any(), choices)
    return moment


def player_of(data: PlotData, name: str) -> int:
    return place_of(name, data.layout.players, "feature")


def column_of(data: PlotData, name: str) -> int:
    feature = data.feature_of(player_of(data, name))
    if feature is None:
        raise InputError(f"{name!r} is a group of several columns, and so has no value to plot.")
    return feature


def require(present: object, what: str) -> None:
    if not present:
        raise InputError(f"this plot needs {what}.")
