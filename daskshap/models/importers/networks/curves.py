"""Activations and other functions of one cell, in float64. Their parameters follow the input."""

from collections.abc import Callable

import numpy as np
from scipy import special

from daskshap.arrays import Array

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _elu(x: Array, alpha: Array, scale: Array, input_scale: Array) -> Array:
    return np.asarray(scale * np.where(x > 0, x, alpha * np.expm1(input_scale * np.minimum(x, 0))))


def _softplus(x: Array, beta: Array, threshold: Array) -> Array:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def _gelu_by_tanh(x: Array) -> Array:
    return np.asarray(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))))


def looked_up(table: Array, code: Array, column: Array) -> Array:
    """An embedding is a curve too: each of its cells is a function of the code."""
    code = np.rint(code)
    known = (code >= 0) & (code < len(table))
    return np.where(known, table[np.where(known, code, 0).astype(np.intp), column], np.nan)


CURVES: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "clip": np.clip,
    "cos": np.cos,
    "elu": _elu,
    "erf": special.erf,
    "exp": np.exp,
    "expm1": np.expm1,
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_by_tanh": _gelu_by_tanh,
    "hardsigmoid": lambda x, slope=1 / 6, middle=0.5: np.clip(slope * x + middle, 0, 1),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "log": np.log,
    "log1p": np.log1p,
    "log_sigmoid": special.log_expit,
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "pow": np.power,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "selu": lambda x, alpha=_SELU_ALPHA, scale=_SELU_SCALE: _elu(x, alpha, scale, np.ones(1)),
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
    "sin": np.sin,
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + np.abs(x)),
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": np.tanh,
    "trunc": np.trunc,
}
