"""What can still be made of a summary when its rows' inputs are gone."""

from dataclasses import replace

import numpy as np

from daskshap.arrays import Array
from daskshap.reducers.cells import ALL_ROWS, windows_of
from daskshap.reducers.dependence import Dependence
from daskshap.reducers.glimpses import Glimpses
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary
from daskshap.reducers.tallies import Tallies

_WITHIN = {("hour", "day"), ("hour", "week"), ("hour", "month"), ("day", "week"), ("day", "month")}


def windows_nest(old: Layout, new: Layout) -> bool:
    return old.window == new.window or (old.window, new.window) in _WITHIN


def summarise_alike(old: Layout, new: Layout) -> bool:
    settings = ("window", "by", "pairs", "interaction_rows")
    return all(getattr(old, name) == getattr(new, name) for name in settings)


def regrouped(summary: Summary, to: Layout) -> Summary:
    """In windows that hold its own, and with those of its segments that are still wanted."""
    starts = windows_of(summary.windows, to).tolist()
    wanted = tuple(f"{name}=" for name in to.by)
    groups: dict[tuple[int, str], list[int]] = {}
    for at, (start, (_, segment)) in enumerate(zip(starts, summary.cells, strict=True)):
        if segment == ALL_ROWS or segment.startswith(wanted):
            groups.setdefault((start, segment), []).append(at)
    cells = sorted(groups)
    tallies = summary.tallies.pooled([np.array(groups[cell]) for cell in cells])
    states = summary.states | {Tallies: tallies}
    states[Glimpses] = _glimpses(summary[Glimpses], to)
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
    summary = summary.with_state(replace(blank, moments=moments, counts=counts))
    summary = summary.with_state(Glimpses.none(len(layout.features)))
    return without_curves(summary.with_state(summary[Sample].uniform(0)))


def without_curves(summary: Summary) -> Summary:
    """They are not kept by window, so rows that must go cannot be taken out of them."""
    own = summary[Dependence]
    ends = np.full_like(own.low, np.inf)
    return summary.with_state(Dependence(ends, -ends, np.zeros_like(own.sums)))


def with_cells(summary: Summary, chosen: Array) -> Summary:
    cells = [summary.cells[at] for at in chosen]
    return replace(summary, cells=cells).with_state(summary.tallies[chosen])


def _glimpses(own: Glimpses, to: Layout) -> Glimpses:
    windows, row_windows = windows_of(own.windows, to), windows_of(own.row_windows, to)
    return Glimpses.merge([replace(own, windows=windows, row_windows=row_windows)])


def _interactions(summary: Summary, to: Layout) -> Interactions:
    own, layout = summary[Interactions], summary.layout
    if (layout.pairs, layout.interaction_rows) != (to.pairs, to.interaction_rows):
        return Interactions.none(to)
    starts = windows_of(own.windows, to)
    alone = [
        Interactions(starts[[at]], own.rows[[at]], own.sums[[at]]) for at in range(len(starts))
    ]
    return Interactions.merge([Interactions.none(to), *alone])
