"""Find the scores among what an ONNX graph puts out."""

from typing import Any

import onnx
from onnx import helper, inliner, numpy_helper

from daskshap.errors import InputError
from daskshap.models.schema import Labels

_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def with_scores_alone(model: Any) -> Any:
    """A copy without a classifier's label, and with its probabilities as a tensor, not as maps."""
    model = inliner.inline_local_functions(model)
    graph = model.graph
    mapped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    kept = [x.name for x in graph.output if x.type.tensor_type.elem_type in _FLOATS]
    if not (scores := [*kept, *mapped.values()]):
        raise InputError(
            "the model returns only labels. Export it with its scores or probabilities."
        )
    needed, nodes = set(scores), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(_names_read(node))
            nodes.append(node)
    inputs = list(graph.input)
    outputs = [helper.make_empty_tensor_value_info(name) for name in scores]
    own = helper.make_graph(nodes[::-1], "scores", inputs, outputs, graph.initializer)
    return model_of(own, model)


def model_of(graph: Any, like: Any) -> Any:
    return helper.make_model(graph, opset_imports=like.opset_import, ir_version=like.ir_version)


def classes_of(model: Any) -> Labels:
    """Those that a converted classifier has recorded."""
    listed = [
        value
        for node in model.graph.node
        for name, value in attributes_of(node).items()
        if name.startswith("classlabels")
    ]
    listed += [
        numpy_helper.to_array(x).tolist() for x in model.graph.initializer if x.name == "classes"
    ]
    return tuple(x.decode() if isinstance(x, bytes) else x for x in (listed[-1] if listed else ()))


def _names_read(node: Any) -> list[str]:
    """Also by the branches and loops inside it."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _names_read(each))]
