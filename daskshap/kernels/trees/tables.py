"""TreeSHAP through tables of whole entries, which beat walking the trees on many rows.

Each row costs one load and one add per table. Tables are worked out anew for each batch, a block
at a time: to keep them all would take far more memory, and to fetch them as long as to make them.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.kernels import entries
from daskshap.kernels.entries import WIDTH
from daskshap.kernels.simd import WORD
from daskshap.kernels.trees import parts as cutting
from daskshap.kernels.trees.background import Background
from daskshap.kernels.trees.ensemble import LONG_PATH, NONE, Ensemble
from daskshap.kernels.trees.filling import leaf_room
from daskshap.kernels.trees.groups import MOST_ENTRIES, Groups, grouped, pair_lines
from daskshap.kernels.trees.lookups import TILE, Layout, add_blocks, count_keys
from daskshap.kernels.trees.routing import padded, route, widened

_LEAST_ROWS = 256  # fewer would not repay laying tables out; lanes are good for four times as many
_BLOCK_BYTES = 3 * 2**18  # of tables in use at once; those of their entries that occur fit L2
# What a row pays for a table, by its players, in units of one leaf's work on one entry. Where
# tables often share players, full ones cost more, as they seldom fit into a group. Elsewhere each
# table is a group anyway.
_SHARING = np.array([0.3] * 6 + [0.4, 0.6, 1.0])
_ALONE = np.ones(WIDTH + 1)
_PAIRS = np.array([0.1] * 5 + [0.2, 0.23, 0.4, 0.6])  # more players take several tables
# Nanoseconds for each kind of `Tables.work`.
_PRICES = {
    "float64": np.array([0.8, 1.3, 1.2, 1.5, 50, 7, 0.9, 3e5]),
    "float32": np.array([0.7, 0.5, 0.5, 0.5, 50, 1.8, 1.7, 3e5]),
}


class Layouts:
    """An ensemble's, made when first needed: more rows repay larger tables."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble
        self._made: dict[tuple[int, bool], Layout] = {}

    def of(self, rows: int, slot: Array | None) -> tuple[Any, Layout]:
        """And a key that names it."""
        typical = 2048 if rows < 8192 else Tables.rows_at_once
        if (key := (typical, slot is None)) not in self._made:
            layout = _lay_out(self.ensemble, typical * (_SHARING if slot is None else _PAIRS), slot)
            if slot is None and len(layout.groups.part) < 2 * len(layout.groups.lines):
                layout = _lay_out(self.ensemble, typical * _ALONE, slot)
            self._made[key] = layout
        return key, self._made[key]


class Tables:
    """The game of one ensemble, against its covers or against a background."""

    exact = True
    rows_at_once = 32768

    def __init__(self, layouts: Layouts, dtype: str, background: Background | None = None) -> None:
        self.ensemble, self.layouts = layouts.ensemble, layouts
        self.dtype, self.background = dtype, background
        self.possible = self.ensemble.path_players.max() < LONG_PATH
        self._counted: dict[Any, Array] = {}

    def nanoseconds(self, rows: int, slot: Array | None) -> float:
        if rows < (_LEAST_ROWS if self.background else 4 * _LEAST_ROWS) or not self.possible:
            return np.inf
        return float(self.work(rows, slot) @ _PRICES[self.dtype])

    def work(self, rows: int, slot: Array | None) -> Array:
        tables, groups, leaves, cells, doublings, butterflies = self.layouts.of(rows, slot)[1].work
        lines = self.ensemble.lines(slot)
        whole_tiles = -(-rows // TILE) * TILE
        # Sums that outgrow the caches make each group dearer.
        far = min(1, lines * rows / 2**22)
        by_row = [each * whole_tiles for each in (tables, groups, groups * far, lines)]
        filling = [leaves, cells, butterflies if self.background else doublings]
        return np.array([*by_row, *filling, 1]) / rows  # the last is the call, with its room

    def sums(self, answers: Array, rows: int, slot: Array | None) -> Array:
        key, layout = self.layouts.of(rows, slot)
        weights = self.weights(key, layout) if self.background else None
        answers, width = widened(answers, WIDTH), self.ensemble.lines(slot)
        sums = entries.blank_sums(width, answers.shape[1] * WORD, self.dtype)
        starts = layout.groups.lines % len(sums) * sums.shape[1]
        room = entries.zeros(max(MOST_ENTRIES, _BLOCK_BYTES // sums.itemsize // WIDTH), self.dtype)
        leaf = leaf_room(self.dtype)
        add_blocks(self.ensemble.splits, layout, weights, answers, leaf, room, starts, sums)
        return sums[:width, :rows]

    def weights(self, key: Any, layout: Layout) -> Array:
        """Of the background's rows with each key, part after part."""
        background = self.background
        assert background is not None
        if key in self._counted:
            return self._counted[key]
        totals = np.zeros((1 << layout.parts["bits"]).sum())
        for rows in slices(len(background.weights), self.rows_at_once):
            answers = route(self.ensemble.questions, padded(background.columns[:, rows]))
            weights = background.weights[rows]
            count_keys(layout.parts, layout.terms, widened(answers, WIDTH), weights, totals)
        if background.budget.keeps(totals.nbytes):
            self._counted[key] = totals
        return totals


def _lay_out(ensemble: Ensemble, lookup: Array, slot: Array | None) -> Layout:
    splits, count = ensemble.splits, len(ensemble.players)
    parts = cutting.cut(splits, len(ensemble.questions.feature), count, lookup)
    terms, lines = cutting.describe(splits, parts, ensemble.depth)
    ranges, players = parts["players"], np.tile(np.arange(count), (2, 1))
    if slot is not None:
        ranges, lines = pair_lines(parts, lines, slot)
        players = np.array(np.nonzero(np.triu(slot != NONE)))
    groups = grouped(ranges, lines, parts["bits"])
    of_tables = np.repeat(groups.lines, np.diff(groups.start), axis=0)
    filled = groups.lanes[:, None] >> np.arange(WIDTH, dtype=np.uint64) & np.uint64(1)
    columns = np.where(filled, players[:, of_tables], NONE).transpose(1, 0, 2).copy()
    return Layout(parts, terms, groups, columns, _count_work(splits, parts[groups.part], groups))


def _count_work(splits: Array, parts: Array, groups: Groups) -> Array:
    """`parts` has each table's."""
    players = splits["distinct"].astype(float)
    doublings = (2 - splits["branches"]) * ((players + 1) // 2) * 2**players
    totals = np.cumsum(np.pad([doublings, doublings * players], ((0, 0), (1, 0))), axis=1)
    filling = (totals[:, parts["end"]] - totals[:, parts["first"]]).sum(axis=1)
    cells = (parts["leaves"] << parts["bits"]).sum()
    return np.array([len(parts), len(groups.lines), parts["leaves"].sum(), cells, *filling])
