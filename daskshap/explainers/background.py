"""The rows that stand in for absent features."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.config.options import Options
from daskshap.errors import InputError, first_line
from daskshap.models.rows import Rows


@dataclass(frozen=True)
class Background:
    rows: Rows
    weights: Array  # sum to 1
    offered: int  # rows before sampling and summarising

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Array) -> Background:
        weights = self.weights[chosen]
        return Background(self.rows[chosen], weights / weights.sum(), self.offered)

    @classmethod
    def of(
        cls, rows: Rows, weights: Any, options: Options, offered: int | None = None
    ) -> Background:
        if not len(rows):
            raise InputError("the background has no rows. Give at least one.")
        shares, offered = _checked(weights, len(rows)), offered or len(rows)
        if options.background_rows and options.background_rows < len(rows):
            draws = np.random.default_rng(options.seed).random(len(rows))
            chosen = lowest(draws, options.background_rows)
            rows, shares = rows[chosen], _checked(shares[chosen], len(chosen))
        if options.background_clusters and options.background_clusters < len(rows):
            chosen, shares = _summarised(rows, shares, options.background_clusters, options.seed)
            rows = rows[chosen]
        return cls(rows, shares / shares.sum(), offered)

    def order(self) -> Array:
        """One that depends on the rows alone, and is random in all else."""
        return np.lexsort((self.weights, self.rows.hashes(0)))

    def digest(self) -> str:
        """Of the rows and weights, in any order."""
        hashes, order = self.rows.hashes(0), self.order()
        weights = self.weights[order].astype("f4")
        return hashlib.sha256(hashes[order].tobytes() + weights.tobytes()).hexdigest()


def lowest(draws: Array, count: int) -> Array:
    """A uniform sample: the rows with the lowest random draws, in their own order."""
    return np.sort(np.argsort(draws)[:count])


def _checked(weights: Any, rows: int) -> Array:
    try:
        shares = np.ones(rows) if weights is None else np.asarray(weights, np.float64)
    except ValueError as error:
        raise InputError(f"background_weights must be numbers ({first_line(error)}).") from None
    valid = np.isfinite(shares) & (shares >= 0)
    if shares.shape != (rows,) or not valid.all() or not shares.any():
        raise InputError(
            f"background_weights must be one number for each of the {rows} background rows: "
            "none missing or negative, and not all zero."
        )
    return shares


def _summarised(rows: Rows, weights: Array, count: int, seed: int) -> tuple[Array, Array]:
    """The real row nearest to each k-means centre, and the weight of its cluster.

    Real rows, because a mean of labels or of missing values is nothing that a model can take.
    """
    from scipy.cluster.vq import kmeans2, vq

    axes = []
    for feature, column in zip(rows.schema.features, rows.columns, strict=True):
        finite = np.isfinite(column)
        if feature.categorical:
            codes, counts = np.unique(column[finite], return_counts=True)
            axes += [column == code for code in codes[np.argsort(-counts)[:16]]]
        elif finite.any():
            standard = (column - column[finite].mean()) / (column[finite].std() or 1)
            axes.append(np.where(finite, standard, 0))
        axes.append(~finite)
    points = np.array(axes, np.float64).T
    distinct = np.random.default_rng(seed).permutation(np.unique(points, axis=0))
    with warnings.catch_warnings(action="ignore"):  # an empty cluster only means fewer rows
        centres, _ = kmeans2(points, distinct[:count], minit="matrix", iter=20)
    chosen = np.unique(vq(centres, points)[0])
    return chosen, np.bincount(vq(points, points[chosen])[0], weights, len(chosen))
