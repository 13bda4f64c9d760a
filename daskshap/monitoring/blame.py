"""Say why the model got worse: a feature, a new model, the mix of rows, or the labels."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.monitoring.forecast import RUN
from daskshap.quality.estimates import expectations
from daskshap.quality.metrics import metrics_of
from daskshap.reducers import errors as terms
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions

_BEFORE = 14  # windows, with which an incident's first is compared
_FORESEEN = 0.6  # of a change: if the scores foretold as much, the model is as good as it was
_SURE = 4  # standard errors
_FAULTS = ("nulls", "infinite", "unseen", "peak", "stale", "relation")  # which no mix of rows makes
_OF_LABELS = ("label_rate", "label_mean")

MIX = "The mix of rows is to blame: the model's own scores foretold this."
LABELS = "The labels are to blame: neither the mix of rows nor any one feature accounts for this."


class Blame:
    """`fair` are the windows that have their labels, and `breaks` the alerts of features."""

    def __init__(self, versions: Versions, fair: Array, breaks: pd.DataFrame) -> None:
        self._versions, self._summary, self._fair, self._breaks = (
            versions,
            versions.whole,
            fair,
            breaks,
        )

    def of(self, alert: Any) -> tuple[str | None, str]:
        """For the first alert of an incident: the feature to blame, if one is, and a sentence."""
        summary, cells = self._summary, self._summary.windowed(alert.segment)
        cells = cells[np.isin(summary.windows[cells], self._fair)]
        at = int(summary.windows[cells].searchsorted(alert.start))
        now, before = cells[at : at + 1], cells[: max(at - RUN + 1, 1)][-_BEFORE:]
        if alert.signal == "unlabelled" or not (at and len(now)):
            return None, ""
        sides = summary.pooled({(0, "before"): before, (1, "now"): now})
        is_foreseen = self._foreseen(alert.signal, sides, before, now) >= _FORESEEN
        if alert.signal in _OF_LABELS:
            return None, MIX if is_foreseen else LABELS
        broken = self._breaks[
            (self._breaks["start"] == alert.start)
            & (self._breaks["cause"] > summary.windows[before[-1]])
        ]
        suspects = broken[broken["signal"].isin(_FAULTS)] if is_foreseen else broken
        if len(suspects := suspects.sort_values("effect", na_position="first")):
            feature = suspects["feature"].iloc[-1]
            return feature, f"{feature} is to blame, which broke at the same time."
        old, new = self._versions.owners[summary.windows[[before[-1], now[0]]]]
        if old != new:
            return None, f"The model is to blame: version {new} took over at this time."
        if is_foreseen:
            return None, MIX
        if feature := self._misleading(sides):
            return feature, f"{feature} is to blame: it no longer bears on the labels as it did."
        return None, LABELS

    @cached_property
    def _expected(self) -> dict[str, list[Array]]:
        return expectations(self._summary, self._fair)

    def _foreseen(self, signal: str, sides: Summary, before: Array, now: Array) -> float:
        """The share of the change that the scores foretold."""
        if signal in _OF_LABELS:
            said, true = (
                np.diff(sides.errors.of_outputs(x).mean, axis=0) for x in (terms.SCORE, terms.TRUTH)
            )
            return float((said * true).sum() / max((true**2).sum(), 1e-300))
        name = (
            "auc"
            if signal == "auc"
            else {"number": "rmse", "margin": "accuracy"}.get(sides.layout.goal or "", "log_loss")
        )
        if name not in self._expected:
            return 0
        expected, actual = (
            pd.Series(self._expected[name][-1][:, 0]),
            metrics_of(sides)[name][-1].value[:, 0],
        )
        return float(
            np.nan_to_num(
                (expected[now].mean() - expected[before].mean()) / (actual[1] - actual[0] or np.nan)
            )
        )

    def _misleading(self, sides: Summary) -> str | None:
        """One whose attributions have lost far more of their worth than the others' have."""
        layout, errors, found = sides.layout, sides.errors, sides.tallies.distributions
        shape = 2, len(layout.outputs), -1
        means, spreads = (
            np.nan_to_num(x[:, layout.attributions]).reshape(shape) for x in (found.mean, found.std)
        )
        if layout.is_of_loss:  # which each feature lowers by its worth
            harm, worth, noise = means[1, 0] - means[0, 0], np.abs(means[0, 0]), spreads[1, 0]
            if np.diff(found.mean[:, layout.predictions.start])[0] > 2 * harm.sum():
                return None  # the base value's part leads
        else:
            misses = errors.of_outputs(terms.ERROR)
            # Less what a mere shift of the labels would give.
            shifts = (
                misses.mean if misses.mean.shape[1] == means.shape[1] else np.zeros(means.shape[:2])
            )
            leanings = errors.leanings / errors.of_rows(terms.LOSS).count + (
                shifts[..., None] * means
            ).sum(axis=1)
            harm, worth = leanings[0] - leanings[1], (spreads[0] ** 2).sum(axis=0)
            noise = np.sqrt(
                (spreads[1] ** 2).sum(axis=0)
                * errors.of_outputs(terms.SQUARED_ERROR).mean[1].mean()
            )
        # For a shuffled feature this is highest, even if others that go with it are harmed too.
        sureness = harm * np.sqrt(errors.effective_rows()[1, 0]) / (noise + 1e-300)
        at = int(np.nan_to_num(sureness).argmax())
        others = (harm.sum() - harm[at]) / (worth.sum() - worth[at] + 1e-300)
        is_alone = harm[at] > 2.5 * others * worth[at] and len(worth) > 1
        return layout.players[at] if sureness[at] > _SURE and is_alone else None


def with_blame(alerts: pd.DataFrame, blame: Blame) -> pd.DataFrame:
    """Those of performance get their incident's `blamed` feature, and say why."""
    alerts = alerts.assign(blamed=None)
    for _, own in alerts[(alerts["kind"] == "performance") & alerts["is_placed"]].groupby("cause"):
        feature, sentence = blame.of(next(own.sort_values(["start", "segment"]).itertuples()))
        alerts.loc[own.index, "blamed"] = feature
        alerts.loc[own.index, "reason"] = (own["reason"] + " " + sentence).str.strip()
    return alerts
