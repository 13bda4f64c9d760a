"""Which distances from the reference are drift: those that last, and that no break explains."""

import numpy as np
import pandas as pd

from daskshap.arrays import Array

# The windows that show a change to be no passing one. Drift ends after one more than that.
_LASTING = {"hour": 24, "day": 5, "week": 2, "month": 2, None: 1}
_LEAST_ROWS = 30


def can_drift(judged: Array, window: str | None) -> bool:
    """Whether so many windows could show a change that lasts."""
    return len(judged) >= _LASTING[window]


def drift_alerts(
    measures: pd.DataFrame,
    broken: pd.DataFrame,
    judged: Array,
    accepted: pd.Series,
    window: str | None,
) -> pd.DataFrame:
    """Lines of `measures`, with the columns of an alert.

    `judged` are the windows that may alert, and `accepted` marks the lines that may not.
    """
    is_far = (measures["value"] >= measures["threshold"]) & (measures["rows"] >= _LEAST_ROWS)
    far = measures[is_far & measures["start"].isin(judged)]
    far = far.assign(score=far["value"] / far["threshold"], step=judged.searchsorted(far["start"]))
    far = far[~_among(far, broken, ["start", "feature"])]

    # Attributions that move alone are an echo of any input that moves, or else of each other.
    is_echo = far["signal"] == "attribution"
    has_cause = far["start"].isin([*broken["start"].unique(), *far.loc[~is_echo, "start"].unique()])
    loudest = far.sort_values("effect").groupby("start")["feature"].transform("last")
    far = far[~is_echo | (~has_cause & (far["feature"] == loudest.reindex(far.index)))]
    far = far[~accepted[far.index]]

    lasting, keys = _LASTING[window], ["output_name", "segment", "feature"]
    far = far.sort_values("step", kind="stable")
    far = far[far["step"] - far.groupby(keys)["step"].shift(lasting - 1) < 1.5 * lasting]
    begins = ~(far.groupby("feature")["step"].diff() <= lasting + 1)
    run = begins.groupby(far["feature"]).cumsum()
    runs = far.groupby(["feature", run])
    in_all_rows = _among(far, far[far["segment"] == ""], ["start", "feature"])
    return far.assign(
        kind="drift",
        cause=runs["start"].transform("min"),
        is_open=runs["step"].transform("max") >= len(judged) - 1 - lasting,
        is_placed=(far["segment"] == "") | ~in_all_rows,
        shifts=_shifts(far, measures),
    )


def _shifts(lines: pd.DataFrame, measures: pd.DataFrame) -> pd.Series:
    """For each line, its feature's shift in every output, whether that alerts or not."""
    keys = ["start", "segment", "feature"]
    own = measures[_among(measures, lines, keys)]
    shifts = own.groupby(keys, as_index=False)["mean_shift"].agg(list)
    return lines[keys].merge(shifts, "left", keys)["mean_shift"].set_axis(lines.index)


def _among(lines: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> Array:
    ours, theirs = (pd.MultiIndex.from_frame(each[keys]) for each in (lines, others))
    return np.asarray(ours.isin(theirs))
