"""The report's figures, for notebooks.

Each returns a Plotly figure, which a notebook shows by itself. Elsewhere, call its `show()` or
`write_html(path)`. Its title says which class, rows and period it is of.
"""

from dataclasses import replace
from typing import Any

from plotly.graph_objects import Figure

from daskshap.errors import InputError, listing, suggestion
from daskshap.explainers.attribution import Attribution
from daskshap.models.schema import place_of
from daskshap.reducers.segments import groupings
from daskshap.report import quality as _charts
from daskshap.report import scopes as _scopes
from daskshap.report import single_rows as _single_rows
from daskshap.report.figures import changes as _changes
from daskshap.report.figures import dependence as _dependence
from daskshap.report.figures import drift as _drift
from daskshap.report.figures import importance as _importance
from daskshap.report.figures import quality as _quality
from daskshap.report.figures import rows as _rows
from daskshap.report.figures.labels import literal
from daskshap.results.plotting import (
    Plottable,
    column_of,
    compared,
    data_of,
    player_of,
    require,
    stored_row,
    window_of,
    with_rows,
)
from daskshap.results.summarised import SummaryResults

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


def importance(
    results: Plottable,
    *,
    top: int = 15,
    output: Any = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Rank the features by the mean size of their values.

    Args:
        results: A job's results, a summary or an `Attribution`.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A bar chart.

    Example:
        >>> figure = daskshap.plots.importance(results, top=10)
    """
    data = data_of(results, output, segment, period)
    return _titled(_importance.importance(data, top), _scopes.of_summary(data))


def beeswarm(
    results: Plottable,
    *,
    top: int = 15,
    output: Any = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Show the spread of each feature's values, and whether high inputs raise the output.

    Args:
        results: A job's results, a summary or an `Attribution`.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A figure with a point for each sampled row and feature, coloured by the input.

    Example:
        >>> figure = daskshap.plots.beeswarm(results)
    """
    data = with_rows(results, output, segment, period)
    return _titled(_importance.beeswarm(data, top), _scopes.of_sample(data))


def dependence(
    results: Plottable,
    feature: str | None = None,
    *,
    output: Any = None,
    color: str | None = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Show how a feature's value depends on its input.

    Args:
        results: A job's results, a summary or an `Attribution`.
        feature: The feature's name; by default the most important one.
        output: The name of one of several outputs; by default the first.
        color: The feature that colours the points; by default the one that interacts most.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A figure of the value against the input.

    Example:
        >>> figure = daskshap.plots.dependence(results, "age")
    """
    data = with_rows(results, output, segment, period)
    feature = data.layout.players[data.ranked[0]] if feature is None else feature
    for name in filter(None, [feature, color]):
        column_of(data, name)
    partner = None if color is None else player_of(data, color)
    figure = _dependence.dependence(data, player_of(data, feature), partner)
    return _titled(figure, feature, _scopes.of_sample(data))


def interactions(
    results: Plottable, *, top: int = 15, output: Any = None, period: Any = None
) -> Figure:
    """Show which pairs of features act together.

    Args:
        results: Results or a summary that have interactions, or what `Explainer.interactions`
            returns.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A heat map of the pairs' mean absolute values.

    Example:
        >>> figure = daskshap.plots.interactions(results)
    """
    data = data_of(results, output, period=period)
    wanted = (
        "explainer.interactions(X)" if isinstance(results, Attribution) else "interactions = true"
    )
    require(data.layout.pairs is not None, wanted)
    return _titled(_importance.interactions(data, top), _scopes.of_interactions(data))


def segments(
    results: SummaryResults,
    by: str | None = None,
    *,
    top: int = 15,
    output: Any = None,
    period: Any = None,
) -> Figure:
    """Show how the features' importance differs between segments.

    Args:
        results: A job's results or a summary, with segments.
        by: The column whose segments are shown; by default the first.
        top: How many features to show.
        output: The name of one of several outputs; by default the first.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A heat map of features by segments.

    Example:
        >>> figure = daskshap.plots.segments(results, "city")
    """
    data = data_of(results, output, period=period)
    require(data.layout.by, "segments (`by`)")
    names = list(groupings(data.layout.by))
    column = names[0 if by is None else place_of(by, names, "segment column")]
    scope = replace(_scopes.of_summary(data), rows=f"by {column}")
    return _titled(_importance.segments(data, column, top), scope)


def metric(
    results: SummaryResults,
    name: str,
    *,
    segment: str | None = None,
    output: Any = None,
    period: Any = None,
) -> Figure:
    """Show a metric over time, with its estimate running on past the last labels.

    Args:
        results: A job's results or a summary, with a time column.
        name: The metric, such as `auc`.
        segment: A segment, such as `city=Oslo`; by default all rows.
        output: The name of one of several outputs; by default the first.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A figure with a point for each window that has labels.

    Example:
        >>> figure = daskshap.plots.metric(results, "rmse")
    """
    data = data_of(results, output, segment, period)
    require(data.layout.window and len(data.coverage.shares), "a time column")
    place_of(name, data.metrics["metric"].unique().tolist(), "metric")
    chart = _charts.over_time(data, name)
    return _titled(chart.figure, chart.scope)


def calibration(
    results: SummaryResults, *, output: Any = None, segment: str | None = None, period: Any = None
) -> Figure:
    """Show how often a classifier's predictions come true.

    Args:
        results: A job's results or a summary, with labels.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A curve, which follows the diagonal if the probabilities are right.

    Example:
        >>> def is_dear(homes):
        ...     return 1 / (1 + np.exp(4.5 - homes["rooms"]))
        >>> chances = daskshap.Explainer(is_dear, background, method="exact", loss="log")
        >>> labelled = homes.assign(dear=homes["sold_for"] > 180)
        >>> figure = daskshap.plots.calibration(daskshap.summarize(labelled, chances, label="dear"))
    """
    data = data_of(results, output, segment, period)
    require(_quality.has_calibration(data), "a classifier's probabilities, and labels")
    chart = _charts.calibration(data)
    return _titled(chart.figure, chart.scope)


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
    data, table = data_of(results, output), results.contrast(a, b)
    own = table[table["output_name"] == data.layout.outputs[data.output]]
    names = (x if isinstance(x, str) else "..".join(str(end or "") for end in x) for x in (a, b))
    return _titled(
        _quality.contrast(own, data.unit, top), "From {} to {}".format(*names), _scopes.output(data)
    )


def kinds(
    results: Plottable, *, output: Any = None, segment: str | None = None, period: Any = None
) -> Figure:
    """Show the kinds of rows that the model treats alike.

    Args:
        results: A job's results, a summary or an `Attribution`.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A stacked force plot of sampled rows, which are clustered by their values.

    Example:
        >>> figure = daskshap.plots.kinds(results)
    """
    data = with_rows(results, output, segment, period)
    return _titled(_rows.force(data, _rows.kinds(data)), _scopes.of_sample(data))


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
        require(len(results.feature_names) == len(results._players), "all of a row's features")
        results = results if row is None else results[row]
        require(row is None or len(results._rows) == 1, "one row")
    elif row is not None:
        data = data_of(results, output)
        name, values, inputs, base = stored_row(results, row, data)
        steps = _rows.steps_of(values, inputs, base, data.unit, top)
        return _titled(steps, name, _scopes.output(data))
    data = data_of(results, output)
    chart = _single_rows.waterfall(data, _rows.extremes(data, 1)[-lowest], top)
    return _titled(chart.figure, chart.title, chart.scope)


def mean_output(
    results: SummaryResults, *, output: Any = None, segment: str | None = None, period: Any = None
) -> Figure:
    """Show the model's mean output over time.

    Args:
        results: A job's results or a summary, with a time column.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A line with a point for each window.

    Example:
        >>> figure = daskshap.plots.mean_output(results)
    """
    data = data_of(results, output, segment, period)
    require(data.layout.window, "a time column")
    return _titled(_drift.mean_output(data), _scopes.of_windows(data))


def drift(
    results: SummaryResults,
    *,
    reference: Any = None,
    output: Any = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Show which features drifted, and when.

    Args:
        results: A job's results or a summary, with a time column.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A heat map of scores by feature and window, with the alerts marked.

    Example:
        >>> figure = daskshap.plots.drift(results)
    """
    data = compared(results, output, segment, period, reference)
    return _titled(_drift.heatmap(data), _scopes.of_windows(data))


def shift(
    results: SummaryResults,
    *,
    reference: Any = None,
    output: Any = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Show which features moved the mean output away from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A figure of each window's shift, stacked by feature.

    Example:
        >>> figure = daskshap.plots.shift(results, reference=7)
    """
    data = compared(results, output, segment, period, reference)
    return _titled(_drift.shift(data), _scopes.of_windows(data))


def drift_score(
    results: SummaryResults,
    feature: str,
    *,
    reference: Any = None,
    output: Any = None,
    segment: str | None = None,
    period: Any = None,
) -> Figure:
    """Follow one feature's drift over time.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.
        period: A period as `(start, end)`, without its end; by default all time.

    Returns:
        A figure of its score in each window. A score from 1 on is an alert.

    Example:
        >>> figure = daskshap.plots.drift_score(results, "age")
    """
    data = compared(results, output, segment, period, reference)
    return _titled(_drift.scores(data, player_of(data, feature)), feature, _scopes.of_windows(data))


def attribution_change(
    results: SummaryResults,
    feature: str,
    window: Any = None,
    *,
    reference: Any = None,
    output: Any = None,
    segment: str | None = None,
) -> Figure:
    """Show how a feature's values in one window differ from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        window: The start of a window; by default the latest.
        reference: What drift is measured from, as for `drift()` of the results.
        output: The name of one of several outputs; by default the first.
        segment: A segment, such as `city=Oslo`; by default all rows.

    Returns:
        A figure of the two distributions.

    Example:
        >>> figure = daskshap.plots.attribution_change(results, "age", "2026-03-09")
    """
    data = compared(results, output, segment, None, reference)
    start = window_of(data, window)
    data = data.of_window(start)
    figure = _changes.attribution_change(data, player_of(data, feature), start)
    return _titled(figure, feature, _scopes.of_windows(data))


def input_change(
    results: SummaryResults,
    feature: str,
    window: Any = None,
    *,
    reference: Any = None,
    segment: str | None = None,
) -> Figure:
    """Show how a feature's inputs in one window differ from the reference's.

    Args:
        results: A job's results or a summary, with a time column.
        feature: The feature's name.
        window: The start of a window; by default the latest.
        reference: What drift is measured from, as for `drift()` of the results.
        segment: A segment, such as `city=Oslo`; by default all rows.

    Returns:
        A figure of the two distributions.

    Example:
        >>> figure = daskshap.plots.input_change(results, "age", "2026-03-09")
    """
    data = compared(results, None, segment, None, reference)
    start = window_of(data, window)
    data = data.of_window(start)
    figure = _changes.input_change(data, column_of(data, feature), start)
    return _titled(figure, feature, _scopes.of_windows(data).of_inputs())


class _NoSuchPlot(InputError, AttributeError):
    pass


def __getattr__(name: str) -> Any:
    raise _NoSuchPlot(
        f"there is no plot {name!r}.{suggestion(name, __all__)} There are {listing(__all__, 20)}."
    )


def _titled(figure: dict[str, Any], *parts: object) -> Figure:
    """With what it is of."""
    title = literal(", ".join(filter(None, map(str, parts))))
    heading = {"text": title, "font": {"size": 13}, "y": 0.98}
    height = figure["layout"]["height"] + 44
    return Figure(figure).update_layout(title=heading, margin={"t": 56}, height=height)
