"""The table's windows as one version of the model sees them, so that like meets like.

Inputs are the same whichever model explained them. Attributions are not: in the windows of other
versions they come from the sample that this one explained, or are unknown.
"""

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring.references import ReferenceWindows
from daskshap.reducers.cells import Cell
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import Summary, merge
from daskshap.reducers.tallies import Tallies
from daskshap.reducers.versions import NEARLY_ALL, Version, Versions
from daskshap.times import NO_TIME

_RECENT = 28  # windows, against which the effect of a new or open break may be measured


def windows_to_sample(versions: Versions, reference: ReferenceWindows) -> list[int]:
    """Those that the latest version needs, and has not explained nearly all of."""
    shares = versions.shares[versions.latest.number].drop(index=NO_TIME, errors="ignore")
    others = shares[shares < NEARLY_ALL]
    recent = others.index[-_RECENT - (reference.last or 0) :]
    fixed = others.index[others.index.isin(reference.windows) & (not reference.last)]
    shared = others.index[others > 1 - NEARLY_ALL]  # which it judges too
    return list(recent.union(fixed).union(shared))


def view_of(versions: Versions, version: Version, windows: Array) -> Summary:
    own, whole = version.summary, versions.whole
    if len(versions.each) == 1:
        return own
    layout, places = own.layout, np.flatnonzero(np.isin(whole.windows, windows))
    cells, starts = [whole.cells[at] for at in places], whole.windows[places]
    nearby = (x.summary for x in versions.each if np.isin(x.summary.windows, windows).any())
    view = _at(merge(inputs_as(each, layout) for each in nearby), cells)
    sample = _at(version.sample, cells) if version.sample else Tallies.none(layout, len(cells))

    is_own = versions.shares[version.number].reindex(starts).to_numpy() >= NEARLY_ALL
    results = slice(layout.predictions.stop)
    for chosen, source in ((is_own, _at(own, cells)), (~is_own, sample)):
        view.moments[chosen, results] = source.moments[chosen, results]
        view.counts[chosen, results] = source.counts[chosen, results]

    # A feature that the others lacked, or whose labels they could not tell.
    judged = versions.owners.reindex(starts).to_numpy() == version.number
    lacking = view.seen < NEARLY_ALL * whole.tallies.effective_rows[places, None]
    nothing = Tallies.none(layout, len(cells))
    for chosen, source in ((judged, nothing), (~judged, sample)):
        cell, feature = np.nonzero(lacking & chosen[:, None])
        for name in Tallies.schema.keys() - {"sizes"}:
            at = cell, feature + (layout.inputs.start if name in ("moments", "counts") else 0)
            getattr(view, name)[at] = getattr(source, name)[at]
    return Summary(layout, cells, {Tallies: view, Interactions: own[Interactions]})


def _at(summary: Summary, cells: list[Cell]) -> Tallies:
    """A copy of its tallies in these cells, which are empty where it lacks them."""
    place = {cell: [at] for at, cell in enumerate(summary.cells)}
    return summary.tallies.pooled([np.array(place.get(cell, []), np.int64) for cell in cells])
