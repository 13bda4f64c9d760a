"""An alert as one plain sentence."""

import numpy as np

from daskshap.kernels import profiles
from daskshap.logs import counted
from daskshap.monitoring.comparison import Comparison
from daskshap.monitoring.forecast import RUN, Verdict
from daskshap.monitoring.readings import FEW_ROWS, Reading
from daskshap.monitoring.series import ROWS, Series
from daskshap.monitoring.windows import Window
from daskshap.numbers import apart, number
from daskshap.reducers.reducer import label_keys

_MOST_LETTERS = 60  # of a label
_OF_SHARES = {
    "duplicates": "About {now:.0%} of the rows occur more than once, against {usual:.0%} before",
    "segment": "There is no row of {segment}, which usually has some",
    "nulls": "{name} is null in {now:.1%} of rows, where {usual:.1%} was expected",
    "infinite": "{name} is infinite in {now:.1%} of its values, where {usual:.1%} was expected",
    "unseen": "{name} holds a category that the model never saw{such_as} in {now:.1%} of rows, "
    "where {usual:.1%} was expected",
    "peak": "{name} has one and the same value in about {now:.0%} of rows, where {usual:.0%} was "
    "expected",
    "zeros": "{name} is 0 in {now:.1%} of its values, where {usual:.1%} was expected",
    "negatives": "{name} is negative in {now:.1%} of its values, where {usual:.1%} was expected",
    "labels": "{name} is {label} in {now:.1%} of its values, where {usual:.1%} was expected",
    "stale": "{name} repeats about {now:.0%} of an earlier window's values, where {usual:.0%} was "
    "expected",
}


def of_break(window: Window, series: Series, at: int, reading: Reading, verdict: Verdict) -> str:
    lasting = f" It has been off for {RUN} {series.layout.window}s." if verdict.is_step[at] else ""
    return _of_window(window, series, at, reading, verdict) + lasting


def _of_window(window: Window, series: Series, at: int, reading: Reading, verdict: Verdict) -> str:
    layout, statistic, feature = series.layout, series.statistic[at], series.feature[at]
    now, usual, segment = reading.value[at], verdict.expected[at], series.segment[at]
    if statistic in ("rows", "missing"):
        expected = number(max(np.exp(verdict.expected[ROWS]) - FEW_ROWS, 0) * window.progress, 2)
        rows = counted(int(window.rows[0]), "row") if window.rows[0] else "no rows"
        by_now = " by now" if window.progress < 1 else ""
        return f"The {layout.window} has {rows}, where about {expected} were expected{by_now}."
    if series.is_of_outcomes[at]:
        return _of_outcomes(series, at, now, usual)
    name, inputs = layout.features[feature], window.tallies.distributions[segment, layout.inputs]
    low, high = np.sinh(np.clip([inputs.low[feature], inputs.high[feature]], -70, 70))
    if statistic == "peak" and layout.labels[feature] is None and low == high:
        return f"{name} is {number(low)} in every row."
    if statistic == "relation":
        return f"{name} has lost its usual relation to the other features."
    if statistic in ("scale", "mean"):
        typical, expected = apart(*(np.exp if statistic == "scale" else np.sinh)([now, usual]))
        what = "size" if statistic == "scale" and low < 0 else "value"
        return (
            f"{name} has a typical {what} of {typical}, where {expected} was expected; it spans "
            f"{' to '.join(apart(low, high))}."
        )
    is_named = statistic in ("labels", "peak") and layout.labels[feature] is not None
    template = "labels" if is_named else statistic
    new = window.new_labels.of_feature(name, window.start)
    said = _OF_SHARES[template].format(
        such_as=f", such as {new[0][:_MOST_LETTERS]!r}," if new else "",
        name=name,
        segment=series.segments[segment],
        label=_label(window, series, at, verdict, new) if is_named else "",
        now=np.sin(now) ** 2,
        usual=np.sin(np.clip(usual, 0, np.pi / 2)) ** 2,
    )
    return f"{said}."


def _of_outcomes(series: Series, at: int, now: float, usual: float) -> str:
    layout, statistic, values = series.layout, series.statistic[at], np.array([now, usual])
    if series.is_share[at]:
        found, expected = (f"{share:.1%}" for share in np.sin(values.clip(0, np.pi / 2)) ** 2)
        whose = (
            f"is {layout.scored[series.bucket[at]]!r}"
            if layout.goal == "classes"
            else "is positive"
        )
        what = "is missing" if statistic == "unlabelled" else whose
        return f"The label {what} in {found} of rows, where {expected} was expected."
    loss = "RMSE" if layout.goal == "number" else layout.loss_name
    if statistic == "loss":
        values = np.exp(values / 2 if layout.goal == "number" else values)
    found, expected = apart(*(-values if statistic == "auc" else values))
    name = {"loss": loss, "auc": "AUC", "label_mean": "mean label"}[statistic]
    return f"The {name} is {found}, where {expected} was expected."


def _label(window: Window, series: Series, at: int, verdict: Verdict, new: list[str]) -> str:
    """The one label that accounts for a bucket, in this table and in the other."""
    feature, segment = series.feature[at], series.segment[at]
    labels = [*(series.layout.labels[feature] or []), *new]
    own = series["labels"] & (series.feature == feature) & (series.segment == segment)
    counts = window.tallies.profiles[segment, feature, profiles.TABLES]
    shares = np.maximum(counts / counts.sum() * 2, np.sin(verdict.expected[own]) ** 2)
    bucket = series.bucket[at] if series["labels"][at] else counts.argmax()
    buckets = profiles.buckets(label_keys(labels))
    fits = np.where((buckets == bucket).any(axis=0), np.nan_to_num(shares)[buckets].min(axis=0), 0)
    if not len(labels) or not fits.max() > shares[bucket] / 2:
        return "one category"
    return repr(labels[fits.argmax()][:_MOST_LETTERS])


def of_drift(comparison: Comparison, window: int, series: int, feature: int | None) -> str:
    """Of the feature's input; or, without one, of the attributions."""
    layout = comparison.layout
    place = series if feature is None else layout.inputs.start + feature
    now, past = (side.distributions[window % len(side.seen), place] for side in comparison.sides)
    if feature is None:
        sizes = " to ".join(apart(float(past.mean_abs), float(now.mean_abs)))
        means = " to ".join(apart(float(past.mean), float(now.mean)))
        return (
            f"The attributions of {layout.players[series % len(layout.players)]} have moved from "
            f"the reference's (mean {means}, importance {sizes})."
        )
    name, distance = layout.features[feature], comparison.input_distance[window, feature]
    if layout.labels[feature] is not None:
        return f"{name} has drifted: {distance:.0%} of the reference's rows have changed category."
    typical, before = apart(*np.sinh([now.mean, past.mean]))
    return f"{name} has drifted: its typical value is {typical}, against {before} in the reference."
