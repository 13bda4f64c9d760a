"""Tell one fitted model from another, however each was saved."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree
from daskshap.models.forms import Trees
from daskshap.models.links import PROBABILITY, Link, through
from daskshap.models.model import NETWORK_LIBRARIES, Model, Sum
from daskshap.models.networks import Affine, Curve, Network, Node

# Scores at which curves are compared, as probabilities and as margins.
_CHANCES = np.linspace(0.001, 0.999, 256)
_MARGINS = np.linspace(-8, 8, 256)


def fingerprint(model: Model, answers: Array | None) -> str:
    """Of all that changes a prediction. `answers` are its outputs for the background."""
    digest = hashlib.sha256()
    hidden = [] if model.identity.complete or answers is None else [np.sort(answers)]
    for fact in (*_facts(model), *map(_rounded, hidden)):
        digest.update(fact.tobytes() if isinstance(fact, np.ndarray) else repr(fact).encode())
        digest.update(b"|")
    return digest.hexdigest()[:32]


def _facts(model: Model) -> Iterator[Any]:
    form = model.form
    yield model.identity.digest
    if form is None or model.library in NETWORK_LIBRARIES:  # whose identity has their weights
        return
    # An `open` feature's labels are the background's. Names may have come from the table.
    yield [each.labels for each in model.schema.features if each.kind == "label"]
    yield _curve((model.link,), _MARGINS) if model.link.response else None
    if isinstance(form, Sum):
        yield _rounded(form.intercept)
        for part in form.parts:
            yield _curve(part.links, _CHANCES if part.model.link is PROBABILITY else _MARGINS)
            yield _rounded(part.weights)
            yield part.columns.tolist()
            yield from _facts(part.model)
    elif isinstance(form, Trees):
        yield _rounded(form.intercept)
        for tree in form.trees:
            yield from _of_tree(tree)
    elif isinstance(form, Network):
        for node in form.nodes:
            yield from _of_layer(node)
    else:
        for field in fields(form):
            yield _rounded(getattr(form, field.name))


def _of_tree(tree: Tree) -> Iterator[Any]:
    """What a leaf holds in the place of a split differs between a library's file formats."""
    splits = tree.left != LEAF
    yield tree.output
    zero_is_missing = np.broadcast_to(tree.zero_is_missing, len(splits))
    for of_nodes in (tree.left, tree.right, tree.feature, tree.missing_left, zero_is_missing):
        yield of_nodes[splits].astype(np.int32)
    yield tree.threshold[splits].astype(np.float64)
    yield _rounded(tree.value[~splits])
    yield _rounded(tree.cover[~splits])
    yield [(int(node), np.sort(codes).tolist()) for node, codes in sorted(tree.categories.items())]


def _of_layer(node: Node) -> Iterator[Any]:
    if isinstance(node, Curve):
        yield node.name
    elif isinstance(node, Affine):
        yield from map(_rounded, (*node.matrices, node.bias))


def _curve(links: tuple[Link, ...], scores: Array) -> Array:
    with np.errstate(all="ignore"):
        return _rounded(through(links, scores[None]))


def _rounded(numbers: Any) -> Array:
    """To float32, so that another processor's rounding does not count."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32) + 0  # so that no zero is negative
