"""Make a traced network cheap: join its runs of affine nodes, and drop what no output needs."""

from collections import Counter
from dataclasses import replace
from typing import Any

from scipy import sparse

from daskshap.models.networks import Affine, Network, Node

_DENSE_SHARE = 0.05  # from which BLAS beats a sparse product


def simplified(nodes: list[Node]) -> Network:
    graph = _needed(dict(enumerate(nodes, 1)))
    uses = Counter(at for node in graph.values() for at in node.inputs)
    for number, node in graph.items():
        if isinstance(node, Affine):
            graph[number] = _fused(node, graph, uses)
        else:
            graph[number] = _reading(node, [_origin(at, graph) for at in node.inputs])
    graph = _needed(graph)
    numbers = {old: new for new, old in enumerate([0, *graph])}
    return Network([_packed(_reading(x, [numbers[at] for at in x.inputs])) for x in graph.values()])


def _needed(graph: dict[int, Node]) -> dict[int, Node]:
    needed = {max(graph)}
    for number in reversed(graph):
        if number in needed:
            needed.update(graph[number].inputs)
    return {number: node for number, node in graph.items() if number in needed}


def _fused(node: Affine, graph: dict[int, Node], uses: Counter[int]) -> Affine:
    """It reads past each affine node before it, where that takes no more multiplications."""
    matrices: dict[int, Any] = {}
    bias = node.bias
    for at, matrix in zip(node.inputs, node.matrices, strict=True):
        terms, before = [(at, matrix)], graph.get(at)
        if isinstance(before, Affine):
            joined = [matrix @ each for each in before.matrices]
            spared = matrix.nnz + (sum(x.nnz for x in before.matrices) if uses[at] == 1 else 0)
            if sum(each.nnz for each in joined) <= spared:
                terms = list(zip(before.inputs, joined, strict=True))
                bias = bias + matrix @ before.bias
        for source, term in terms:
            matrices[source] = matrices[source] + term if source in matrices else term
    return Affine(tuple(matrices), tuple(matrices.values()), bias)


def _origin(number: int, graph: dict[int, Node]) -> int:
    """The tensor of which this one is a mere copy, or itself."""
    node = graph.get(number)
    if not isinstance(node, Affine) or len(node.inputs) > 1 or node.bias.any():
        return number
    rows, columns = node.matrices[0].shape
    is_copy = rows == columns and not (node.matrices[0] != sparse.eye_array(rows)).nnz
    return node.inputs[0] if is_copy else number


def _reading(node: Any, inputs: list[int]) -> Any:
    return replace(node, inputs=tuple(inputs))


def _packed(node: Node) -> Node:
    if not isinstance(node, Affine):
        return node
    matrices = (
        x.toarray() if x.nnz >= _DENSE_SHARE * x.shape[0] * x.shape[1] else x.tocsr()
        for x in node.matrices
    )
    return replace(node, matrices=tuple(matrices))
