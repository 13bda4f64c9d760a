"""Calibrators and transforms of targets, as links."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn import preprocessing
from sklearn.isotonic import IsotonicRegression

from daskshap.arrays import Array
from daskshap.models.links import Link

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_SMOOTH = (np.exp, np.exp2, np.expm1, np.sinh, np.square, expit)
_LEAST_CHANCE = 1e-12  # that temperature scaling adds before it takes a logarithm


class Line(NamedTuple):
    slopes: Array
    intercepts: Array


def calibration(calibrator: Any, of_chances: bool, before: tuple[Link, ...]) -> Link:
    link = partial(Link, "score", "probability")
    if isinstance(calibrator, IsotonicRegression):
        knots, levels = calibrator.X_thresholds_, calibrator.y_thresholds_
        return link(lambda score: np.interp(score, knots, levels), smooth=False)
    if hasattr(calibrator, "a_"):
        slope, shift = float(calibrator.a_), float(calibrator.b_)
        return link(lambda score: expit(-(slope * score + shift)))
    sharpness = float(calibrator.beta_)
    if not of_chances:
        return link(lambda margin: expit(2 * sharpness * margin))
    # A forest's probabilities reach 0 and 1, where the curve is infinitely steep.
    return link(lambda chance: expit(sharpness * _log_odds(chance)), smooth=bool(before))


def _log_odds(chance: Array) -> Array:
    chance = np.clip(chance, 0, 1)
    return np.asarray(np.log(chance + _LEAST_CHANCE) - np.log(1 - chance + _LEAST_CHANCE))


def straight_inverse(transformer: Any, targets: int) -> Line | None:
    plain = isinstance(transformer, preprocessing.FunctionTransformer)
    if not (isinstance(transformer, _SCALERS) or (plain and transformer.inverse_func is None)):
        return None
    at_zero, at_one = np.asarray(transformer.inverse_transform(np.outer([0, 1], np.ones(targets))))
    return Line(at_one - at_zero, at_zero)


def inverse(transformer: Any, targets: int) -> Link | None:
    """None if it may treat several targets differently."""
    function = getattr(transformer, "inverse_func", None)
    if isinstance(function, np.ufunc):
        return Link("transformed target", "prediction", function, smooth=function in _SMOOTH)
    if targets > 1:
        return None

    def restored(raw: Array) -> Array:
        return np.reshape(transformer.inverse_transform(np.reshape(raw, (-1, 1))), np.shape(raw))

    return Link("transformed target", "prediction", restored, smooth=False)
