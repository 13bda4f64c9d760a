"""When each version of the model was the one that explained the rows."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

from daskshap.reducers.versions import Versions


class Term(NamedTuple):
    """From the time of its first row to that of its last. After a rollback, a version has two."""

    first: int
    last: int
    version: int


def terms_of(versions: Versions) -> list[Term]:
    if not versions.whole.layout.window:
        return []
    windows: dict[int, list[tuple[int, Term]]] = defaultdict(list)
    largest = set()
    for version in versions.each:
        summary, own = version.summary, []
        cells = summary.windowed()
        times, rows = summary.tallies.distributions[cells, -1], summary.tallies.rows[cells]
        for at, start in enumerate(summary.windows[cells].tolist()):
            if times.low[at] <= times.high[at]:
                own.append(
                    (rows[at], Term(int(times.low[at]), int(times.high[at]), version.number))
                )
                windows[start].append(own[-1])
        largest |= {max(own)[1]} if own else set()
    pieces = [x for start in sorted(windows) for x in _in_window(windows[start], largest)]
    runs = (list(run) for _, run in groupby(pieces, lambda piece: piece.version))
    return [Term(run[0].first, run[-1].last, run[0].version) for run in runs]


def _in_window(found: list[tuple[int, Term]], largest: set[Term]) -> list[Term]:
    """Rows strewn among another version's came late, unless they are the most that theirs has."""
    main = max(found)[1]
    pieces: list[Term] = []
    for piece in sorted(term for _, term in found):
        is_among = main.first < piece.last and piece.first < main.last
        if is_among and piece != main and piece not in largest:
            continue
        around = pieces[-1] if pieces and piece.last < pieces[-1].last else None
        if around is None:
            pieces.append(piece)
        else:  # it took over and gave way again within the window
            earlier = around._replace(last=max(around.first, piece.first - 1))
            pieces[-1:] = [earlier, piece, around._replace(first=piece.last + 1)]
    return pieces
