"""Trace an exported program, with a rule for each of its operations."""

import copy
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from daskshap.models.importers.networks import layers
from daskshap.models.importers.networks.feeds import Input
from daskshap.models.importers.networks.tracing import NoRule, Traced, Tracer, Value, refusal
from daskshap.models.importers.torch.runners import numpy_type
from daskshap.models.networks import Network

# The `_like` and `new_` ones take only a shape from their operand.
_LINEAR = """
    _native_batch_norm_legit_no_training _unsafe_view adaptive_avg_pool1d adaptive_avg_pool2d add
    addmm alias alpha_dropout avg_pool1d avg_pool2d batch_norm bmm cat chunk clone concat
    constant_pad_nd contiguous conv1d conv2d convolution copy cumsum detach dropout einsum
    empty_like expand expand_as feature_dropout flatten flip full_like gather hstack index
    index_put index_select linear masked_fill matmul mean mm movedim mv narrow neg new_full
    new_ones new_zeros ones_like pad permute repeat repeat_interleave reshape roll rsub select
    select_scatter slice slice_scatter split split_with_sizes squeeze stack sub sum t tensor_split
    transpose tril triu unbind unflatten unsqueeze view view_as where zeros_like
"""
_CURVES = """
    abs cos erf exp expm1 hardsigmoid hardswish log log1p log_sigmoid mish reciprocal relu rsqrt
    selu sigmoid silu sin sqrt square tanh
"""


def network_of(program: Any, inputs: Sequence[Input], batch: int) -> Network:
    program = copy.copy(program)
    program.example_inputs = None  # guards that are made from views of a tensor fail
    with warnings.catch_warnings(action="ignore"):  # no decompositions but of writes in place
        module = program.run_decompositions({}).module(check_guards=False)
    tracer = Tracer()
    with torch.no_grad():
        run = _Interpreter(module, tracer).run
        outputs = run(*tracer.inputs(inputs, batch), enable_io_processing=False)
    return tracer.network(_pytree.tree_leaves(_for_numpy(outputs)), batch, slice(None))


class _Interpreter(torch.fx.Interpreter):
    def __init__(self, module: Any, tracer: Tracer) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._tracer = tracer

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(target, "_opname", target.__name__)
        operands = _pytree.tree_leaves((args, kwargs))
        if name.startswith(("_assert", "sym_constrain")):
            return None
        if name == "getitem" or not any(isinstance(each, Traced) for each in operands):
            return super().call_function(target, args, kwargs)
        try:
            return _for_torch(self._traced(name, target, args, kwargs))
        except (NoRule, IndexError, RuntimeError) as error:
            raise refusal(name, error if isinstance(error, NoRule) else None) from None

    def _traced(self, name: str, target: Any, args: Any, kwargs: Any) -> Any:
        if name in _LINEAR.split():
            return _linear(self._tracer, target, args, kwargs)
        if name in _CURVES.split():
            return self._tracer.curve(name, args[0])
        if name not in _RULES:
            raise NoRule
        return _RULES[name](self._tracer, *_for_numpy(list(args)), **_for_numpy(dict(kwargs)))


def _linear(tracer: Tracer, target: Any, args: Any, kwargs: Any) -> Any:
    leaves, structure = _pytree.tree_flatten((list(args), dict(kwargs)))
    places = [at for at, each in enumerate(leaves) if isinstance(each, Traced)]
    traced = [leaves[at] for at in places]

    def run(*tensors: np.ndarray) -> Any:
        for at, tensor in zip(places, tensors, strict=True):
            leaves[at] = torch.from_numpy(tensor)
        given, named = _pytree.tree_unflatten(leaves, structure)
        return target(*given, **named)

    def piece(number: int, *tensors: np.ndarray) -> np.ndarray:
        return np.asarray(run(*tensors)[number].numpy())

    result = run(*(each.rest for each in traced))
    if torch.is_tensor(result):
        return tracer.linear(lambda *tensors: run(*tensors).numpy(), *traced)
    return [tracer.linear(partial(piece, number), *traced) for number in range(len(result))]


def _for_numpy(values: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, lambda each: each.detach().numpy(), values)


def _for_torch(values: Any) -> Any:
    return _pytree.tree_map_only(np.ndarray, torch.from_numpy, values)


