"""KernelSHAP's weighted regression: which coalitions to evaluate, and the matrix that fits them.

Coalitions come in complementary pairs, drawn without replacement from each size. A pair enters the
fit through half the difference of its two worths, so pairwise interactions cancel exactly.
"""

import math
from itertools import combinations

import numpy as np

from daskshap.arrays import Array


def population(players: int, size: int) -> int:
    """Pairs whose smaller coalition has this size."""
    return math.comb(players, size) // (2 if 2 * size == players else 1)


def draw(players: int, pairs: int, seed: int) -> Array:
    """The smaller coalition of each pair, as (pairs, players). Every prefix is a good design."""
    generator = np.random.default_rng(seed)
    sizes = range(1, players // 2 + 1)
    most = [min(population(players, size), pairs) for size in sizes]
    # The sizes take turns, after all the single players, who make the fit unique.
    cap = 1
    while cap < pairs and sum(min(each, cap) for each in most[1:]) < pairs:
        cap *= 2
    tickets = sorted(
        ((turn + 1) * (size > 1), size)
        for size, count in zip(sizes, most, strict=True)
        for turn in range(count if size == 1 else min(count, cap))
    )
    order = np.array([size for _, size in tickets[:pairs]], np.int64)
    coalitions = np.zeros((len(order), players), np.bool_)
    for size in np.unique(order).tolist():
        at = np.flatnonzero(order == size)
        coalitions[at[:, None], _subsets(players, size, len(at), generator)] = True
    return coalitions


def _subsets(players: int, size: int, count: int, generator: np.random.Generator) -> Array:
    # Of a pair of equal halves, take the one with the last player.
    fixed = (players - 1,) if 2 * size == players else ()
    among, size_left = players - len(fixed), size - len(fixed)
    if population(players, size) <= 4 * count:
        every = [each + fixed for each in combinations(range(among), size_left)]
        return generator.permutation(np.array(every))[:count]
    found: dict[tuple[int, ...], None] = {}
    while len(found) < count:
        found[(*sorted(generator.choice(among, size_left, replace=False).tolist()), *fixed)] = None
    return np.array(list(found))


class Fit:
    """The linear map from the worths of a design's pairs to values and their standard errors."""

    def __init__(self, coalitions: Array) -> None:
        self.pairs, self.players = coalitions.shape
        size = coalitions.sum(axis=1)
        self.centred = coalitions - size[:, None] / self.players
        self.tilt = size / self.players - 0.5
        drawn = np.bincount(size, minlength=self.players // 2 + 1)
        sides = np.where(2 * size == self.players, 1, 2)
        weights = sides / (size * (self.players - size) * drawn[size])
        self.solve, leverage = self._projection(weights)
        # Averaged over all relabellings of the players, a size counts in proportion to its summed
        # leverage, and the Shapley value counts every size alike. Matching them removes the bias.
        for _ in range(30 if (drawn[1:] > 2).all() else 0):
            correction = sides / np.bincount(size, leverage)[size]
            if np.abs(correction - 1).max(initial=0) < 1e-6:
                break
            weights = weights * correction
            self.solve, leverage = self._projection(weights)
        sizes = [min(population(self.players, each), 2**62) for each in range(len(drawn))]
        left_out = np.where(drawn > 0, 1 - drawn / np.maximum(sizes, 1), 0)
        # The jackknife's variance: each residual as if its pair had been left out of the fit.
        inflation = left_out[size] / np.maximum(1 - leverage, 1e-3) ** 2
        self.variance = self.solve**2 * inflation[:, None]

    def _projection(self, weights: Array) -> tuple[Array, Array]:
        weighted = self.centred * weights[:, None]
        solve = weighted @ np.linalg.inv(self.centred.T @ weighted + 1 / self.players**2)
        return solve, (solve * self.centred).sum(axis=1)

    def __call__(self, halves: Array, total: Array) -> tuple[Array, Array]:
        """From (..., pairs) half differences and (...) totals, to (..., players) twice."""
        rest = halves - total[..., None] * self.tilt
        values = rest @ self.solve
        residuals = rest - values @ self.centred.T
        values += ((total - values.sum(axis=-1)) / self.players)[..., None]
        return values, np.sqrt(residuals**2 @ self.variance)
