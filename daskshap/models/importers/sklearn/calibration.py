"""A fold of a calibrated classifier as a link, learnt by asking it.

What scikit-learn feeds a calibrator differs between its releases. So a stand-in takes the place of
the fold's estimator, and gives it scores of our choice.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin

from daskshap.arrays import Array
from daskshap.models.links import Link, same
from daskshap.models.model import Part

Curve = Callable[[Array], Array]

_SIZES = np.geomspace(1e-6, 1e6, 120)
_MARGINS = np.r_[-_SIZES, 0, _SIZES]
_CHANCES = np.r_[0, expit(np.linspace(-40, 40, 241)), 1]


class UnknownRule(Exception):
    """The fold follows no curve that we know."""


class Calibration:
    def __init__(self, fold: Any) -> None:
        self._stand_in = _StandIn(fold.estimator)
        self._fold = copy.copy(fold)
        self._fold.estimator = self._stand_in
        self._ask(np.array([0.25, 0.75]))
        self.method = self._stand_in.asked  # of the estimator, whose answers are the scores

    def link(self, part: Part) -> Link:
        of_chances = self.method == "predict_proba"
        kind = np.float32 if part.model.epsilon > 1e-9 else np.float64  # of the scores
        knots = getattr(self._fold.calibrators[0], "X_thresholds_", [])
        scores = np.r_[_CHANCES if of_chances else _MARGINS, knots].astype(kind)
        answers = self._ask(scores)
        for link in self._candidates(of_chances, kind, bool(part.links)):
            assert link.response is not None
            if np.allclose(link.response(scores.astype(float)), answers, 0, 2e-6):
                return link
        raise UnknownRule

    def _candidates(self, of_chances: bool, kind: Any, has_margin: bool) -> Iterator[Link]:
        link = partial(Link, "score", "probability")
        calibrator = self._fold.calibrators[0]
        if hasattr(calibrator, "X_thresholds_"):
            knots, levels = calibrator.X_thresholds_, calibrator.y_thresholds_
            yield link(lambda score: np.interp(score, knots, levels), smooth=False)
            return
        scores = np.linspace(0.01, 0.99, 99) if of_chances else _MARGINS
        answers = self._ask(scores)
        yield link(partial(_sigmoid, *_line(scores, answers), same))
        if of_chances:
            slope, shift = _line(logit(scores), answers)
            # The log-odds of 0 are infinite, so the library keeps away from it in one of two ways.
            [at_zero] = self._ask(np.zeros(1, kind))
            with np.errstate(all="ignore"):
                learnt = float(np.nan_to_num(expit((logit(at_zero) - shift) / slope)))
            for least in (float(np.finfo(kind).eps), learnt):
                for log_odds in (_clipped_log_odds, _padded_log_odds):
                    curve = partial(_sigmoid, slope, shift, partial(log_odds, least))
                    # A forest's probabilities reach 0 and 1, where the curve is infinitely steep.
                    yield link(curve, smooth=has_margin, steep=True)

    def _ask(self, scores: Array) -> Array:
        try:
            return np.asarray(self._fold.predict_proba(scores[:, None]), float)[:, 1]
        except Exception as error:
            raise UnknownRule from error


class _StandIn(ClassifierMixin, BaseEstimator):
    """It has the methods that the estimator has, and each answers with the rows' one column."""

    def __init__(self, estimator: Any) -> None:
        self.classes_ = np.asarray(estimator.classes_)
        self.asked = ""
        for method in ("predict_proba", "decision_function"):
            if hasattr(estimator, method):
                setattr(self, method, self._answering(method))

    def fit(self) -> None:
        """scikit-learn takes only what has this for an estimator."""

    def _answering(self, method: str) -> Callable[[Array], Array]:
        def answer(scores: Array) -> Array:
            self.asked = method
            return np.c_[1 - scores, scores] if method == "predict_proba" else scores[:, 0]

        answer.__name__ = method
        return answer


def _line(fed: Array, answers: Array) -> tuple[float, float]:
    """The slope and shift of the answers' log-odds, where rounding has not flattened them."""
    clear = (answers > 1e-200) & (answers < 0.999)
    if clear.sum() < 2:
        return 0.0, float(logit(answers.mean()))
    slope, shift = np.polyfit(fed[clear], logit(answers[clear]), 1)
    return float(slope), float(shift)


def _sigmoid(slope: float, shift: float, feed: Curve, score: Array) -> Array:
    return np.asarray(expit(slope * feed(score) + shift))


def _clipped_log_odds(least: float, chance: Array) -> Array:
    return np.asarray(logit(np.clip(chance, least, 1 - least)))


def _padded_log_odds(least: float, chance: Array) -> Array:
    chance = np.clip(chance, 0, 1)
    return np.asarray(np.log(chance + least) - np.log(1 - chance + least))
