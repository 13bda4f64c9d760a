"""QuadraSHAP for a weighted sum of product games, with one game in each vector lane.

A player's factor is a when present and b when absent, both in (0, 1]. No partial product is
smaller than the whole, so whatever underflows was negligible, and no logarithms are needed.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import quadrature, simd
from daskshap.kernels.compiler import compiled
from daskshap.kernels.simd import above, blank, load, select, store

LANES = simd.lanes(np.float64)
SMALLEST_FACTOR = 1e-150  # keeps 0/0 away


class Rules(NamedTuple):
    """Quadrature rules of growing size, each accurate up to a *spread*, Σ |a − b| / max(a, b)."""

    size: Array
    spread: Array
    nodes: Array  # (rules, most nodes)
    weights: Array


@cache
def rules(players: int, tolerance: float, nodes: int | None = None) -> Rules:
    """Rules that keep the summed error of a game's values or interactions under the tolerance."""
    exact = quadrature.exact_nodes(players)
    counts, spreads = [min(exact, nodes or 1)], []
    while counts[-1] < exact and not nodes:
        spreads.append(_widest_spread(counts[-1], players, tolerance))
        if spreads[-1] == players:
            spreads.pop()
            break
        counts.append(min(exact, counts[-1] + max(1, counts[-1] // 6)))
    table = np.zeros((2, len(counts), counts[-1]))
    for index, count in enumerate(counts):
        table[:, index, :count] = quadrature.rule(count)
    return Rules(np.array(counts), np.array([*spreads, np.inf]), table[0], table[1])


def _widest_spread(nodes: int, players: int, tolerance: float) -> float:
    """On the Bernstein ellipse ρ, the product is at most M = exp(spread × (cosh log ρ − 1) / 2),
    and the rule errs by at most (32/15) M ρ^(2 − 2 nodes) / (ρ² − 1). Any ρ > 1 gives a bound.
    """
    spread = players * np.geomspace(1e-3 / players, 1, 400)[:, None]
    spread[-1] = players
    log_rho = np.geomspace(1e-3, 15, 200)
    bound = spread * (np.cosh(log_rho) - 1) / 2 - (2 * nodes - 2) * log_rho
    bound += np.log(32 / 15 * np.maximum(spread, spread**2) / np.expm1(2 * log_rho))
    return float(spread[bound.min(axis=1) <= np.log(tolerance)].max(initial=0))


@compiled
def add_values(
    present: Array, absent: Array, shares: Array, weights: Array, rules: Rules, values: Array
) -> int:
    """Add one vector of games to `values` (rows, outputs, players); returns the most nodes used.

    `present` is (rows, players, LANES), `absent` (references, players, LANES) with their `shares`,
    and `weights` (outputs, LANES).
    """
    rows, players, _ = present.shape
    gains, products = np.empty((players, LANES)), np.empty((rules.size[-1], LANES))
    most = 0
    for row in range(rows):
        for player in range(players):
            store(gains, player, 0.0)
        for reference in range(len(absent)):
            own, other = row * players, reference * players
            spread = blank(gains)
            for player in range(players):
                a, b = load(present, own + player), load(absent, other + player)
                larger = above(a, b)
                spread += 1.0 - select(larger, b, a) / select(larger, a, b)
            rule = 0
            while above(spread, rules.spread[rule]):
                rule += 1
            count = rules.size[rule]
            most = max(most, count)

            for node in range(count):
                t, rest = rules.nodes[rule, node], rules.nodes[rule, count - 1 - node]
                product = blank(gains) + 1.0
                for player in range(players):
                    factor = t * load(present, own + player) + rest * load(absent, other + player)
                    product = product * factor
                store(products, node, product * (rules.weights[rule, node] * shares[reference]))

            for player in range(players):
                a, b = load(present, own + player), load(absent, other + player)
                total = blank(gains)
                # Mirrored nodes share a division, which costs as much as all the rest.
                for node in range(count // 2):
                    t, rest = rules.nodes[rule, node], rules.nodes[rule, count - 1 - node]
                    low, high = t * a + rest * b, rest * a + t * b
                    mixed = load(products, node) * high + load(products, count - 1 - node) * low
                    total += mixed / (low * high)
                if count % 2:
                    total += load(products, count // 2) / (0.5 * (a + b))
                store(gains, player, load(gains, player) + total * (a - b))

        for output in range(len(weights)):
            for player in range(players):
                weighted = 0.0
                for lane in range(LANES):
                    weighted += gains[player, lane] * weights[output, lane]
                values[row, output, player] += weighted
    return most


def interactions(present: Array, absent: Array, weights: Array, rules: Rules) -> Array:
    """(outputs, players, players) for factors of (players, games); the diagonal means nothing."""
    difference = present - absent
    spread = (np.abs(difference) / np.maximum(present, absent)).sum(axis=0).max()
    rule = np.searchsorted(rules.spread, spread)
    nodes, node_weights = quadrature.rule(int(rules.size[rule]))
    pairs = np.zeros((len(weights), len(present), len(present)))
    for t, rest, weight in zip(nodes, nodes[::-1], node_weights, strict=True):
        factors = t * present + rest * absent
        slopes = difference / factors
        pairs += (slopes * (0.5 * weight * weights * factors.prod(axis=0))[:, None]) @ slopes.T
    return pairs
