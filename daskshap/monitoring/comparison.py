"""How some windows differ from their references."""

from functools import cached_property

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import OUTSIDE, PSI, VARIATION, WASSERSTEIN
from daskshap.reducers.columns import per_series
from daskshap.reducers.layout import Layout
from daskshap.reducers.tallies import Tallies


class Comparison:
    """`past` has one cell for each of `now`, or one for all. Results are (windows, series)."""

    def __init__(self, layout: Layout, now: Tallies, past: Tallies) -> None:
        self.layout, self.now, self.past = layout, now, past
        self.sides = now, past
        self.found = now.distributions.against(past.distributions)
        self.numeric = np.array([labels is None for labels in layout.labels])

    def shift(self, series: slice) -> Array:
        now, past = self.now.distributions[:, series], self.past.distributions[:, series]
        return np.asarray(now.mean - past.mean)

    def spread(self) -> Array:
        """Of the reference's outputs, for each attribution."""
        spread = self.past.distributions[:, self.layout.predictions].std
        return np.where(spread > 0, spread, 1).repeat(len(self.layout.players), 1)

    def noise(self) -> Array:
        """The standard error of each attribution's shift, in the unit of `effect`."""
        now, past = (side.distributions[:, self.layout.attributions] for side in self.sides)
        variance = past.std**2 * (1 / now.count.clip(1) + 1 / past.count.clip(1))
        return np.asarray(np.sqrt(variance) / self.spread())

    def rates(self, side: Tallies) -> tuple[Array, Array]:
        """Of nulls, and of unseen labels."""
        rows = np.where(side.seen > 0, side.seen, np.nan)
        return side.nulls(self.layout) / rows, side.unseen / rows

    @cached_property
    def input_distance(self) -> Array:
        """Wasserstein in reference standard deviations; for labels, the share that moved."""
        found = self.found[:, self.layout.inputs]
        past = self.past.distributions[:, self.layout.inputs]
        varied = self.numeric & (past.std > 1e-6 * past.mean_abs)
        in_deviations = found[..., WASSERSTEIN] / np.where(varied, past.std, 1)
        relative = found[..., WASSERSTEIN] / np.fmax(past.mean_abs, 1e-300)
        of_constants = np.minimum(found[..., VARIATION], 1e3 * relative)  # rounding is no change
        return np.select(
            [varied, self.numeric], [in_deviations, of_constants], found[..., VARIATION]
        )

    @cached_property
    def effect(self) -> Array:
        """How far each attribution moved, in standard deviations of the output."""
        return np.asarray(self.found[:, self.layout.attributions, WASSERSTEIN] / self.spread())

    def columns(self) -> dict[str, Array]:
        """The measures of `drift.parquet`, each as (windows, outputs × players)."""
        layout, inputs = self.layout, self.found[:, self.layout.inputs]
        own, players = layout.attributions, len(layout.players)
        shape = (-1, len(layout.outputs), players)
        size = self.now.distributions[:, own].mean_abs.reshape(shape)
        past_size = self.past.distributions[:, own].mean_abs.reshape(shape)
        past_size = np.broadcast_to(past_size, size.shape)
        output_shift, shift = self.shift(layout.predictions), self.shift(own)
        (nulls, unseen), (past_nulls, _) = self.rates(self.now), self.rates(self.past)
        of_features = {
            "input_distance": self.input_distance,
            "input_psi": inputs[..., PSI],
            "null_rate": nulls,
            "reference_null_rate": np.broadcast_to(past_nulls, nulls.shape),
            "unseen_rate": unseen,
            "out_of_range_rate": np.where(self.numeric, inputs[..., OUTSIDE] * (1 - nulls), np.nan),
        }
        columns = {
            "mean_shift": shift,
            "wasserstein": self.found[:, own, WASSERSTEIN],
            "psi": self.found[:, own, PSI],
            "ndcg": _ndcg(size, past_size).repeat(players, 1),
            "importance_change": size - past_size,
            "rank": _ranks(size),
            "rank_change": _ranks(past_size) - _ranks(size),
            "output_shift": output_shift.repeat(players, 1),
        } | {name: per_series(column, layout) for name, column in of_features.items()}
        return {name: column.reshape(shift.shape) for name, column in columns.items()}


def _ranks(importance: Array) -> Array:
    ranks = 1 + np.argsort(-importance, kind="stable").argsort()
    return np.where(np.isnan(importance), np.nan, ranks)


def _ndcg(importance: Array, past: Array) -> Array:
    """The reference's importances in today's order, against the same in their own."""
    gain, best = ((past / np.log2(1 + _ranks(each))).sum(axis=-1) for each in (importance, past))
    return np.where(best == 0, 1, gain / np.where(best == 0, 1, best))
