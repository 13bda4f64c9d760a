"""Users' names as a figure shows them: as text, short enough for a phone, and told apart.

Lengths are in cells, of which a Japanese letter takes two.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

from rich.cells import cell_len

from daskshap.report.direction import isolated

LINE = 19  # of a name that is wrapped
BREAK = "<br>"
_TAIL = 6
# Plotly reads tags, entities and %{...} in text.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})


def literal(text: object) -> str:
    return isolated(str(text), lambda part: part.translate(_ENTITIES), "\u2067", "\u2069")


def shortened(names: Iterable[object], most: int, among: Iterable[object] = ()) -> list[str]:
    """Each differs from the others, and from those `among` which it is that are not shown."""
    whole = [str(name) for name in names]
    shown = _shortened(tuple(dict.fromkeys([*map(str, among), *whole])), most)
    return [shown[name] for name in whole]


def wrapped(name: str) -> str:
    """On two lines if it is long, between two words where it can be."""
    if cell_len(name) <= LINE:
        return literal(name)

    def longer_line(at: int) -> int:
        return max(cell_len(name[:at]), cell_len(name[at:]))

    gaps = [found.end() for found in re.finditer(r"[ _./=-]|[a-z](?=[A-Z])", name)]
    places = [at for at in gaps if longer_line(at) <= LINE + 2] or range(len(name))
    at = min(places, key=longer_line)
    return literal(name[:at]) + BREAK + literal(name[at:])


@lru_cache(32)
def _shortened(names: tuple[str, ...], most: int) -> dict[str, str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for name in names:
        alike[_without_middle(name, most)].append(name)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        shown |= dict(zip(group, _told_apart(group, most) if group[1:] else [short], strict=True))
    return shown


def _without_middle(name: str, most: int) -> str:
    if cell_len(name) <= most:
        return name
    return f"{_start(name, most - _TAIL - 1)}…{_start(name[::-1], _TAIL)[::-1]}"


def _told_apart(names: list[str], most: int) -> list[str]:
    """Each keeps its beginning, and the place where it parts from the one that is most like it."""
    ordered, shown = sorted(names), []
    for name in names:
        at = ordered.index(name)
        neighbours = [*ordered[max(at - 1, 0) : at], *ordered[at + 1 : at + 2]]
        parting = max(_parting(name, other) for other in neighbours)
        cut = f"{_start(name, most // 3)}…{name[max(parting - 2, 0) :]}"
        shown.append(cut if cell_len(cut) <= most else f"{_start(cut, most - 1)}…")
    if len(set(shown)) == len(shown):
        return shown
    return [f"{_start(each, most - 4)} #{at}" for at, each in enumerate(shown, 1)]


def _parting(name: str, other: str) -> int:
    return next(at for at, (a, b) in enumerate(zip_longest(name, other)) if a != b)


def _start(text: str, cells: int) -> str:
    text = text[:cells]
    while cell_len(text) > cells:
        text = text[:-1]
    return text
