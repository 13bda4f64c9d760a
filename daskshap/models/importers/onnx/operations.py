"""Trace an ONNX graph, with a rule for each of its operations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from daskshap.arrays import Array
from daskshap.models.importers.networks import layers
from daskshap.models.importers.networks.feeds import Input
from daskshap.models.importers.networks.tracing import NoRule, Traced, Tracer, Value, refusal
from daskshap.models.importers.onnx.graphs import attributes_of, model_of
from daskshap.models.importers.onnx.runners import session_of
from daskshap.models.networks import Network

# `Shape` and `Size` do not follow their operand's cells at all.
_LINEAR = """
    Add ArrayFeatureExtractor AveragePool BatchNormalization Concat Conv CumSum Dropout Einsum
    Expand Flatten Gather GatherElements GatherND Gemm GlobalAveragePool Identity LinearRegressor
    MatMul Mean Neg Pad ReduceMean ReduceSum Reshape Scaler ScatterElements ScatterND Shape Size
    Slice Split Squeeze Sub Sum Tile Transpose Unsqueeze Where
"""
_CURVES = "Abs Cos Erf Exp HardSwish Log Mish Reciprocal Relu Sigmoid Sin Softsign Sqrt Tanh"


def network_of(model: Any, inputs: Sequence[Input], batch: int, columns: slice) -> Network:
    graph, tracer = model.graph, Tracer()
    values: dict[str, Value] = {"": None}  # the name of an operand that is left out
    values |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    values |= dict(zip((each.name for each in inputs), tracer.inputs(inputs, batch), strict=True))
    for node in graph.node:
        try:
            results = _traced(tracer, model, node, [values[name] for name in node.input])
        except NoRule as error:
            raise refusal(node.op_type, error) from None
        values |= {name: x for name, x in zip(node.output, results, strict=False) if name}
    return tracer.network([values[each.name] for each in graph.output], batch, columns)


def _traced(tracer: Tracer, model: Any, node: Any, operands: list[Value]) -> list[Value]:
    kind, attributes = node.op_type, attributes_of(node)
    traced = [isinstance(each, Traced) for each in operands]
    if any(each.HasField("g") for each in node.attribute):
        raise NoRule
    if kind == "Gather" and traced[1] and not attributes.get("axis"):
        return [tracer.embedding(*operands)]
    if kind.startswith(("Gather", "Scatter")) and traced[1]:
        raise NoRule("with positions that depend on the row")
    if kind in _LINEAR.split() or not any(traced):
        run = _runner(model, node, operands)
        return [tracer.linear(partial(run, name), *operands) for name in node.output if name]
    if kind in _CURVES.split():
        return [tracer.curve(kind.lower(), *operands)]
    if kind not in _RULES:
        raise NoRule
    return [_RULES[kind](tracer, *operands, **attributes)]


def _runner(model: Any, node: Any, operands: list[Value]) -> Callable[..., Array]:
    """The runtime's own implementation of one node."""
    alone = helper.make_node(
        node.op_type,
        [name and f"operand {at}" for at, name in enumerate(node.input)],
        node.output,
        domain=node.domain,
    )
    alone.attribute.extend(node.attribute)
    examples = [each.rest if isinstance(each, Traced) else each for each in operands]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(alone.input, examples, strict=True)
        if name
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([alone], "node", inputs, outputs)
    session = session_of(model_of(graph, model).SerializeToString())

    def run(output: str, *tensors: Array) -> Array:
        named = {name: tensor for name, tensor in zip(alone.input, tensors, strict=True) if name}
        return np.asarray(session.run([output], named)[0])

    return run


def _rms_norm(
    tracer: Tracer,
    x: Traced,
    scale: Value,
    bias: Value = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    return layers.normalised(tracer, x, _axes_from(axis, x), epsilon, scale, bias)


def _layer_norm(tracer: Tracer, x: Traced, *weights: Value, **attributes: Any) -> Value:
    centred = layers.centred(tracer, x, _axes_from(attributes.get("axis", -1), x))
    return _rms_norm(tracer, centred, *weights, **attributes)


def _axes_from(axis: int, x: Traced) -> tuple[int, ...]:
    return tuple(range(axis % len(x.shape), len(x.shape)))


def _div(tracer: Tracer, a: Value, b: Value) -> Value:
    if (a.rest if isinstance(a, Traced) else a).dtype.kind != "f":
        raise NoRule("of whole numbers")
    return layers.quotient(tracer, a, b)


def _gelu(tracer: Tracer, x: Traced, approximate: bytes = b"none") -> Value:
    return tracer.curve("gelu_by_tanh" if approximate == b"tanh" else "gelu", x)


def _folded(pair: Callable[..., Value], tracer: Tracer, first: Value, *others: Value) -> Value:
    for other in others:
        first = pair(tracer, first, other)
    return first


# Each takes the tracer, the operands, and the attributes under ONNX's names.
_RULES: dict[str, Callable[..., Value]] = {
    "Cast": lambda t, x, to, **_: t.cast(x, helper.tensor_dtype_to_np_dtype(to)),
    "Celu": lambda t, x, alpha=1: t.curve("elu", x, alpha, 1, 1 / alpha),
    "Clip": lambda t, x, min=None, max=None: layers.bounded(t, x, min, max),
    "Div": _div,
    "Elu": lambda t, x, alpha=1: t.curve("elu", x, alpha, 1, 1),
    "Gelu": _gelu,
    "HardSigmoid": lambda t, x, alpha=0.2, beta=0.5: t.curve("hardsigmoid", x, alpha, beta),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda t, x, alpha=0.01: t.curve("leaky_relu", x, alpha),
    "LogSoftmax": lambda t, x, axis=-1: layers.log_softmax(t, x, axis),
    "Max": partial(_folded, layers.larger),
    "Min": partial(_folded, layers.smaller),
    "Mul": Tracer.product,
    "PRelu": lambda t, x, slopes: t.curve("leaky_relu", x, slopes),
    "Pow": layers.power,
    "RMSNormalization": _rms_norm,
    "Selu": lambda t, x, alpha=1.67326319, gamma=1.05070102: t.curve("selu", x, alpha, gamma),
    "Softmax": lambda t, x, axis=-1: layers.softmax(t, x, axis),
    "Softplus": lambda t, x: t.curve("softplus", x, 1, np.inf),
    "Swish": lambda t, x, alpha=1: t.product(t.curve("silu", t.product(x, alpha)), 1 / alpha),
}
