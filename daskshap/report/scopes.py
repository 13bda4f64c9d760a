"""The words for the class, the rows and the windows that a number is of."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from daskshap.arrays import Array
from daskshap.report.amounts import ALL_ROWS, Scope
from daskshap.report.plot_data import PlotData
from daskshap.times import NO_TIME, stamps

_UNITS_OF_CLASSES = ("log-odds", "probability", "class margin")


def of_summary(data: PlotData) -> Scope:
    """Of the rows that one version of the model explained."""
    model = f"model v{data.version}" if len(data.versions.each) > 1 else ""
    return replace(of_windows(data, data.summary.windows), model=model)


def of_sample(data: PlotData) -> Scope:
    scope = of_summary(data)
    return scope if len(data.sample) == data.summary.rows else scope.sampled(len(data.sample))


def of_windows(data: PlotData, starts: Array | Sequence[int] = ()) -> Scope:
    """Without windows, for a figure that has them on its axis."""
    return Scope(output(data), data.segment or ALL_ROWS, period(data, starts))


def period(data: PlotData, starts: Array | Sequence[int]) -> str:
    starts = np.unique(np.asarray(starts, np.int64))
    timed = starts[starts != NO_TIME]
    if not data.layout.window or not len(timed):
        return ""
    first, last = stamps(timed[[0, -1]], data.layout.timezone)
    named = data.window_name(first)
    if first != last:
        named = f"{named.replace('week', 'weeks')} to {data.start_name(last)}"
    return named + " and undated" * (len(timed) < len(starts))


def output(data: PlotData, name: str | None = None) -> str:
    """Nothing for the one output of a regression."""
    name, manifest = name or data.layout.outputs[data.output], data.manifest
    if not manifest.get("outputs_are_classes", manifest["unit"] in _UNITS_OF_CLASSES):
        return f"output {name}" if len(data.layout.outputs) > 1 else ""
    return "the positive class" if name == "output" else f"class {name}"


def scored(data: PlotData, name: object) -> str:
    """Of a metric's line, which has no name if it is of all classes."""
    if len(data.layout.scored) == 1:
        return ""
    return f"class {name}" if isinstance(name, str) else "all classes"


def of_interactions(data: PlotData) -> Scope:
    scope, rows = of_summary(data), int(data.interactions.rows.sum())
    return scope if rows == data.summary.rows else scope.sampled(rows)
