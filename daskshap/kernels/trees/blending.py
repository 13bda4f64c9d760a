"""Tables of several backgrounds at once, each row with its own share of each.

A key's entries for all backgrounds lie side by side, so keys are found once, and the sums are
touched once. Time goes to fetching entries. So those of backgrounds that count for little are
rounded to float32, and two of them fill a cache line.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array, slices
from daskshap.kernels import entries, simd
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH, add_columns, blank_entry, load_entry, store_entry
from daskshap.kernels.simd import WORD, Vector
from daskshap.kernels.trees.filling import Leaf, fill, leaf_room
from daskshap.kernels.trees.groups import MOST_ENTRIES, MOST_TABLES
from daskshap.kernels.trees.lookups import KEYS, TILE, Layout, group_keys
from daskshap.kernels.trees.parts import MOST_BITS
from daskshap.kernels.trees.routing import widened
from daskshap.kernels.trees.tables import Tables

_SLIGHT = 0.02  # of a row's weights; float32 then errs by about 1e-9 of its values
_MOST_LINES = 8  # of a key at once, so that a group's tables stay in the cache

_load_pair, _, _blank_pair = simd.accessors(lambda dtype: Vector(dtype, 2 * WIDTH))


def blended(kernels: list[Tables], answers: Array, shares: Array) -> Array:
    """(players, rows), for (rows, backgrounds) shares. The weightier backgrounds come first."""
    rows, ensemble = len(shares), kernels[0].ensemble
    key, layout = kernels[0].layouts.of(rows, None)
    answers, width = widened(answers, WIDTH), ensemble.lines(None)
    sums = entries.blank_sums(width, answers.shape[1] * WORD, np.float64)
    starts = layout.groups.lines % len(sums) * sums.shape[1]
    room = entries.zeros(MOST_ENTRIES * (_MOST_LINES + 1), np.float64)
    for wide, narrow in _turns(len(kernels), _weighty(kernels, shares)):
        chosen = [*wide, *narrow]
        weights = np.array([kernels[at].weights(key, layout) for at in chosen])
        own = np.zeros((sums.shape[1], len(chosen) + 1))
        own[:rows, :-1] = shares[:, chosen]
        leaf = leaf_room(np.float64)
        _add(ensemble.splits, layout, weights, len(wide), own, answers, leaf, room, starts, sums)
    return sums[:width, :rows]


def _weighty(kernels: list[Tables], shares: Array) -> int:
    """How many of the first backgrounds need float64."""
    if kernels[0].dtype == "float32":
        return 0
    sizes = np.abs(shares) * [np.abs(x.background.weights).sum() for x in kernels if x.background]
    tails = np.cumsum(sizes[:, ::-1], axis=1)[:, ::-1]
    return int((tails > _SLIGHT * tails[:, :1]).any(axis=0).sum())


def _turns(count: int, weighty: int) -> list[tuple[list[int], list[int]]]:
    """The backgrounds of each turn: those in float64, and those in float32."""
    lines = [[at] for at in range(weighty)]
    lines += [list(range(at, min(at + 2, count))) for at in range(weighty, count, 2)]
    turns = [
        [at for line in lines[some] for at in line] for some in slices(len(lines), _MOST_LINES)
    ]
    return [([x for x in own if x < weighty], [x for x in own if x >= weighty]) for own in turns]


@compiled
def _add(
    splits: Any,
    layout: Layout,
    weights: Any,
    wide: int,
    shares: Any,
    answers: Any,
    leaf: Leaf,
    room: Any,
    starts: Any,
    sums: Any,
) -> None:
    groups, lines = layout.groups, wide + (len(weights) - wide + 1) // 2
    scratch, tables = room[:MOST_ENTRIES], room[MOST_ENTRIES:]
    halves = tables.view(np.float32)
    sizes = np.array([1 << part.bits for part in layout.parts])
    ends = np.cumsum(sizes)
    planes = np.empty((MOST_BITS, WIDTH), np.uint64)
    keys = np.empty(MOST_TABLES * KEYS, np.uint16)
    totals = np.empty((TILE, WIDTH))
    for group in range(len(groups.lines)):
        first = 0
        for table in range(groups.start[group], groups.start[group + 1]):
            number = groups.part[table]
            part, size = layout.parts[number], sizes[number]
            for at in range(2 * lines - wide):
                if at < len(weights):  # a spare half is a copy, whose share is 0
                    counted = weights[at, ends[number] - size : ends[number]]
                    fill(splits, part, layout.terms, layout.columns[table], counted, leaf, scratch)
                _deal(scratch, size, first * lines, lines, at, wide, tables, halves)
            first += size
        for tile in range(answers.shape[1] // WIDTH):
            count = group_keys(layout, group, answers, tile, planes, keys)
            _look_up(tables, halves, lines, wide, keys, count, shares, tile * TILE, totals)
            for row in range(0, TILE, entries.stack_rows(totals)):
                stack = entries.load_stack(totals, row // entries.stack_rows(totals))
                add_columns(stack, sums, starts[group], tile * TILE + row)


@inlined
def _deal(
    table: Any, size: int, first: int, lines: int, at: int, wide: int, tables: Any, halves: Any
) -> None:
    """Put one background's entries in their places among the others'."""
    for key in range(size):
        line = first + key * lines
        if at < wide:
            store_entry(tables, line + at, load_entry(table, key))
        else:
            store_entry(halves, 2 * line + wide + at, entries.narrowed(load_entry(table, key)))


@inlined
def _look_up(
    tables: Any,
    halves: Any,
    lines: int,
    wide: int,
    keys: Any,
    count: int,
    shares: Any,
    first: int,
    totals: Any,
) -> None:
    """Four rows at a time, which hides the latency of their sums."""
    for row in range(0, TILE, 4):
        totals_a = totals_b = totals_c = totals_d = blank_entry(tables)
        for line in range(wide):
            a = b = c = d = blank_entry(tables)
            for at in range(row, count * KEYS, KEYS):
                a += load_entry(tables, _line(keys, at, lines) + line)
                b += load_entry(tables, _line(keys, at + 1, lines) + line)
                c += load_entry(tables, _line(keys, at + 2, lines) + line)
                d += load_entry(tables, _line(keys, at + 3, lines) + line)
            totals_a += a * _share(shares, first + row, line)
            totals_b += b * _share(shares, first + row + 1, line)
            totals_c += c * _share(shares, first + row + 2, line)
            totals_d += d * _share(shares, first + row + 3, line)
        for line in range(wide, lines):
            e = f = g = h = _blank_pair(halves)
            for at in range(row, count * KEYS, KEYS):
                e += _load_pair(halves, _line(keys, at, lines) + line)
                f += _load_pair(halves, _line(keys, at + 1, lines) + line)
                g += _load_pair(halves, _line(keys, at + 2, lines) + line)
                h += _load_pair(halves, _line(keys, at + 3, lines) + line)
            totals_a += _both(e, shares, first + row, 2 * line - wide)
            totals_b += _both(f, shares, first + row + 1, 2 * line - wide)
            totals_c += _both(g, shares, first + row + 2, 2 * line - wide)
            totals_d += _both(h, shares, first + row + 3, 2 * line - wide)
        store_entry(totals, row, totals_a)
        store_entry(totals, row + 1, totals_b)
        store_entry(totals, row + 2, totals_c)
        store_entry(totals, row + 3, totals_d)


@inlined
def _line(keys: Any, at: int, lines: int) -> Any:
    return (np.int64(keys[np.uint64(at)]) >> 3) * lines


@inlined
def _share(shares: Any, row: int, background: int) -> Any:
    return shares[np.uint64(row), np.uint64(background)]


@inlined
def _both(pair: Any, shares: Any, row: int, background: int) -> Any:
    first, second = entries.widened_halves(pair)
    return first * _share(shares, row, background) + second * _share(shares, row, background + 1)
