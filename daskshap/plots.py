"""The report's figures, for notebooks.

Each returns a Plotly figure, which a notebook shows by itself. Elsewhere, call its `show()` or
`write_html(path)`.
"""

from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from daskshap.errors import InputError, listing, suggestion
from daskshap.explainers.attribution import Attribution
from daskshap.models.schema import place_of
from daskshap.reducers.segments import groupings
from daskshap.report.figures import changes as _changes
from daskshap.report.figures import dependence as _dependence
from daskshap.report.figures import drift as _drift
from daskshap.report.figures import importance as _importance
from daskshap.report.figures import quality as _quality
from daskshap.report.figures import rows as _rows
from daskshap.report.figures.style import literal
from daskshap.report.plot_data import PlotData
from daskshap.results.of_attribution import summarised
from daskshap.results.stored import Results
from daskshap.results.summarised import SummaryResults

Plottable = SummaryResults | Attribution

__all__ = [
    "attribution_change",
    "beeswarm",
    "calibration",
    "contrast",
    "dependence",
    "drift",
    "drift_score",
    "importance",
    "input_change",
    "interactions",
    "kinds",
    "mean_output",
    "metric",
    "segments",
    "shift",
    "waterfall",
]


def importance(results: Plottable, *, top: int = 15, output: Any = None) -> Figure:
    """Rank the features by the mean size of their values.

    Args:
        results: A job's results, a summary or an `Attribution`.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A bar chart.

    Example:
        >>> figure = daskshap.plots.importance(results, top=10)
    """
    return Figure(_importance.importance(_plot_data(results, output), top))


def beeswarm(results: Plottable, *, top: int = 15, output: Any = None) -> Figure:
    """Show the spread of each feature's values, and whether high inputs raise the output.

    Args:
        results: A job's results, a summary or an `Attribution`.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure with a point for each sampled row and feature, coloured by the input.

    Example:
        >>> figure = daskshap.plots.beeswarm(results)
    """
    data = _with_rows(results, output)
    return _sampled(_importance.beeswarm(data, top), data)


def dependence(
    results: Plottable, feature: str | None = None, *, output: Any = None, color: str | None = None
) -> Figure:
    """Show how a feature's value depends on its input.

    Args:
        results: A job's results, a summary or an `Attribution`.
        feature: The feature's name; by default the most important one.
        output: The name of one of several outputs; by default the first.
        color: The feature that colours the points; by default the one that interacts most.

    Returns:
        A figure of the value against the input.

    Example:
        >>> figure = daskshap.plots.dependence(results, "age")
    """
    data = _with_rows(results, output)
    feature = data.layout.players[data.ranked[0]] if feature is None else feature
    for name in filter(None, [feature, color]):
        _column(data, name)
    partner = None if color is None else _player(data, color)
    return _sampled(_dependence.dependence(data, _player(data, feature), partner), data)


def interactions(results: Plottable, *, top: int = 15, output: Any = None) -> Figure:
    """Show which pairs of features act together.

    Args:
        results: Results or a summary that have interactions, or what `Explainer.interactions`
            returns.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A heat map of the pairs' mean absolute values.

    Example:
        >>> figure = daskshap.plots.interactions(results)
    """
    data = _plot_data(results, output)
    wanted = (
        "explainer.interactions(X)" if isinstance(results, Attribution) else "interactions = true"
    )
    _require(data.layout.pairs is not None, wanted)
    return Figure(_importance.interactions(data, top))


def segments(
    results: SummaryResults, by: str | None = None, *, top: int = 15, output: Any = None
) -> Figure:
    """Show how the features' importance differs between segments.

    Args:
        results: A job's results or a summary, with segments.
        by: The column whose segments are shown; by default the first.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A heat map of features by segments.

    Example:
        >>> figure = daskshap.plots.segments(results, "city")
    """
    data = _plot_data(results, output)
    _require(data.layout.by, "segments (`by`)")
    names = list(groupings(data.layout.by))
    column = names[0 if by is None else place_of(by, names, "segment column")]
    return Figure(_importance.segments(data, column, top))


def metric(
    results: SummaryResults, name: str, *, segment: str | None = None, output: Any = None
) -> Figure:
    """Show a metric over time, with its estimate running on past the last labels.

    Args:
        results: A job's results or a summary, with a time column.
        name: The metric, such as `auc`.
        segment: A segment, such as `city=Oslo`; by default all rows.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure with a point for each window that has labels.

    Example:
        >>> figure = daskshap.plots.metric(results, "rmse")
    """
    data = _plot_data(results, output)
    _require(data.layout.window and len(data.coverage.shares), "a time column")
    place_of(name, data.metrics["metric"].unique().tolist(), "metric")
    place_of(segment or "", list(data.whole.segments), "segment")
    return Figure(_quality.over_time(data, name, segment))


