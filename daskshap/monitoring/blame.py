"""Say why the model got worse: a feature, a new model, the mix of rows, or the labels."""

from functools import cached_property
from typing import Any, NamedTuple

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
_ALONE = 2.5  # times the share of their worth that the other features have lost
_LOSSES: dict[str | None, str] = {"number": "rmse", "margin": "accuracy"}
_OF_LABELS = ("label_rate", "label_mean")

MIX = "The mix of rows is to blame: the model's own scores foretold this."
LABELS = "The labels are to blame: neither the mix of rows nor any one feature accounts for this."


class Blame:
    """`fair` are the windows that have their labels, and `breaks` the alerts of features."""

    def __init__(self, versions: Versions, fair: Array, breaks: pd.DataFrame) -> None:
        self._versions = versions
        self._summary = versions.whole
        self._fair = fair
        self._breaks = breaks

    def of(self, alert: Any) -> tuple[str | None, str]:
        """For the first alert of an incident: the feature to blame, if one is, and a sentence."""
        windows, cells = self._summary.windows, self._summary.windowed(alert.segment)
        cells = cells[np.isin(windows[cells], self._fair)]
        at = int(windows[cells].searchsorted(alert.start))
        if alert.signal == "unlabelled" or at in (0, len(cells)):
            return None, ""
        now = cells[at : at + 1]
        before = cells[: max(at - RUN + 1, 1)][-_BEFORE:]  # a small step pages only once it lasts
        sides = self._summary.pooled({(0, "before"): before, (1, "now"): now})
        if alert.signal in _OF_LABELS:
            return None, MIX if _foreseen_rate(sides) >= _FORESEEN else LABELS
        is_foreseen = self._foreseen(alert.signal, sides, before, now) >= _FORESEEN
        if feature := self._broken(alert.start, windows[before[-1]], is_foreseen):
            return feature, f"{feature} is to blame, which broke at the same time."
        old, new = self._versions.owners[windows[[before[-1], now[0]]]]
        if old != new:
            return None, f"The model is to blame: version {new} took over at this time."
        if is_foreseen:
            return None, MIX
        if feature := _misleading(sides):
            return feature, f"{feature} is to blame: it no longer bears on the labels as it did."
        return None, LABELS

    @cached_property
    def _expected(self) -> dict[str, list[Array]]:
        return expectations(self._summary, self._fair)

    def _foreseen(self, signal: str, sides: Summary, before: Array, now: Array) -> float:
        """The share of the change that the scores foretold."""
        name = "auc" if signal == "auc" else _LOSSES.get(sides.layout.goal, "log_loss")
        if name not in self._expected:
            return 0
        expected = pd.Series(self._expected[name][-1][:, 0])
        foretold = expected[now].mean() - expected[before].mean()
        then, since = metrics_of(sides)[name][-1].value[:, 0]
        return float(np.nan_to_num(foretold / (since - then or np.nan)))

    def _broken(self, window: int, last_sound: int, is_foreseen: bool) -> str | None:
        """Of the features that have broken since, the one that moves the output most."""
        breaks = self._breaks
        suspects = breaks[(breaks["start"] == window) & (breaks["cause"] > last_sound)]
        if is_foreseen:
            suspects = suspects[suspects["signal"].isin(_FAULTS)]
        features = suspects.sort_values("effect", na_position="first")["feature"]
        return features.iloc[-1] if len(features) else None


def _foreseen_rate(sides: Summary) -> float:
    """The share of the change in the mean label that the mean score has too."""
    said = np.diff(sides.errors.of_outputs(terms.SCORE).mean, axis=0)
    true = np.diff(sides.errors.of_outputs(terms.TRUTH).mean, axis=0)
    return float((said * true).sum() / max((true**2).sum(), 1e-300))


class _Harm(NamedTuple):
    """Of each feature."""

    lost: Array  # of its worth
    worth: Array  # before
    noise: Array  # the standard deviation of one row's part in what is lost


def _misleading(sides: Summary) -> str | None:
    """A feature whose attributions have lost far more of their worth than the others' have."""
    layout = sides.layout
    attributions = sides.tallies.distributions[:, layout.attributions]
    shape = (2, len(layout.outputs), len(layout.players))
    means = np.nan_to_num(attributions.mean).reshape(shape)
    spreads = np.nan_to_num(attributions.std).reshape(shape)
    harm_of = _harm_to_loss if layout.is_of_loss else _harm_to_output
    if len(layout.players) == 1 or (harm := harm_of(sides, means, spreads)) is None:
        return None
    lost, worth, noise = harm
    # For a shuffled feature this is highest, even if others that go with it are harmed too.
    sureness = lost * np.sqrt(sides.errors.effective_rows()[1, 0]) / (noise + 1e-300)
    at = int(np.nan_to_num(sureness).argmax())
    others_share = (lost.sum() - lost[at]) / (worth.sum() - worth[at] + 1e-300)
    is_alone = lost[at] > _ALONE * others_share * worth[at]
    return layout.players[at] if sureness[at] > _SURE and is_alone else None


def _harm_to_loss(sides: Summary, means: Array, spreads: Array) -> _Harm | None:
    """Each feature lowers the loss by its worth. None if the base value's part leads."""
    lost = means[1, 0] - means[0, 0]
    before, now = sides.tallies.distributions.mean[:, sides.layout.predictions.start]
    return None if now - before > 2 * lost.sum() else _Harm(lost, abs(means[0, 0]), spreads[1, 0])


def _harm_to_output(sides: Summary, means: Array, spreads: Array) -> _Harm:
    errors = sides.errors
    leanings = errors.leanings / errors.of_rows(terms.LOSS).count
    biases = errors.of_outputs(terms.ERROR).mean
    if biases.shape == means.shape[:2]:  # take out what a mere shift of the labels would give
        leanings += (biases[..., None] * means).sum(axis=1)
    variances = (spreads**2).sum(axis=1)
    squared_error = errors.of_outputs(terms.SQUARED_ERROR).mean[1].mean()
    return _Harm(leanings[0] - leanings[1], variances[0], np.sqrt(variances[1] * squared_error))


def with_blame(alerts: pd.DataFrame, blame: Blame) -> pd.DataFrame:
    """Those of performance get their incident's `blamed` feature, and say why."""
    alerts = alerts.assign(blamed=None)
    for _, own in alerts[(alerts["kind"] == "performance") & alerts["is_placed"]].groupby("cause"):
        feature, sentence = blame.of(next(own.sort_values(["start", "segment"]).itertuples()))
        alerts.loc[own.index, "blamed"] = feature
        alerts.loc[own.index, "reason"] = (own["reason"] + " " + sentence).str.strip()
    return alerts
