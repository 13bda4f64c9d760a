"""Numbers such as -999, which may have stood for a missing value when a model was trained."""

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.trees.tree import LEAF, Tree
from daskshap.models.schema import Schema

_NINES = [10**digits - 1 for digits in range(2, 10)]
_LOW = [-each for each in _NINES]
_HIGH = _NINES[1:]
_LEAST_SHARE = 0.01
_LEAST_ROWS = 3


def suspects(trees: list[Tree], schema: Schema) -> dict[int, tuple[int, ...]]:
    """For each feature that the trees split on, those that lie far beyond all of its splits."""
    count = len(schema.features)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    for tree in trees:
        real = (tree.left != LEAF) & (np.abs(tree.threshold) < 1e30)
        np.minimum.at(lowest, tree.feature[real], tree.threshold[real])
        np.maximum.at(highest, tree.feature[real], tree.threshold[real])
    return {
        at: (*(x for x in _LOW if x / 2 < lowest[at]), *(x for x in _HIGH if x / 2 > highest[at]))
        for at in np.flatnonzero(np.isfinite(lowest)).tolist()
        if schema.features[at].kind == "number"
    }


def sentinel_in(columns: Array, suspected: dict[int, tuple[int, ...]]) -> tuple[int, int] | None:
    """A feature and its sentinel, which is its least or greatest number in (features, rows)."""
    if not columns.size:
        return None
    least, greatest = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    for at in np.flatnonzero((least <= _LOW[0]) | (greatest >= _HIGH[0])).tolist():
        own = suspected.get(at, ())
        if least[at] < 0 and least[at] in own:
            return at, int(least[at])
        # A price or a count is 999 now and then.
        often = max(_LEAST_ROWS, _LEAST_SHARE * columns.shape[1])
        if greatest[at] in own and (columns[at] == greatest[at]).sum() >= often:
            return at, int(greatest[at])
    return None
