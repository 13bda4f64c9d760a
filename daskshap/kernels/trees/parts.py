"""Cut trees into *parts*: neighbouring leaves whose values one short key decides.

A key has one bit for each player above the part, set if the row passes all its splits there, and
one for each distinct question within the part, set if the row goes left.
"""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.compiler import compiled, inlined
from daskshap.kernels.entries import WIDTH
from daskshap.kernels.trees.ensemble import LONG_PATH, NONE

MOST_BITS = LONG_PATH

PART = np.dtype(
    [
        ("first", np.int64),  # it has the leaves of the splits from `first` to before `end`
        ("end", np.int64),
        ("top", np.int64),  # the lowest split that they are all below
        ("bits", np.int64),
        ("leaves", np.int64),
        ("terms", np.int64, 2),  # a range of them
        ("players", np.int64, 2),
    ]
)
# A bit of a key is the AND of its terms.
TERM = np.dtype(
    [("flip", np.uint64), ("question", np.int64), ("bit", np.int64), ("player", np.int64)]
)


@compiled
def cut(splits: Any, questions: int, players: int, lookup: Any) -> Array:
    """The cheapest parts, where `lookup` has the cost of a table by its number of players.

       The unit is one leaf's work on one entry.
    Every path must have fewer than MOST_BITS players.
    """
    cost, last = np.full(len(splits) + 1, np.inf), np.zeros(len(splits) + 1, PART)
    asked, playing = np.full(questions, NONE), np.full(players, NONE)
    cost[0] = 0
    for first in range(len(splits)):
        if cost[first] == np.inf:
            continue
        if splits[first].branches == 2:
            if cost[first] < cost[first + 1]:
                cost[first + 1], last[first + 1] = cost[first], last[first]
            continue
        _offer_parts(splits, first, lookup, asked, playing, cost, last)
    chosen, count, end = np.empty(len(splits), np.int64), 0, len(splits)
    while end > 0 and last[end].leaves:
        chosen[count], end, count = end, last[end].first, count + 1
    return last[chosen[:count][::-1]]


@inlined
def _offer_parts(
    splits: Any, first: int, lookup: Any, asked: Any, playing: Any, cost: Any, last: Any
) -> None:
    """Try each part that starts at `first`. `asked` and `playing` mark what it has with `first`."""
    top, own, leaves, players, edge = first, 0, 0, 0, splits[first].parent
    while edge != NONE:
        players += _is_new(playing, splits[edge >> 1].player, first)
        edge = splits[edge >> 1].parent
    most_players = -(-splits[first].distinct // WIDTH) * WIDTH
    for index in range(first, len(splits)):
        while index >= splits[top].end:
            if splits[top].parent == NONE:
                return
            top = splits[top].parent >> 1
            own += _is_new(asked, splits[top].question, first)
        own += _is_new(asked, splits[index].question, first)
        players += _is_new(playing, splits[index].player, first)
        leaves += 2 - splits[index].branches
        bits = own + (0 if splits[top].parent == NONE else splits[splits[top].parent >> 1].distinct)
        if bits > MOST_BITS or players > most_players:
            return
        total = cost[first] + (lookup[min(players, WIDTH)] + (leaves << bits)) * (
            most_players // WIDTH
        )
        if splits[index].branches < 2 and total < cost[index + 1]:
            cost[index + 1], part = total, last[index + 1]
            part.first, part.end, part.top = first, index + 1, top
            part.bits, part.leaves = bits, leaves


@inlined
def _is_new(marks: Any, at: int, mark: int) -> bool:
    new, marks[at] = marks[at] != mark, mark
    return new  # type: ignore[no-any-return]


@compiled
def describe(splits: Any, parts: Any, depth: int) -> tuple[Array, Array]:
    """The terms and the players of all parts, each of which gets its ranges of them."""
    terms = np.empty(len(parts) * (depth + MOST_BITS), TERM)
    players = np.empty(len(parts) * 2 * WIDTH, np.int64)
    used = playing = 0
    for part in parts:
        part.terms[0], part.players[0] = used, playing
        edge = splits[part.top].parent
        while edge != NONE:
            split = splits[edge >> 1]
            at, playing = _place(players, part.players[0], playing, split.player)
            term = terms[used]
            term.flip, term.question = (~split.flip if edge & 1 else split.flip), split.question
            term.bit, term.player = at - part.players[0], split.player
            edge, used = split.parent, used + 1
        own, bit = used, playing - part.players[0]
        for index in range(part.top, part.end):
            split = splits[index]
            if split.end > part.first:  # else all of its leaves are an earlier part's
                _, playing = _place(players, part.players[0], playing, split.player)
                known = False
                for at in range(own, used):
                    known |= terms[at].question == split.question
                if not known:
                    term = terms[used]
                    term.flip, term.question, term.bit, term.player = 0, split.question, bit, NONE
                    used, bit = used + 1, bit + 1
        part.terms[1], part.players[1] = used, playing
    return terms[:used], players[:playing]


@inlined
def _place(listed: Any, start: int, end: int, item: int) -> tuple[int, int]:
    """Where the item is in a stretch of a list, which grows if need be; and the stretch's end."""
    for at in range(start, end):
        if listed[at] == item:
            return at, end
    listed[end] = item
    return end, end + 1


@inlined
def passing_bit(splits: Any, part: Any, terms: Any, edge: int) -> tuple[int, int]:
    """The bit of the key that decides whether a row passes an edge, and its value if it does."""
    split, above = splits[edge >> 1], edge >> 1 < part.top
    for at in range(part.terms[0], part.terms[1]):
        term = terms[at]
        if above and term.player == split.player:
            return term.bit, 1
        if not above and term.player == NONE and term.question == split.question:
            return term.bit, int((edge & 1) == (split.flip != 0))
    return 0, 0
