"""Pack parts' tables into *groups* that have at most eight columns between them.

A column is a line of the sums: a player, or a pair of them. A row's entries of one group add up
in registers, so the sums are touched once per group. A part with more columns has several tables.
"""

from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH
from daskshap.kernels.simd import WORD, count_bits
from daskshap.kernels.trees.ensemble import NONE

MOST_ENTRIES = 2**16 // WIDTH  # of a group, so that a key fits 16 bits
MOST_TABLES = 24  # of a group, so that a tile's keys stay in the L1 cache
_TRIED = 1024  # of the latest groups


class Groups(NamedTuple):
    lines: Array  # (groups, WIDTH), with NONE where a lane is spare
    start: Array  # of each group's tables, and the end of the last
    part: Array  # of each table
    lanes: Array  # that each table fills, as bits


@compiled
def pair_lines(parts: Any, players: Any, slot: Any) -> tuple[Array, Array]:
    """Each part's range of lines, and the lines, for interactions."""
    ranges, room = np.empty((len(parts), 2), np.int64), 0
    for part in parts:
        room += (part.players[1] - part.players[0]) ** 2 // 2
    lines, count = np.empty(room, np.int64), 0
    for number, part in enumerate(parts):
        ranges[number, 0] = count
        for i in range(part.players[0], part.players[1]):
            for j in range(part.players[0], i):
                if slot[players[i], players[j]] != NONE:
                    lines[count] = slot[players[i], players[j]]
                    count += 1
        ranges[number, 1] = count
    return ranges, lines[:count]


def grouped(ranges: Array, lines: Array, bits: Array) -> Groups:
    """Each part has a range of `lines`."""
    counts = -(-(ranges[:, 1] - ranges[:, 0]) // WIDTH)
    part = np.repeat(np.arange(len(ranges)), counts)
    first = ranges[part, 0] + WIDTH * (np.arange(len(part)) - (np.cumsum(counts) - counts)[part])
    size = np.minimum(ranges[part, 1] - first, WIDTH)
    order = np.argsort(-size, kind="stable")  # the small ones fill the gaps
    part, first, size = part[order], first[order], size[order]
    members, group, lanes = _pack(lines, first, size, 1 << bits[part])
    order = np.argsort(group, kind="stable")
    start = np.searchsorted(group[order], np.arange(len(members) + 1))
    return Groups(members, start, part[order], lanes[order])


@compiled
def _pack(lines: Any, first: Any, size: Any, entries: Any) -> Any:
    """Each table joins the group to which it adds the fewest columns."""
    tables, groups = len(first), 0
    members, marks = np.full((tables, WIDTH), NONE), np.zeros(tables, np.uint64)
    columns, count = np.zeros(tables, np.int64), np.zeros(tables, np.int64)
    taken = np.zeros(tables, np.int64)
    group_of, lanes = np.empty(tables, np.int64), np.zeros(tables, np.uint64)
    for table in range(tables):
        own, mark = lines[first[table] : first[table] + size[table]], np.uint64(0)
        for line in own:  # a bit for each line, which rules most groups out at a glance
            mark |= np.uint64(1) << np.uint64(line % WORD)
        best, fewest = groups, WIDTH + 1
        for group in range(max(0, groups - _TRIED), groups):
            limit = min(fewest - 1, WIDTH - columns[group])
            if count_bits(np.uint64(mark & ~marks[group])) <= limit:
                has_room = (
                    count[group] < MOST_TABLES and taken[group] + entries[table] <= MOST_ENTRIES
                )
                added = _absent(own, members, group)
                if has_room and added <= limit:
                    best, fewest = group, added
        groups += best == groups
        for line in own:
            lane = 0
            while lane < columns[best] and members[best, lane] != line:
                lane += 1
            members[best, lane], columns[best] = line, max(columns[best], lane + 1)
            lanes[table] |= np.uint64(1 << lane)
        group_of[table] = best
        marks[best] |= mark
        count[best] += 1
        taken[best] += entries[table]
    return members[:groups], group_of, lanes


@inlined
def _absent(lines: Any, members: Any, group: int) -> int:
    count = len(lines)
    for at in range(len(lines)):
        for lane in range(WIDTH):
            count -= members[np.uint64(group), lane] == lines[at]
    return count
