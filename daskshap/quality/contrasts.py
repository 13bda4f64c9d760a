"""Split the gap between two groups' mean outputs among the features."""

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.reducers.columns import series_keys, texts
from daskshap.reducers.distributions import Distributions
from daskshap.reducers.summary import Summary

BASE = "(base value)"


def contrast(summary: Summary, first: Array, second: Array) -> pd.DataFrame:
    """Of two lists of cells. Each output's changes add up to that of its mean."""
    layout = summary.layout
    tallies = summary.tallies.pooled([first, second])
    rows = tallies.effective_rows[:, None]
    attributions = tallies.distributions[:, layout.attributions]
    own_means = np.nan_to_num(attributions.mean)
    own_variances = np.nan_to_num(attributions.std) ** 2
    # In the rows of a model that lacks a feature, its attribution is 0.
    share = attributions.count / rows
    means = share * own_means
    variances = share * (own_variances + (1 - share) * own_means**2)
    table = pd.DataFrame(series_keys(layout, np.zeros(1))).drop(columns="rows")
    table = table.assign(
        change=means[1] - means[0],
        stderr=np.sqrt((variances / rows).sum(axis=0)),
        mean_a=means[0],
        mean_b=means[1],
    )
    bases = _bases(layout.outputs, tallies.distributions[:, layout.predictions], means)
    table = pd.concat([table, bases], ignore_index=True)
    return table.sort_values("change", key=lambda x: -x.abs(), kind="stable", ignore_index=True)


def _bases(names: list[str], outputs: Distributions, means: Array) -> pd.DataFrame:
    """Where they differ: with the labels on the loss scale, with offsets, or between models."""
    bases = outputs.mean - means.reshape(2, len(names), -1).sum(axis=-1)
    rounding = 1e-7 * (outputs.mean_abs + np.nan_to_num(outputs.std)).sum(axis=0)
    moved = np.flatnonzero(np.abs(bases[1] - bases[0]) > rounding)
    before, after = bases[:, moved]
    columns = {
        "feature": texts([BASE], np.zeros_like(moved)),
        "output_name": texts(names, moved),
        "change": after - before,
        "stderr": np.nan,
        "mean_a": before,
        "mean_b": after,
    }
    return pd.DataFrame(columns)
