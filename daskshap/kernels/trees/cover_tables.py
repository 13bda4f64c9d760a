"""Path-dependent TreeSHAP through tables, which beat lanes on shallow trees and many rows.

A leaf's values depend only on the players that a row fails on the way to it. So the quadrature of
`lanes` is done once per pattern that occurs, and rows look their values up.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels import quadrature
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.trees.ensemble import NONE, Ensemble
from daskshap.kernels.trees.lookups import MOST_ROWS, blank_sums, class_buffer, look_up
from daskshap.kernels.trees.patterns import bit_of, classify, failures, find_parts


class CoverTables:
    rows_at_once = MOST_ROWS

    def __init__(self, ensemble: Ensemble, dtype: str) -> None:
        self.ensemble, self.dtype, self.parts = ensemble, dtype, find_parts(ensemble.splits)
        nodes = quadrature.exact_nodes(int(ensemble.splits["distinct"].max()))
        self.rule = np.array(quadrature.rule(nodes))

    def nanoseconds(self, rows: int) -> float:
        """Per row, roughly: a lookup for each bit of each part's key, and a share of the tables."""
        leaves, bits = self.parts[:, 2], self.parts[:, 3]
        entries = leaves * bits * np.minimum(2.0 ** bits.clip(0, 40), rows)
        return float(0.68 * bits.sum() + 7 * entries.sum() / rows)

    def values(self, answers: Array, rows: int) -> Array:
        """Shapley values as (the ensemble's players, rows)."""
        sums = blank_sums(len(self.ensemble.players), rows, self.dtype)
        _add_parts(self.ensemble.splits, self.parts, answers, self.rule, rows, sums)
        return sums[:, :rows]


@compiled
def _add_parts(splits: Any, parts: Any, answers: Any, rule: Any, rows: int, sums: Any) -> None:
    answer_of, (classes, waiting) = np.arange(len(answers)), class_buffer(sums)
    for number, bounds in enumerate(parts):
        part = classify(splits, bounds, answers, answer_of, rows)
        slots = len(part.players)
        table, unit = np.zeros((slots, len(part.keys))), np.empty((len(part.keys), slots))
        shares, terms = np.empty(slots), np.empty((rule.shape[1], slots, 2, 2))
        for index in range(bounds[0], bounds[1]):
            for side in range(splits[index].branches, 2):
                failed, same = failures(splits, part, 2 * index + side)
                _fill_terms(splits, 2 * index + side, part.players, rule[0], shares, terms)
                for each in range(len(same)):
                    if same[each] == each:
                        _integrate(terms, rule[1], failed, each, unit)
                    for slot in range(slots):
                        table[slot, each] += splits[index].value[side] * unit[same[each], slot]
        look_up(table, part.players, part.classes, number, len(parts), classes, waiting, sums)


@inlined
def _fill_terms(splits: Any, edge: int, players: Any, nodes: Any, shares: Any, terms: Any) -> None:
    """A leaf's f and (a − b)/f, by node, slot, and whether the row fails there."""
    for slot in range(len(shares)):
        shares[slot] = 1.0
    while edge != NONE:
        split = splits[edge >> 1]
        for slot in range(len(shares)):
            if players[slot] == split.player:
                shares[slot] *= split.share[edge & 1]
        edge = split.parent
    for node in range(len(nodes)):
        rest = nodes[len(nodes) - 1 - node]
        for slot in range(len(shares)):
            passing = nodes[node] + rest * shares[slot]
            terms[node, slot, 0, 0], terms[node, slot, 0, 1] = passing, (1 - shares[slot]) / passing
            terms[node, slot, 1, 0], terms[node, slot, 1, 1] = rest * shares[slot], -1 / rest


@inlined
def _integrate(terms: Any, weights: Any, failed: Any, index: int, unit: Any) -> None:
    for slot in range(unit.shape[1]):
        unit[index, slot] = 0.0
    for node in range(len(weights)):
        product = weights[node]
        for slot in range(unit.shape[1]):
            product *= terms[node, slot, bit_of(failed, index, slot), 0]
        for slot in range(unit.shape[1]):
            unit[index, slot] += product * terms[node, slot, bit_of(failed, index, slot), 1]