def calibration(results: SummaryResults, *, output: Any = None) -> Figure:
    """Show how often a classifier's predictions come true.

    Args:
        results: A job's results or a summary, with labels.
        output: The name of one of several outputs; by default the first.

    Returns:
        A curve, which follows the diagonal if the probabilities are right.

    Example:
        >>> def is_dear(homes):
        ...     return 1 / (1 + np.exp(4.5 - homes["rooms"]))
        >>> chances = daskshap.Explainer(is_dear, background, method="exact", loss="log")
        >>> labelled = homes.assign(dear=homes["sold_for"] > 180)
        >>> figure = daskshap.plots.calibration(daskshap.summarize(labelled, chances, label="dear"))
    """
    data = _plot_data(results, output)
    _require(_quality.has_calibration(data), "a classifier's probabilities, and labels")
    return Figure(_quality.calibration(data))


def contrast(
    results: SummaryResults, a: Any, b: Any, *, top: int = 15, output: Any = None
) -> Figure:
    """Show why the mean output differs between two groups or two periods.

    Args:
        results: A job's results or a summary.
        a: A segment, such as `"shop=north"`, or a period as `(start, end)`.
        b: Another.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A bar for each feature. They add up to the last one.

    Example:
        >>> figure = daskshap.plots.contrast(results, "city=Oslo", "city=Rome")
    """
    data, table = _plot_data(results, output), results.contrast(a, b)
    own = table[table["output_name"] == data.layout.outputs[data.output]]
    names = (x if isinstance(x, str) else "..".join(str(end or "") for end in x) for x in (a, b))
    return _titled(_quality.contrast(own, data.unit, top), literal("From {} to {}".format(*names)))


def kinds(results: Plottable, *, output: Any = None) -> Figure:
    """Show the kinds of rows that the model treats alike.

    Args:
        results: A job's results, a summary or an `Attribution`.
        output: The name of one of several outputs; by default the first.

    Returns:
        A stacked force plot of sampled rows, which are clustered by their values.

    Example:
        >>> figure = daskshap.plots.kinds(results)
    """
    data = _with_rows(results, output)
    return Figure(_rows.force(data, _rows.kinds(data)))


def waterfall(
    results: Plottable, row: Any = None, *, lowest: bool = False, top: int = 7, output: Any = None
) -> Figure:
    """Show one row's way from the base value to its output.

    Args:
        results: A job's results, a summary or an `Attribution`.
        row: A position in an `Attribution`, or a kept column and its value in a job's results. The
            default is the row with the highest output.
        lowest: Whether the default is the row with the lowest output instead.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure with a step for each feature.

    Example:
        >>> figure = daskshap.plots.waterfall(attribution[0])
        >>> figure = daskshap.plots.waterfall(results, {"id": 123})
    """
    if isinstance(results, Attribution):
        _require(len(results.feature_names) == len(results._players), "all of a row's features")
        results = results if row is None else results[row]
        _require(row is None or len(results._rows) == 1, "one row")
    elif row is not None:
        return _stored_waterfall(results, row, top, output)
    data = _plot_data(results, output)
    at = _rows.extremes(data, 1)[-lowest]
    return _titled(_rows.waterfall(data, at, top), literal(_rows.row_name(data, at)))


def mean_output(results: SummaryResults, *, output: Any = None) -> Figure:
    """Show the model's mean output over time.

    Args:
        results: A job's results or a summary, with a time column.
        output: The name of one of several outputs; by default the first.

    Returns:
        A line with a point for each window.

    Example:
        >>> figure = daskshap.plots.mean_output(results)
    """
    data = _plot_data(results, output)
    _require(data.layout.window, "a time column")
    return Figure(_drift.mean_output(data))


def drift(results: SummaryResults, *, reference: Any = None, output: Any = None) -> Figure:
    """Show which features drifted, and when.

    Args:
        results: A job's results or a summary, with a time column.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.

    Returns:
        A heat map of scores by feature and window, with the alerts marked.

    Example:
        >>> figure = daskshap.plots.drift(results)
    """
    return Figure(_drift.heatmap(_compared(results, output, reference)))


def shift(results: SummaryResults, *, reference: Any = None, output: Any = None) -> Figure:
    """Show which features moved the mean output away from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure of each window's shift, stacked by feature.

    Example:
        >>> figure = daskshap.plots.shift(results, reference=7)
    """
    return Figure(_drift.shift(_compared(results, output, reference)))


def drift_score(
    results: SummaryResults, feature: str, *, reference: Any = None, output: Any = None
) -> Figure:
    """Follow one feature's drift over time.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure of its score in each window. A score from 1 on is an alert.

    Example:
        >>> figure = daskshap.plots.drift_score(results, "age")
    """
    data = _compared(results, output, reference)
    return Figure(_drift.scores(data, _player(data, feature), None))


