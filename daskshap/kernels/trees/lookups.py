"""The inner loop of the tables: each row finds its keys, and adds up their entries."""

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import (
    WIDTH,
    add_columns,
    load_entry,
    look_up,
    stack_rows,
    store_entry,
)
from daskshap.kernels.simd import WORD, blank, prefetch, select, store
from daskshap.kernels.trees.filling import Leaf, fill
from daskshap.kernels.trees.groups import MOST_TABLES, Groups
from daskshap.kernels.trees.parts import MOST_BITS

TILE = WIDTH * WORD  # rows whose answers to one question fill an entry
_STRETCH = 2  # tiles that go through one group before the next
KEYS = TILE + WORD  # a table's room for keys: at a power of two, all would share a few cache sets
_ALL_ROWS = np.uint64(2**64 - 1)


class Layout(NamedTuple):
    parts: Array
    terms: Array
    groups: Groups
    columns: Array  # (tables, 2, WIDTH): the players of each lane that it fills
    work: Array  # counts for `Tables.work`


@inlined
def _find_keys(
    part: Any, terms: Any, answers: Any, tile: int, first: int, planes: Any, keys: Any, at: int
) -> None:
    """A tile's keys to a table whose first entry is `first`, from vector `at` of `keys` on."""
    for bit in range(part.bits):
        store_entry(planes, bit, _ALL_ROWS)
    for index in range(part.terms[0], part.terms[1]):
        term = terms[np.uint64(index)]
        place = term.question * (answers.shape[1] // WIDTH) + tile
        prefetch(answers, (place + _STRETCH) * WIDTH)
        passing = load_entry(answers, place) ^ term.flip
        store_entry(planes, term.bit, load_entry(planes, term.bit) & passing)
    for word in range(0, WIDTH, 2):
        low = high = blank(keys) + np.uint16(first * WIDTH)
        step = blank(keys) + np.uint16(WIDTH)
        for bit in range(part.bits):
            low = select(planes[np.uint64(bit), word], low + step, low)
            high = select(planes[np.uint64(bit), word + 1], high + step, high)
            step += step
        store(keys, at + word, low)
        store(keys, at + word + 1, high)


@compiled
def count_keys(parts: Any, terms: Any, answers: Any, weights: Any, totals: Any) -> None:
    planes, keys = np.empty((MOST_BITS, WIDTH), np.uint64), np.empty(TILE, np.uint16)
    start = 0
    for part in parts:
        for tile in range(answers.shape[1] // WIDTH):
            _find_keys(part, terms, answers, tile, 0, planes, keys, 0)
            for row in range(min(TILE, len(weights) - tile * TILE)):
                key = np.uint64(start + keys[row] // WIDTH)
                totals[key] += weights[np.uint64(tile * TILE + row)]
        start += 1 << part.bits


@compiled
def add_blocks(
    splits: Any,
    layout: Layout,
    weights: Any,
    answers: Any,
    leaf: Leaf,
    room: Any,
    starts: Any,
    sums: Any,
) -> None:
    """Fill `room` with as many groups' tables as fit, take all rows through them, and go on."""
    parts, groups = layout.parts, layout.groups
    sizes = np.array([1 << part.bits for part in parts])
    weights_end = np.cumsum(sizes)
    offset = np.zeros(len(groups.part) + 1, np.int64)  # of each table, were they all laid out
    offset[1:] = np.cumsum(sizes[groups.part])
    planes = np.empty((MOST_BITS, WIDTH), np.uint64)
    keys = np.empty(MOST_TABLES * KEYS, np.uint16)
    first, tiles = 0, answers.shape[1] // WIDTH
    while first < len(groups.lines):
        end, origin = first + 1, offset[groups.start[first]]
        while end < len(groups.lines) and offset[groups.start[end + 1]] - origin <= len(room):
            end += 1
        for table in range(groups.start[first], groups.start[end]):
            number, own = groups.part[table], room[offset[table] - origin :]
            if weights is None:
                fill(splits, parts[number], layout.terms, layout.columns[table], None, leaf, own)
            else:
                counted = weights[weights_end[number] - sizes[number] : weights_end[number]]
                fill(splits, parts[number], layout.terms, layout.columns[table], counted, leaf, own)
        for stretch in range(0, tiles, _STRETCH):
            for group in range(first, end):
                own, lines = room[offset[groups.start[group]] - origin :], starts[group]
                for tile in range(stretch, min(stretch + _STRETCH, tiles)):
                    count = group_keys(layout, group, answers, tile, planes, keys)
                    _add_group(own, keys, count, sums, lines, tile)
        first = end


@inlined
def group_keys(layout: Layout, group: int, answers: Any, tile: int, planes: Any, keys: Any) -> int:
    """Returns the number of the group's tables."""
    groups, entry = layout.groups, 0
    count = groups.start[group + 1] - groups.start[group]
    for table in range(count):
        part = layout.parts[groups.part[groups.start[group] + table]]
        _find_keys(part, layout.terms, answers, tile, entry, planes, keys, table * KEYS // WORD)
        entry += 1 << part.bits
    return count  # type: ignore[no-any-return]


@inlined
def _add_group(tables: Any, keys: Any, count: int, sums: Any, starts: Any, tile: int) -> None:
    for row in range(0, TILE, stack_rows(tables)):
        total = look_up(tables, keys, row)
        for table in range(1, count):
            total += look_up(tables, keys, table * KEYS + row)
        add_columns(total, sums, starts, tile * TILE + row)
