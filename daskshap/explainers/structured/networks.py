"""Deep SHAP: between a row and a background row, every node of a network becomes linear.

A curve becomes its chord, and a product weighs each factor by the other's mean. The values add up
exactly, but they only approximate Shapley values.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.errors import InputError
from daskshap.explainers.method import nudged
from daskshap.explainers.structured.base import Blend, Structured
from daskshap.kernels.rescaling import by_slopes
from daskshap.models.networks import Affine, Curve, Network

_PAIRS = 1024  # at once, so that a layer's multipliers stay in the cache
_OTHERS = 128  # background rows among them
_CELLS = 2**22  # of all tensors of the rows in hand
_FLOAT32 = float(np.finfo(np.float32).eps)
_ROUNDING = 1e-3  # the largest gap in a sum that float32 may explain, relative to its terms


class DeepShap(Structured[Network]):
    def prepare(self) -> None:
        form, game = self.form, self.game
        assert game.background is not None
        affine = [node for node in form.nodes if isinstance(node, Affine)]
        weights = sum(matrix.size for node in affine for matrix in node.matrices)
        cells = sum(map(len, form.tensors(np.empty((len(self.player_of), 0)))))
        self.cost = len(game.background) * len(game.outputs) * (0.04 * weights + cells)
        self.slack = 1e-9 * sum(float(abs(matrix).sum()) for matrix in form.last.matrices)
        self._most_rows = max(_OTHERS, _CELLS // cells)
        # The pairs are worked in the model's own precision, unless an exponential may overflow it.
        grows = any(isinstance(node, Curve) and node.name == "exp" for node in form.nodes)
        self._dtype: Any = (
            np.float32 if game.model.epsilon >= _FLOAT32 and not grows else np.float64
        )
        self._cast = form.cast(self._dtype)

    def magnitude(self, design: Array) -> float:
        tensors, last = self.form.tensors(design), self.form.last
        sizes = Affine(last.inputs, tuple(map(abs, last.matrices)), np.abs(last.bias))
        terms = sizes(*(np.abs(tensors[at]) for at in last.inputs))
        # How earlier layers magnify rounding shows in a pass with less precision.
        rough = self.form.cast(np.float32).tensors(design.astype(np.float32))[-1]
        drift = np.nan_to_num(np.abs(rough - tensors[-1]), posinf=0)
        return float(4 * terms.max() + 4 * drift.max() / _FLOAT32)

    def predict(self, design: Array) -> Array:
        batches = slices(design.shape[1], self._most_rows)
        output = np.hstack([self.form.tensors(design[:, x])[-1] for x in batches or [slice(0)]])
        if not np.isfinite(output).all():
            raise InputError(
                f"this {self.game.model.kind} gives NaN or infinity for some rows. Check that each "
                "category's code is one that it was trained with."
            )
        return output

    def values(self, design: Array, reference: Any) -> Array:
        background, shares = reference
        return self._values(
            design, background, np.broadcast_to(shares, (design.shape[1], len(shares)))
        )

    def blended(self, design: Array, blend: Blend, shares: Array) -> Array:
        """Each pair has a weight of its own anyway, so one pass serves."""
        batches = slices(len(shares), _CELLS // blend.weights.shape[1])
        parts = [
            self._values(design[:, x], blend.background, shares[x] @ blend.weights) for x in batches
        ]
        return np.concatenate(parts, axis=2)

    def _values(self, design: Array, background: Array, shares: Array) -> Array:
        """`shares` is (rows, background)."""
        values = np.zeros((len(self.game.outputs), len(design), design.shape[1]))
        for rows in slices(design.shape[1], self._most_rows):
            self._add(values[..., rows], design[:, rows], background, shares[rows])
        if self._dtype == np.float64:
            return self.by_player(values)
        own, theirs = self.predict(design), self.predict(background)
        gap = shares.sum(axis=1) * own - np.einsum("ob,rb->or", theirs, shares) - values.sum(axis=1)
        ends = np.abs(shares.sum(axis=1)) * (np.abs(own) + np.abs(theirs).max())
        rounding = np.abs(gap) <= _ROUNDING * (np.abs(values).sum(axis=1) + ends)
        return self.by_player(nudged(values, gap * rounding))

    def shortcuts(self) -> list[str]:
        return ["The time follows the background's size, which explainer.background_rows cuts"]

    def _add(self, values: Array, design: Array, background: Array, shares: Array) -> None:
        tensors = self.form.tensors(design)
        tangents = {
            number: _tangent(node, tensors[node.inputs[0]])
            for number, node in enumerate(self.form.nodes, 1)
            if isinstance(node, Curve)
        }
        blocks = [
            (rows, [x[:, rows].copy() for x in tensors], _columns(tangents, rows))
            for rows in slices(design.shape[1], _PAIRS // min(background.shape[1], _OTHERS))
        ]
        networks = [self._cast.select([output]) for output in range(len(values))]
        for others in slices(background.shape[1], _OTHERS):
            theirs = self.form.tensors(background[:, others])
            for rows, own, own_tangents in blocks:
                moves = (
                    own[0].astype(self._dtype)[..., None] - theirs[0].astype(self._dtype)[:, None]
                )
                seed = shares[None, rows, others].astype(self._dtype)
                for output, network in enumerate(networks):
                    multipliers = _multipliers(network, seed, own, own_tangents, theirs)
                    values[output, :, rows] += np.einsum("crb,crb->cr", multipliers, moves)


def _multipliers(
    network: Network, seed: Array, own: list[Array], tangents: dict[int, Array], theirs: list[Array]
) -> Array:
    """(inputs, rows, background): what a unit of each input adds to the output, times the seed."""
    waiting = {len(network.nodes): seed}
    for number in range(len(network.nodes), 0, -1):
        node, multipliers = network.nodes[number - 1], waiting.pop(number)
        if isinstance(node, Affine):
            flat = multipliers.reshape(len(multipliers), -1)
            passed = [(x.T @ flat).reshape(-1, *seed.shape[1:]) for x in node.matrices]
        elif isinstance(node, Curve):
            [at] = node.inputs
            by_slopes(
                multipliers, own[at], own[number], tangents[number], theirs[at], theirs[number]
            )
            passed = [multipliers]
        else:
            halves = [
                [(x[at] / 2).astype(seed.dtype) for x in (own, theirs)] for at in node.inputs[::-1]
            ]
            passed = [multipliers * (a[..., None] + b[:, None]) for a, b in halves]
        for at, each in zip(node.inputs, passed, strict=True):
            waiting[at] = waiting[at] + each if at in waiting else each
    return waiting[0]


def _tangent(curve: Curve, tensor: Array) -> Array:
    step = 1e-6 * np.maximum(np.abs(tensor), 1e-3)
    slope = (curve(tensor + step) - curve(tensor - step)) / (2 * step)
    return np.asarray(np.nan_to_num(slope, posinf=0, neginf=0))


def _columns(tensors: dict[int, Array], rows: slice) -> dict[int, Array]:
    return {number: tensor[:, rows].copy() for number, tensor in tensors.items()}
