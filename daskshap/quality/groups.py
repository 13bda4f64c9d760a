"""Set two periods or two groups side by side."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from daskshap import times
from daskshap.arrays import Array
from daskshap.config.sections import edges_of
from daskshap.errors import InputError, listing, suggestion
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.columns import series_keys, texts
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.errors import WEIGHT
from daskshap.reducers.scores import ALL, LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary

BASE = "(base value)"


def cells_in(summary: Summary, group: Any) -> Array:
    """Of a segment, or of a period as a pair or as `START..END`."""
    if not isinstance(group, str) or (".." in group and "=" not in group):
        cells = summary.segments[ALL_ROWS]
        return np.asarray(cells[np.isin(summary.windows[cells], windows_in(summary, group))])
    if group and group in summary.segments:
        return summary.segments[group]
    known = [name for name in summary.segments if name]
    advice = f" There are {listing(known)}." if known else " Segments come from `by`."
    raise InputError(
        f"{group!r} is no segment, and no period such as 2024-01-01..2024-02-01."
        f"{suggestion(group, known) or advice}"
    )


def windows_in(summary: Summary, period: Any) -> Array:
    """It must not cut a window, since summaries know rows only by those."""
    layout, starts = summary.layout, np.unique(summary.windows)
    if isinstance(period, tuple) and not any(period):
        return starts
    if layout.window is None:
        raise InputError("a period needs a time column. Set `time`.")
    edges = times.period_of(edges_of(period, "the period"), layout.timezone) or times.ALWAYS
    for edge in (each for each in edges if not times.is_open(each)):
        [start] = times.window_starts(np.array([edge]), layout.window, layout.timezone)
        if start != edge and start in starts:
            given, nearest = times.edges((edge, start), layout.timezone)
            raise InputError(
                f"the period has an end at {given}, within a {layout.window}. Move it to the start "
                f"of one, such as {nearest}."
            )
    if not (inside := times.within(starts, edges)).any():
        raise InputError(f"no row lies in the period {period!r}. Its end is excluded.")
    return np.asarray(starts[inside])


def contrast(summary: Summary, first: Array, second: Array) -> pd.DataFrame:
    """Of two lists of cells. Each output's changes add up to that of its mean."""
    layout, tallies = summary.layout, summary.tallies.pooled([first, second])
    found, rows = tallies.distributions, tallies.effective_rows[:, None]
    # In the rows of a model that lacks a feature, its attribution is 0.
    share = found.count[:, layout.attributions] / rows
    means = np.nan_to_num(found.mean[:, layout.attributions])
    variances = share * (
        np.nan_to_num(found.std[:, layout.attributions]) ** 2 + (1 - share) * means**2
    )
    means = share * means
    table = pd.DataFrame(series_keys(layout, np.zeros(1))).drop(columns="rows")
    table = table.assign(
        change=means[1] - means[0],
        stderr=np.sqrt((variances / rows).sum(axis=0)),
        mean_a=means[0],
        mean_b=means[1],
    )
    table = pd.concat([table, _bases(summary, found, means)], ignore_index=True)
    return table.sort_values("change", key=lambda x: -x.abs(), kind="stable", ignore_index=True)


def _bases(summary: Summary, found: Distributions, means: Array) -> pd.DataFrame:
    """Where they differ: with the labels on the loss scale, with offsets, or between models."""
    layout, outputs = summary.layout, found[:, summary.layout.predictions]
    bases = outputs.mean - means.reshape(2, len(layout.outputs), -1).sum(axis=-1)
    rounding = 1e-7 * (outputs.mean_abs + np.nan_to_num(outputs.std)).sum(axis=0)
    moved = np.flatnonzero(np.abs(bases[1] - bases[0]) > rounding)
    before, after = bases[:, moved]
    names = {"feature": texts([BASE], 0 * moved), "output_name": texts(layout.outputs, moved)}
    return pd.DataFrame(
        names | {"change": after - before, "stderr": np.nan, "mean_a": before, "mean_b": after}
    )


def has_rates(summary: Summary) -> bool:
    return summary.layout.goal in ("binary", "classes", "margin") and Scores in summary.states


def rates(summary: Summary, groups: dict[str, Array], threshold: float) -> pd.DataFrame:
    """Of the rows whose score is at least the threshold."""
    if not has_rates(summary):
        raise InputError("rates need a classifier, with labels or with two classes and `by`.")
    if not 0 < threshold < 1:
        raise InputError(f"the threshold is {threshold}. Give a probability between 0 and 1.")
    pooled = summary.pooled({(0, name): cells for name, cells in groups.items()})
    scores, errors = pooled[Scores], pooled.errors
    selected = ((scores.lows + scores.widths - logit(threshold)) / scores.widths).clip(0, 1)
    every, labelled, ones = (scores.masses[:, at] for at in (ALL, LABELLED, OUTCOME))
    zeros, some, all_rows = labelled - ones, errors.effective_rows(), errors.effective_rows(WEIGHT)
    group, output = np.indices(scores.shifts.shape).reshape(2, -1)
    columns = {
        "segment": texts([name or None for name in groups], group),
        "output_name": texts(summary.layout.scored, output),
        "rows": errors.rows[group, 0],
        "labelled": errors.rows[group, 1],
    }
    for name, (counted, among, rows, of_rows) in {
        "selection_rate": (selected, every, all_rows, every),
        "false_positive_rate": (selected, zeros, some, labelled),
        "false_negative_rate": (1 - selected, ones, some, labelled),
    }.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = scores.totals(counted * among) / scores.totals(among)
            variance = rate * (1 - rate) / (rows * scores.totals(among) / scores.totals(of_rows))
        columns |= {name: rate.ravel(), f"{name}_stderr": np.sqrt(variance.clip(0)).ravel()}
    return pd.DataFrame(columns)
