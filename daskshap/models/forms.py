"""The structures that have a Shapley kernel of their own. Each works on a model's design."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree
from daskshap.models.networks import Network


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


Form = Trees | Linear | ProductKernel | Network
