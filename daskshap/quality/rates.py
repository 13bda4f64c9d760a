"""The rates that a fairness review asks for: selection at a threshold, and errors of both kinds."""

import numpy as np
import pandas as pd
from scipy.special import logit

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.reducers.columns import texts
from daskshap.reducers.errors import WEIGHT
from daskshap.reducers.scores import ALL, LABELLED, OUTCOME, Scores
from daskshap.reducers.summary import Summary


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
    selected = scores.shares_from(logit(threshold))
    every, labelled, ones = (scores.masses[:, at] for at in (ALL, LABELLED, OUTCOME))
    group, output = np.indices(scores.shifts.shape).reshape(2, -1)
    columns = {
        "segment": texts([name or None for name in groups], group),
        "output_name": texts(summary.layout.scored, output),
        "rows": errors.rows[group, 0],
        "labelled": errors.rows[group, 1],
    }

    def add(name: str, counted: Array, among: Array, rows_per_weight: Array) -> None:
        total = scores.totals(among)
        rate = scores.totals(counted * among) / total
        variance = rate * (1 - rate) / (rows_per_weight * total)
        columns[name] = rate.ravel()
        columns[f"{name}_stderr"] = np.sqrt(variance.clip(0)).ravel()

    with np.errstate(divide="ignore", invalid="ignore"):
        of_all = errors.effective_rows(WEIGHT) / scores.totals(every)
        of_labelled = errors.effective_rows() / scores.totals(labelled)
        add("selection_rate", selected, every, of_all)
        add("false_positive_rate", selected, labelled - ones, of_labelled)
        add("false_negative_rate", 1 - selected, ones, of_labelled)
    return pd.DataFrame(columns)
