"""Histograms of scores by label, one for each cell and output, as fine as their rows need.

Only the bins that have rows are kept. A histogram starts so fine that nearly every score has a bin
of its own, and doubles its bins' width until few enough are left. The width thus follows from the
scores alone, and histograms merge in any order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from daskshap.arrays import Array
from daskshap.reducers.cells import Cells
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer

# A bin has the weight of all its rows, that of those with a label, and the weighted sum of their
# labels or, for a regressor, of their squared errors.
ALL, LABELLED, OUTCOME = range(3)
_FINEST = 2**20  # bins to one unit of log-odds, or of a number's logarithm
_BITS = 27
_REACH = 2 ** (_BITS - 1) // _FINEST
_MOST_BINS = 2048  # of all outputs; enough for an AUC to 0.001
_FEW_BINS = 128  # for rates and estimates


@dataclass(frozen=True)
class Scores(Reducer):
    name = "scores"
    schema: ClassVar = {"shifts": np.int64, "keys": np.int64, "masses": np.float64}

    shifts: Array  # (cells, outputs): how often the width has doubled
    keys: Array  # in order: a histogram's number, and then the bin's start
    masses: Array  # (bins, 3)

    @classmethod
    def update(cls, batch: Batch) -> Scores | None:
        layout, (scores, labels) = batch.layout, batch.outcomes
        known = ~np.isnan(scores).any(axis=0)
        if not (_most_bins(layout) and known.any()):
            return None
        scores, labels, weights = scores[:, known], labels[known], batch.masses[known]
        labelled, outputs = ~np.isnan(labels), np.arange(len(scores))[:, None]
        outcomes = (scores - labels) ** 2 if layout.goal == "number" else truths(labels, layout)
        masses = np.empty((3, len(batch.places), *scores.shape))
        masses[ALL], masses[LABELLED] = weights, weights * labelled
        masses[OUTCOME] = np.where(labelled, weights * outcomes, 0)
        numbers = batch.places[:, None, known] * len(scores) + outputs
        starts = (positions(scores, layout) + _REACH) * _FINEST
        keys = numbers << _BITS | starts.clip(0, 2**_BITS - 1).astype(np.int64)
        shifts = np.zeros((len(batch.cells), len(scores)), np.int64)
        return cls._binned(shifts, keys.ravel(), masses.reshape(3, -1).T, layout)

    @classmethod
    def merge(cls, parts: Sequence[Scores], cells: Cells, places: Sequence[Array]) -> Scores:
        shifts, keys = np.zeros((len(cells.cells), parts[0].shifts.shape[1]), np.int64), []
        for part, own in zip(parts, places, strict=True):
            np.maximum.at(shifts, own, part.shifts)
            keys.append(part._moved(own))
        masses = np.concatenate([part.masses for part in parts])
        return cls._binned(shifts, np.concatenate(keys), masses, cells.layout)

    @classmethod
    def _binned(cls, shifts: Array, keys: Array, masses: Array, layout: Layout) -> Scores:
        order = keys.argsort()
        keys = keys[order]
        numbers = keys >> _BITS
        # Two neighbours come to share a bin at the shift of the highest bit in which they differ.
        meeting = np.frexp(keys[1:] ^ keys[:-1])[1].clip(max=_BITS + 1)
        pairs = np.bincount(
            numbers[1:] * (_BITS + 2) + meeting, minlength=shifts.size * (_BITS + 2)
        )
        apart = pairs.reshape(*shifts.shape, -1)[..., _BITS:0:-1].cumsum(axis=-1)
        shifts = np.maximum(shifts, (apart >= (_most_bins(layout) or _FEW_BINS)).sum(axis=-1))
        own = shifts.ravel()[numbers]
        keys = keys >> own << own
        is_first = np.diff(keys, prepend=-1) != 0
        bins = np.empty(len(keys), np.intp)
        bins[order] = is_first.cumsum() - 1
        sums = np.array([np.bincount(bins, each) for each in masses.T], float).T
        return cls(shifts, keys[is_first], np.ascontiguousarray(sums))

    def cut(self, cut: Cut) -> Scores:
        places = np.full(len(self.shifts), -1)
        places[cut.cells] = np.arange(len(cut.cells))
        staying = places[self.numbers // self.shifts.shape[1]] >= 0
        keys = self._moved(places)[staying]
        order = keys.argsort()
        return Scores(self.shifts[cut.cells], keys[order], self.masses[staying][order])

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return cells * len(layout.scored) * _most_bins(layout) * 16  # if half of them have rows

    @cached_property
    def numbers(self) -> Array:
        """Of each bin's histogram: its cell times the outputs, plus its output."""
        return self.keys >> _BITS

    @cached_property
    def lows(self) -> Array:
        """As `positions` gives them."""
        return np.asarray((self.keys & 2**_BITS - 1) / _FINEST - _REACH)

    @cached_property
    def widths(self) -> Array:
        return np.asarray(np.exp2(self.shifts.ravel())[self.numbers] / _FINEST)

    @cached_property
    def middles(self) -> Array:
        return np.asarray(self.lows + self.widths / 2)

    @cached_property
    def chances(self) -> Array:
        return np.asarray(expit(self.middles))

    def totals(self, of_bins: Array) -> Array:
        """(cells, outputs)"""
        sums = np.bincount(self.numbers, of_bins, self.shifts.size)
        return sums.reshape(self.shifts.shape).astype(float)

    def of_bins(self, of_histograms: Array) -> Array:
        return np.asarray(of_histograms.ravel()[self.numbers])

    def shares_below(self, of_bins: Array) -> Array:
        """For each bin, the share of its histogram's total that lies below its middle."""
        totals = self.totals(of_bins)
        shares = of_bins / self.of_bins(np.where(totals > 0, totals, 1))
        earlier = (totals > 0).cumsum() - (totals > 0).ravel()
        return np.asarray(shares.cumsum() - shares / 2 - earlier[self.numbers])

    def shares_from(self, position: float) -> Array:
        """For each bin, the share of its rows at or above a position, if they spread evenly."""
        position -= 2 / _FINEST  # so that ties count, though rounding may have put them a bin lower
        return np.asarray(((self.lows + self.widths - position) / self.widths).clip(0, 1))

    def _moved(self, places: Array) -> Array:
        outputs = self.shifts.shape[1]
        cell = self.numbers // outputs
        return np.asarray(self.keys + ((places[cell] - cell) * outputs << _BITS))


def positions(scores: Array, layout: Layout) -> Array:
    """Log-odds, in which rare events keep their resolution; for numbers, their logarithm."""
    if layout.goal == "number":
        return np.asarray(np.arcsinh(1e6 * scores))
    return np.asarray(logit(scores.clip(1e-16, 1 - 1e-16)))


def truths(labels: Array, layout: Layout) -> Array:
    """What the scores would be if the model knew the labels."""
    if layout.goal != "classes":
        return labels[None]
    return np.where(np.isnan(labels), np.nan, labels == np.arange(len(layout.scored))[:, None])


def _most_bins(layout: Layout) -> int:
    """Without labels, they serve only the rates at which segments are selected."""
    if layout.goal == "number":
        return _FEW_BINS * bool(layout.label)
    if layout.goal and layout.label:
        return max(_MOST_BINS // len(layout.scored), 4 * _FEW_BINS)
    return _FEW_BINS * (layout.goal == "binary" and bool(layout.by))