def _last_axes(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


def _layer_norm(
    tracer: Tracer,
    x: Traced,
    shape: Sequence[int],
    weight: Value = None,
    bias: Value = None,
    eps: float = 1e-5,
    cudnn_enable: bool = False,
) -> Value:
    axes = _last_axes(shape)
    return layers.normalised(tracer, layers.centred(tracer, x, axes), axes, eps, weight, bias)


def _rms_norm(
    tracer: Tracer, x: Traced, shape: Sequence[int], weight: Value = None, eps: float | None = None
) -> Value:
    eps = float(np.finfo(x.rest.dtype).eps) if eps is None else eps
    return layers.normalised(tracer, x, _last_axes(shape), eps, weight, None)


def _variance(
    tracer: Tracer, x: Traced, dim: Any, unbiased: bool = True, keepdim: bool = False, **given: Any
) -> Value:
    axes, correction = tuple(dim), given.get("correction", unbiased)
    count = np.prod([x.shape[axis] for axis in axes]).item()
    squares = tracer.curve("square", layers.centred(tracer, x, axes))
    return tracer.linear(lambda y: y.sum(axes, keepdims=keepdim) / (count - correction), squares)


def _glu(tracer: Tracer, x: Traced, dim: int = -1) -> Value:
    values, gates = (tracer.linear(lambda y, at=at: np.split(y, 2, dim)[at], x) for at in (0, 1))
    return tracer.product(values, tracer.curve("sigmoid", gates))


def _prelu(tracer: Tracer, x: Traced, slopes: Value) -> Value:
    return tracer.curve("leaky_relu", x, slopes.reshape(-1, *[1] * (len(x.shape) - 2)))


def _div(tracer: Tracer, a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode:
        raise NoRule("with rounding")
    return layers.quotient(tracer, a, b)


def _cast(tracer: Tracer, x: Traced, *given: Any, dtype: Any = None, **_: Any) -> Value:
    dtype = next((each for each in (dtype, *given) if isinstance(each, torch.dtype)), None)
    return x if dtype is None else tracer.cast(x, numpy_type(dtype))


def _gelu(tracer: Tracer, x: Traced, approximate: str = "none") -> Value:
    return tracer.curve("gelu_by_tanh" if approximate == "tanh" else "gelu", x)


# Each takes the tracer, and then its operation's arguments under PyTorch's names.
_RULES: dict[str, Callable[..., Value]] = {
    "_log_softmax": lambda t, x, dim, _: layers.log_softmax(t, x, dim),
    "_softmax": lambda t, x, dim, _: layers.softmax(t, x, dim),
    "_to_copy": _cast,
    "celu": lambda t, x, alpha=1: t.curve("elu", x, alpha, 1, 1 / alpha),
    "clamp": lambda t, x, min=None, max=None: layers.bounded(t, x, min, max),
    "clamp_max": lambda t, x, max: layers.bounded(t, x, None, max),
    "clamp_min": lambda t, x, min: layers.bounded(t, x, min, None),
    "clip": lambda t, x, min=None, max=None: layers.bounded(t, x, min, max),
    "div": _div,
    "elu": lambda t, x, alpha=1, scale=1, input_scale=1: t.curve(
        "elu", x, alpha, scale, input_scale
    ),
    "embedding": lambda t, table, codes, *_: t.embedding(table, codes),
    "gelu": _gelu,
    "glu": _glu,
    "hardtanh": lambda t, x, min_val=-1, max_val=1: layers.bounded(t, x, min_val, max_val),
    "layer_norm": _layer_norm,
    "leaky_relu": lambda t, x, negative_slope=0.01: t.curve("leaky_relu", x, negative_slope),
    "log_softmax": lambda t, x, dim, dtype=None: layers.log_softmax(t, x, dim),
    "maximum": layers.larger,
    "minimum": layers.smaller,
    "mul": Tracer.product,
    "native_layer_norm": lambda *given: [_layer_norm(*given), None, None],
    "pow": layers.power,
    "prelu": _prelu,
    "relu6": lambda t, x: layers.bounded(t, x, 0, 6),
    "rms_norm": _rms_norm,
    "softmax": lambda t, x, dim, dtype=None: layers.softmax(t, x, dim),
    "softplus": lambda t, x, beta=1, threshold=20: t.curve("softplus", x, beta, threshold),
    "std": lambda t, *given, **named: t.curve("sqrt", _variance(t, *given, **named)),
    "sym_size": lambda _, x, dim: x.shape[dim],
    "to": _cast,
    "var": _variance,
}
