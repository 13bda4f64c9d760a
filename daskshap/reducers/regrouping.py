"""What can still be made of a summary when its rows' inputs are gone."""

from dataclasses import replace

import numpy as np

from daskshap.arrays import Array
from daskshap.reducers.cases import Cases
from daskshap.reducers.cells import ALL_ROWS, windows_of
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.new_labels import NewLabels
from daskshap.reducers.sample import Sample
from daskshap.reducers.segments import grouping_of, groupings
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies

_WITHIN = {("hour", "day"), ("hour", "week"), ("hour", "month"), ("day", "week"), ("day", "month")}


def windows_nest(old: Layout, new: Layout) -> bool:
    return old.window == new.window or (old.window, new.window) in _WITHIN


def summarise_alike(old: Layout, new: Layout) -> bool:
    return old.reduce == new.reduce


def regrouped(summary: Summary, to: Layout) -> Summary:
    """In windows that hold its own, and with those of its segments that are still wanted."""
    starts = windows_of(summary.windows, to).tolist()
    old, groups = summary.layout, dict[tuple[int, str], list[int]]()
    wanted = {
        name
        for name, columns in groupings(to.by).items()
        if all(old.bins.get(column) == to.bins.get(column) for column in columns)
    }
    staying = {x for x in summary.segments if x == ALL_ROWS or grouping_of(x, old.by) in wanted}
    for at, (start, (_, segment)) in enumerate(zip(starts, summary.cells, strict=True)):
        if segment in staying:
            groups.setdefault((start, segment), []).append(at)
    cells = sorted(groups)
    states = summary.states | summary.pooled({x: np.array(groups[x]) for x in cells}).states
    if Cases in states:
        states[Cases] = replace(summary[Cases], windows=windows_of(summary[Cases].windows, to))
    states[Glimpses] = _glimpses(summary[Glimpses], to)
    if NewLabels in states:
        states[NewLabels] = summary[NewLabels].regrouped(to)
    if Interactions in states:
        states[Interactions] = _interactions(summary, to)
    return Summary(to, cells, states)


def without_inputs(summary: Summary) -> Summary:
    """Of rows for whose inputs nulls stood in."""
    layout, tallies = summary.layout, summary.tallies
    blank = Tallies.none(layout, len(summary.cells))
    moments, counts = tallies.moments.copy(), tallies.counts.copy()
    moments[:, layout.inputs] = blank.moments[:, layout.inputs]
    counts[:, layout.inputs] = 0
    summary = summary.with_state(
        replace(blank, moments=moments, counts=counts, sizes=tallies.sizes)
    )
    summary = summary.with_state(Glimpses.none(len(layout.features))).without([Cases, NewLabels])
    return without_curves(summary.with_state(summary[Sample].uniform(0)))


def without_curves(summary: Summary) -> Summary:
    """They are not kept by window, so rows that must go cannot be taken out of them."""
    own = summary[Dependence]
    ends = np.full_like(own.low, np.inf)
    return summary.with_state(Dependence(ends, -ends, np.zeros_like(own.sums)))


def with_cells(summary: Summary, chosen: Array) -> Summary:
    own = summary.pooled({summary.cells[at]: np.array([at]) for at in chosen})
    return replace(own, states=summary.states | own.states)


def _glimpses(own: Glimpses, to: Layout) -> Glimpses:
    windows, row_windows = windows_of(own.windows, to), windows_of(own.row_windows, to)
    return Glimpses.merge([replace(own, windows=windows, row_windows=row_windows)])


def _interactions(summary: Summary, to: Layout) -> Interactions:
    own, layout = summary[Interactions], summary.layout
    if (layout.pairs, layout.interaction_rows) != (to.pairs, to.interaction_rows):
        return Interactions.none(to)
    own = replace(own, windows=windows_of(own.windows, to))
    alone = [own[[at]] for at in range(len(own.windows))]
    return Interactions.merge([Interactions.none(to), *alone])
