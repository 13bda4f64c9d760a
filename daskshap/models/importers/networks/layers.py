"""Layers that both libraries have as one operation, taken apart into the three kinds of node."""

from functools import partial

import numpy as np

from daskshap.models.importers.networks.tracing import NoRule, Traced, Tracer, Value


def quotient(tracer: Tracer, a: Value, b: Value) -> Value:
    return tracer.product(a, tracer.curve("reciprocal", b) if isinstance(b, Traced) else 1 / b)


def power(tracer: Tracer, x: Value, exponent: Value) -> Value:
    if not isinstance(x, Traced):
        raise NoRule("with an exponent that depends on the row")
    return tracer.curve("pow", x, exponent)


def mean(tracer: Tracer, x: Traced, axes: tuple[int, ...]) -> Value:
    return tracer.linear(partial(np.mean, axis=axes, keepdims=True), x)


def centred(tracer: Tracer, x: Traced, axes: tuple[int, ...]) -> Value:
    return tracer.linear(np.subtract, x, mean(tracer, x, axes))


def normalised(
    tracer: Tracer, x: Traced, axes: tuple[int, ...], epsilon: float, weight: Value, bias: Value
) -> Value:
    """By its root mean square. A layer norm is this of the `centred` tensor."""
    squares = mean(tracer, tracer.curve("square", x), axes)
    padded = tracer.linear(lambda squares: squares + epsilon, squares)
    scaled = tracer.product(x, tracer.curve("rsqrt", padded))
    scaled = scaled if weight is None else tracer.product(scaled, weight)
    return scaled if bias is None else tracer.linear(np.add, scaled, bias)


def log_softmax(tracer: Tracer, x: Traced, axis: int) -> Value:
    return tracer.linear(np.negative, tracer.curve("log", _inverse_softmax(tracer, x, axis)))


def softmax(tracer: Tracer, x: Traced, axis: int) -> Value:
    return tracer.curve("reciprocal", _inverse_softmax(tracer, x, axis))


def _inverse_softmax(tracer: Tracer, x: Traced, axis: int) -> Value:
    """From the leads of all pairs, so that a common shift counts for nothing, as it should."""
    axis %= len(x.shape)
    leads = tracer.linear(lambda x: np.expand_dims(x, axis + 1) - np.expand_dims(x, axis), x)
    return tracer.linear(partial(np.sum, axis=axis), tracer.curve("exp", leads))


def bounded(tracer: Tracer, x: Value, low: Value, high: Value) -> Value:
    limits = (-np.inf if low is None else low, np.inf if high is None else high)
    return tracer.curve("clip", x, *limits)


def larger(tracer: Tracer, a: Value, b: Value) -> Value:
    return tracer.linear(np.add, b, tracer.curve("relu", tracer.linear(np.subtract, a, b)))


def smaller(tracer: Tracer, a: Value, b: Value) -> Value:
    return tracer.linear(np.subtract, a, tracer.curve("relu", tracer.linear(np.subtract, a, b)))
