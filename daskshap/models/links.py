"""From a model's raw output to its response and its loss."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from daskshap.arrays import Array


@dataclass(frozen=True)
class Link:
    raw_unit: str
    response_unit: str = ""
    response: Callable[[Array], Array] | None = None  # outputs on the first axis
    elementwise: bool = True
    logit: float = 0.0  # k, where the response is sigmoid(k × raw)
    smooth: bool = True  # else it may have corners
    steep: bool = False  # whether it magnifies the rounding of its input, smooth as it may be

    @property
    def classifies(self) -> bool:
        return self.response_unit == "probability"

    def loss(self, raw: Array, target: Array) -> Array:
        """Log loss of a probability, else squared error. Several outputs are classes."""
        assert self.response is not None
        if not self.classifies:
            return np.asarray((self.response(raw) - target) ** 2)
        if len(raw) > 1:
            chosen = np.broadcast_to(target, raw.shape[1:]).astype(np.intp)[None]
            return -_log(np.take_along_axis(self.response(raw), chosen, axis=0))
        if self.logit:
            return np.asarray(np.logaddexp(0, self.logit * raw) - target * self.logit * raw)
        chance = self.response(raw)
        return np.asarray(-target * _log(chance) - (1 - target) * _log(1 - chance))


def through(chain: Iterable[Link], raw: Array) -> Array:
    """Each link's response in turn."""
    for link in chain:
        assert link.response is not None
        raw = link.response(raw)
    return raw


def _log(probability: Array) -> Array:
    return np.asarray(np.log(np.maximum(probability, 1e-15)))


def same(raw: Array) -> Array:
    return raw


def softplus(raw: Array) -> Array:
    return np.asarray(np.logaddexp(0, raw))


def sigmoid(scale: float = 1.0) -> Link:
    unit = "log-odds" if scale == 1 else f"log-odds / {scale:g}"
    return Link(unit, "probability", lambda raw: np.exp(-softplus(-scale * raw)), logit=scale)


def _softmax(raw: Array) -> Array:
    powers = np.exp(raw - raw.max(axis=0))
    return np.asarray(powers / powers.sum(axis=0))


IDENTITY = Link("prediction", "prediction", same)
PROBABILITY = Link("probability", "probability", same)
LOG = Link("log of prediction", "prediction", np.exp)
SOFTMAX = Link("class margin", "probability", _softmax, elementwise=False)
MARGIN = Link("margin")  # with no response that is a function of it
