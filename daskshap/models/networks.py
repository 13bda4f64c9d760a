"""A neural network as a graph of three kinds of node: affine maps, curves and products.

Every tensor is flat, as (cells, rows). Tensor 0 is the input, and node i makes tensor i + 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskshap.arrays import Array


@dataclass(frozen=True)
class Affine:
    inputs: tuple[int, ...]
    matrices: tuple[Any, ...]  # (cells, the input's cells), dense or sparse
    bias: Array

    def __call__(self, *tensors: Array) -> Array:
        products = (matrix @ x for matrix, x in zip(self.matrices, tensors, strict=True))
        return np.asarray(sum(products, self.bias[:, None]))

    def cast(self, dtype: Any) -> Affine:
        matrices = tuple(matrix.astype(dtype) for matrix in self.matrices)
        return Affine(self.inputs, matrices, self.bias.astype(dtype))


@dataclass(frozen=True)
class Curve:
    """A function of each cell alone."""

    inputs: tuple[int]
    name: str
    function: Callable[..., Array]
    parameters: tuple[Array, ...] = ()  # each (cells, 1)

    def __call__(self, tensor: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(tensor, *self.parameters), tensor.dtype)


@dataclass(frozen=True)
class Product:
    inputs: tuple[int, int]

    def __call__(self, first: Array, second: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(first * second)


Node = Affine | Curve | Product


@dataclass(frozen=True)
class Network:
    nodes: list[Node]  # the last is affine, and makes the outputs

    @property
    def last(self) -> Affine:
        assert isinstance(self.nodes[-1], Affine)
        return self.nodes[-1]

    def select(self, outputs: list[int]) -> Network:
        matrices = tuple(matrix[outputs] for matrix in self.last.matrices)
        last = replace(self.last, matrices=matrices, bias=self.last.bias[outputs])
        return Network([*self.nodes[:-1], last])

    def cast(self, dtype: Any) -> Network:
        return Network([x.cast(dtype) if isinstance(x, Affine) else x for x in self.nodes])

    def tensors(self, design: Array) -> list[Array]:
        tensors = [np.ascontiguousarray(design)]
        for node in self.nodes:
            tensors.append(np.ascontiguousarray(node(*(tensors[at] for at in node.inputs))))
        return tensors
