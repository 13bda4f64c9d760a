"""Pool a reference in which each feature has windows of its own."""

from collections.abc import Sequence

import numpy as np

from daskshap.arrays import Array
from daskshap.kernels.histograms import COUNT, MEAN
from daskshap.reducers.layout import Layout
from daskshap.reducers.tallies import Tallies


def pooled_past(tallies: Tallies, layout: Layout, cells: Array, chosen: Array) -> Tallies:
    """One cell. `chosen` is (cells, players + 1), and its last column is for the outputs."""
    used = chosen.any(axis=1)
    cells, chosen = cells[used], chosen[used]
    if chosen.all():
        return tallies.pooled([cells])
    number: dict[bytes, int] = {}
    choice = np.array([number.setdefault(each.tobytes(), len(number)) for each in chosen.T])
    pooled = tallies.pooled([cells[np.frombuffer(each, bool)] for each in number])
    of_series = np.full(layout.series, choice[-1])
    of_series[layout.attributions] = np.tile(choice[:-1], len(layout.outputs))
    of_series[layout.inputs] = choice[layout.player_of]
    series, features = np.arange(layout.series), np.arange(len(layout.features))
    moments = pooled.moments[of_series, series]
    # The mean output moves with the features' means, so that their shifts still add up to its own.
    moved = (
        moments[layout.attributions, MEAN] - pooled.moments[choice[-1], layout.attributions, MEAN]
    )
    moved = np.where(moments[layout.attributions, COUNT] > 0, moved, 0)
    moments[layout.predictions, MEAN] += moved.reshape(len(layout.outputs), -1).sum(axis=1)
    unseen, seen = (x[choice[layout.player_of], features] for x in (pooled.unseen, pooled.seen))
    return Tallies(moments[None], pooled.counts[of_series, series][None], unseen[None], seen[None])


def stacked(cells: Sequence[Tallies], like: Tallies) -> Tallies:
    parts = [like[np.arange(0)], *cells]
    return Tallies(*(np.concatenate([getattr(x, name) for x in parts]) for name in Tallies.schema))
