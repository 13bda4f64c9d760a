"""The structures that have a Shapley kernel of their own. Each works on a model's design."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree


@dataclass(frozen=True)
class Trees:
    trees: list[Tree]
    intercept: Array
    cover: str  # what a node's cover adds up
    combines: list[tuple[int, ...]] | None = (
        None  # for each design column, the inputs that it mixes
    )

    def select(self, outputs: list[int]) -> Trees:
        place = {output: at for at, output in enumerate(outputs)}
        chosen = (tree for tree in self.trees if tree.output in place)
        trees = [replace(tree, output=place[tree.output]) for tree in chosen]
        return replace(self, trees=trees, intercept=self.intercept[outputs])

    def magnitude(self) -> float:
        """The most that any partial sum can reach; rounding errors scale with it."""
        leaves = (np.abs(tree.value[tree.left == LEAF]).max() for tree in self.trees)
        return float(np.abs(self.intercept).max() + sum(leaves) / len(self.intercept))


@dataclass(frozen=True)
class Linear:
    weights: Array  # (outputs, columns)
    intercept: Array

    def select(self, outputs: list[int]) -> Linear:
        return replace(self, weights=self.weights[outputs], intercept=self.intercept[outputs])


@dataclass(frozen=True)
class ProductKernel:
    """intercept + Σ weight × Π exp(−gamma × |x − support| ^ power)."""

    weights: Array  # (outputs, support vectors)
    intercept: Array
    support: Array  # (support vectors, columns)
    gamma: Array  # per column
    power: int

    def select(self, outputs: list[int]) -> ProductKernel:
        return replace(self, weights=self.weights[outputs], intercept=self.intercept[outputs])


@dataclass(frozen=True)
class Network:
    """A multi-layer perceptron, up to its last affine layer."""

    weights: list[Array]  # (inputs, units) per layer
    biases: list[Array]
    activation: Callable[[Array], Array]

    def select(self, outputs: list[int]) -> Network:
        weights = [*self.weights[:-1], self.weights[-1][:, outputs]]
        return replace(self, weights=weights, biases=[*self.biases[:-1], self.biases[-1][outputs]])

    def layers(self, rows: Array) -> list[Array]:
        """Each layer's sums, before the activation, for (rows, columns)."""
        sums = [rows @ self.weights[0] + self.biases[0]]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            sums.append(self.activation(sums[-1]) @ weights + bias)
        return sums


Form = Trees | Linear | ProductKernel | Network
