"""The inverse of a target's transform, as a line or as a link."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn import preprocessing

from daskshap.arrays import Array
from daskshap.models.links import Link

_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_SMOOTH = (np.exp, np.exp2, np.expm1, np.sinh, np.square, expit)


class Line(NamedTuple):
    slopes: Array
    intercepts: Array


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