def attribution_change(
    results: SummaryResults,
    feature: str,
    window: Any = None,
    *,
    reference: Any = None,
    output: Any = None,
) -> Figure:
    """Show how a feature's values in one window differ from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        window: The start of a window; by default the latest.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.

    Returns:
        A figure of the two distributions.

    Example:
        >>> figure = daskshap.plots.attribution_change(results, "age", "2026-03-09")
    """
    data = _compared(results, output, reference)
    start = _window(data, window)
    data = data.of_window(start)
    return Figure(_changes.attribution_change(data, _player(data, feature), start, None))


def input_change(
    results: SummaryResults, feature: str, window: Any = None, *, reference: Any = None
) -> Figure:
    """Show how a feature's inputs in one window differ from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        window: The start of a window; by default the latest.
        reference: What drift is measured from, as for `drift()` of the results.

    Returns:
        A figure of the two distributions.

    Example:
        >>> figure = daskshap.plots.input_change(results, "age", "2026-03-09")
    """
    data = _compared(results, None, reference)
    start = _window(data, window)
    data = data.of_window(start)
    return Figure(_changes.input_change(data, _column(data, feature), start, None))


class _NoSuchPlot(InputError, AttributeError):
    pass


def __getattr__(name: str) -> Any:
    raise _NoSuchPlot(
        f"there is no plot {name!r}.{suggestion(name, __all__)} There are {listing(__all__, 20)}."
    )


def _stored_waterfall(results: SummaryResults, row: Any, top: int, output: Any) -> Figure:
    if not (isinstance(results, Results) and isinstance(row, dict) and len(row) == 1):
        raise InputError(
            "choose a row of an Attribution by its position, or one of a job's results by a kept "
            "column, as row={'id': 123}."
        )
    [(key, value)], data = row.items(), _plot_data(results, output)
    found, outputs = results.row(key, value), data.layout.outputs
    _require(
        len(found) == len(outputs),
        f"one row with {key} = {value!r}, not {len(found) // len(outputs)}",
    )
    _require(f"phi_{data.layout.players[0]}" in found, "the phi_ columns, which reasons.only omits")
    line = found.iloc[data.output]
    values = {name: line[f"phi_{name}"] for name in data.whole.layout.players}
    values = {name: value for name, value in values.items() if not pd.isna(value)}
    own = results._inputs(key, value, 1)[0]
    inputs = [np.nan if own.get(name, 0) is None else own.get(name) for name in values]
    figure = _rows.steps_of(values, inputs, float(line["base_value"]), data.unit, top)
    return _titled(figure, literal(f"{key} = {value}"))


def _plot_data(results: Plottable, output: Any, reference: Any = None) -> PlotData:
    if isinstance(results, Attribution):
        _require(results.values.size, "at least one row and feature")
        _require(reference is None, "a time column, so give it daskshap.summarize(...)")
        results = summarised(results)
    if not isinstance(results, SummaryResults):
        raise InputError(f"a plot takes results or an Attribution, not a {type(results).__name__}.")
    data = results._plot_data(reference)
    at = 0 if output is None else place_of(str(output), data.layout.outputs, "output")
    return data.of_output(at, data.layout.sample_rows)


def _with_rows(results: Plottable, output: Any) -> PlotData:
    data = _plot_data(results, output)
    _require(len(data.sample), "rows whose inputs have not expired")
    return data


def _compared(results: SummaryResults, output: Any, reference: Any) -> PlotData:
    data = _plot_data(results, output, reference)
    _require(data.monitor and data.layout.window, "a time column, and drift.enabled left on")
    _require(len(data.drift_table), "a window outside the reference")
    return data


def _window(data: PlotData, start: Any) -> pd.Timestamp:
    windows = data.drift_table["window"]
    if start is None:
        return windows.iloc[-1]
    try:
        moment = pd.Timestamp(start)
    except (ValueError, TypeError):
        moment = pd.NaT
    moment = moment if moment.tz else moment.tz_localize(data.layout.timezone, ambiguous=True)
    first, last = (data.window_name(each) for each in windows.iloc[[0, -1]])
    choices = f"the start of a window outside the reference, from {first} to {last}, not {start!r}"
    _require((windows == moment).any(), choices)
    return moment


def _player(data: PlotData, name: str) -> int:
    return place_of(name, data.layout.players, "feature")


def _column(data: PlotData, name: str) -> int:
    feature = data.feature_of(_player(data, name))
    if feature is None:
        raise InputError(f"{name!r} is a group of several columns, and so has no value to plot.")
    return feature


def _require(present: object, what: str) -> None:
    if not present:
        raise InputError(f"this plot needs {what}.")


def _sampled(figure: dict[str, Any], data: PlotData) -> Figure:
    if len(data.sample) == data.summary.rows:
        return Figure(figure)
    return _titled(figure, f"The points are a sample of {len(data.sample):,} rows")


def _titled(figure: dict[str, Any], title: str) -> Figure:
    heading = {"text": title, "font": {"size": 13}, "y": 0.98}
    return Figure(figure).update_layout(title=heading, margin={"t": 56})
