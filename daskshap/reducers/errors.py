"""The moments of each cell's scores, labels and losses, from which the metrics follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.scoring import TIE
from daskshap.kernels.histograms import no_moments, pool_moments
from daskshap.reducers.cells import Cells
from daskshap.reducers.distributions import Distributions, moments_of
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Outcomes, Reducer
from daskshap.reducers.scores import truths

# The terms of a whole row. The mean of the weights tells the effective number of rows.
WEIGHT, LABELLED_WEIGHT, LOSS, HIT, BRIER = range(5)
# Each output has these, after them.
SCORE, TRUTH, ERROR, SQUARED_ERROR = range(4)
_OF_ROWS, _OF_OUTPUTS = 5, 4
_LEAST_CHANCE = np.finfo(float).eps  # as in scikit-learn


@dataclass(frozen=True)
class Errors(Reducer):
    name = "errors"
    schema: ClassVar = {"rows": np.int64, "moments": np.float64, "leanings": np.float64}

    rows: Array  # (cells, 2): those with a score, and with a label too
    moments: Array  # (cells, terms, 6)
    # (cells, players): the weighted sum of attribution × (label − score). It falls for a feature
    # that has begun to mislead the model.
    leanings: Array

    @classmethod
    def update(cls, batch: Batch) -> Errors | None:
        layout, members, (scores, labels) = batch.layout, batch.members, batch.outcomes
        if layout.goal is None or not (scored := ~np.isnan(scores).any(axis=0)).any():
            return None
        labelled = scored & ~np.isnan(labels)
        terms = {WEIGHT: np.where(scored, batch.masses, np.nan)}
        of_outputs, leanings = {SCORE: scores}, np.zeros((members.cells, len(layout.players)))
        if labelled.any():
            truth = np.where(labelled, truths(labels, layout), np.nan)
            errors = scores - truth
            of_outputs |= {TRUTH: truth, ERROR: errors, SQUARED_ERROR: errors**2}
            terms[LABELLED_WEIGHT] = np.where(labelled, batch.masses, np.nan)
            terms[LOSS], terms[BRIER] = losses(batch.outcomes, layout), (errors**2).sum(axis=0)
            terms[HIT] = np.where(labelled, hits(batch.outcomes, layout), np.nan)
            for values, name in zip(batch.explained.values, layout.outputs, strict=True):
                if name in layout.scored or len(layout.outputs) == len(layout.scored) == 1:
                    own = errors[layout.scored.index(name) if name in layout.scored else 0]
                    leanings -= members.sums(values, np.nan_to_num(own) * batch.masses)
        for term, values in of_outputs.items():
            terms |= dict(zip(_places(term, len(scores)), values, strict=True))
        moments = no_moments(members.cells, _OF_ROWS + _OF_OUTPUTS * len(scores))
        moments[:, list(terms)] = moments_of(np.array(list(terms.values())), batch.weights, members)
        rows = members.sums(np.array([scored, labelled]), np.ones(len(labels)))
        return cls(rows.astype(np.int64), moments, np.nan_to_num(leanings))

    @classmethod
    def merge(cls, parts: Sequence[Errors], cells: Cells, places: Sequence[Array]) -> Errors:
        whole = cls.none(cells.layout, len(cells.cells))
        for part, own in zip(parts, places, strict=True):
            np.add.at(whole.rows, own, part.rows)
            np.add.at(whole.leanings, own, part.leanings)
            pool_moments(part.moments, np.arange(len(own)), own, whole.moments)
        return whole

    @classmethod
    def none(cls, layout: Layout, cells: int) -> Errors:
        moments = no_moments(cells, _OF_ROWS + _OF_OUTPUTS * len(layout.scored))
        return cls(np.zeros((cells, 2), np.int64), moments, np.zeros((cells, len(layout.players))))

    def cut(self, cut: Cut) -> Errors:
        return Errors(self.rows[cut.cells], self.moments[cut.cells], self.leanings[cut.cells])

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        return cells * 8 * (6 * _OF_OUTPUTS * len(layout.scored) + len(layout.players))

    def with_players(self, places: Array) -> Errors:
        """`places` says where each wanted player is among its own, or has -1."""
        return replace(self, leanings=np.where(places < 0, 0, self.leanings[:, places]))

    def of_rows(self, term: int) -> Distributions:
        """(cells, 1), without histograms."""
        return self._terms([term])

    def of_outputs(self, term: int) -> Distributions:
        return self._terms(_places(term, (self.moments.shape[1] - _OF_ROWS) // _OF_OUTPUTS))

    def effective_rows(self, term: int = LABELLED_WEIGHT) -> Array:
        """(cells, 1)"""
        weights = self.of_rows(term)
        return np.nan_to_num(weights.count / weights.mean)

    def _terms(self, places: Sequence[int]) -> Distributions:
        moments = self.moments[:, places]
        return Distributions(moments, moments[..., :0])


def losses(outcomes: Outcomes, layout: Layout) -> Array:
    """Each row's log loss or squared error. Without probabilities, 1 for the wrong class."""
    scores, labels = outcomes
    if layout.goal == "number":
        return np.asarray((scores[0] - labels) ** 2)
    if layout.goal == "margin":
        return 1 - hits(outcomes, layout)
    truth = truths(labels, layout)
    if layout.goal == "binary":
        scores, truth = np.r_[scores, 1 - scores], np.r_[truth, 1 - truth]
    return np.asarray(-(truth * np.log(scores.clip(_LEAST_CHANCE))).sum(axis=0))


def hits(outcomes: Outcomes, layout: Layout) -> Array:
    """Whether the predicted class is the label. Of classes that tie, the first is predicted."""
    scores, labels = outcomes
    if layout.goal == "classes":
        return np.asarray((scores + TIE >= scores.max(axis=0)).argmax(axis=0) == labels, float)
    return np.where(scores[0] > layout.threshold + TIE, labels, 1 - labels)


def _places(term: int, outputs: int) -> range:
    return range(_OF_ROWS + term * outputs, _OF_ROWS + (term + 1) * outputs)
