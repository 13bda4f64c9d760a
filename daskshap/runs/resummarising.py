"""Summarise a part's rows anew, from their stored values and the inputs that the table still has.

A window that has lost inputs keeps its old summary. If that no longer holds, its rows without
inputs count with their attributions alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.reducers.cases import Cases
from daskshap.reducers.cells import windows_of
from daskshap.reducers.layout import Layout
from daskshap.reducers.regrouping import (
    regrouped,
    windows_nest,
    with_cells,
    without_curves,
    without_inputs,
)
from daskshap.reducers.summary import OF_LABELS, Summary, merge, summarise
from daskshap.reducers.worst import Worst
from daskshap.runs.notices import windows_named
from daskshap.runs.part_rows import UNKNOWN_SEGMENT, PartRows
from daskshap.scan.pieces import Source
from daskshap.scan.setup import Setup


class Resummarised(NamedTuple):
    summary: Summary
    is_partial: bool
    lacking: frozenset[int]  # the windows that miss something which the job asks for
    rows_explained: int


def resummarised(
    setup: Setup,
    version: int,
    rows: PartRows,
    sources: dict[int, Source],
    staying: Array,
    changed: Array,
    old: Summary | None,
) -> Resummarised:
    """`changed` are the rows for which the `old` summary is wrong."""
    view = setup.models[version]
    layout, stored = view.layout, view.stored_layout
    windows = windows_of(rows.numbers["time"], layout)
    valued = rows.valued
    complete = rows.lie_in(sources) & (valued | (version == setup.version))
    lacking = set(np.unique(windows[staying & ~complete]).tolist())
    holding = set() if old is None or not windows_nest(stored, layout) else lacking
    holding = holding - set(np.unique(windows[changed]).tolist())
    remade = staying & ~np.isin(windows, list(holding))
    if (beyond_repair := remade & ~complete & ~valued).any():
        raise _no_values(setup, windows[beyond_repair])

    def summaries() -> Iterator[Summary]:
        if old and holding:
            starts = old.windows[np.isin(windows_of(old.windows, layout), list(holding))]
            yield regrouped(without_curves(old.of_windows(starts)), layout)
        yield from map(summarise, rows.with_inputs(remade & complete, sources, explain=True))
        for batch in rows.without_inputs(remade & ~complete):
            yield _in_known_segments(without_inputs(summarise(batch)))

    summary = merge(summaries())
    return Resummarised(
        summary=summary.with_state(old[Worst]) if old else summary,
        is_partial=bool(lacking),
        lacking=frozenset(lacking if _asks_more(stored, layout) else lacking - holding),
        rows_explained=int((remade & ~valued).sum()),
    )


def relabelled(
    rows: PartRows, sources: dict[int, Source], staying: Array, changed: Array, old: Summary
) -> Summary:
    """With what follows from labels made anew, in the windows of the `changed` rows."""
    windows = windows_of(rows.numbers["time"], rows.layout)
    remade = staying & np.isin(windows, windows[changed])
    old = replace(old, layout=rows.layout)
    has_inputs = rows.lie_in(sources)

    def summaries() -> Iterator[Summary]:
        yield old.without(OF_LABELS)
        if len(others := np.setdiff1d(old.windows, windows[changed])):
            yield old.of_windows(others).only(OF_LABELS)
        for batch in rows.with_inputs(remade & has_inputs, sources, explain=False):
            yield summarise(batch, OF_LABELS)
        for batch in rows.without_inputs(remade & ~has_inputs):
            yield _in_known_segments(summarise(batch, OF_LABELS).without([Cases]))

    return merge(summaries())  # type: ignore[no-any-return]


def _asks_more(old: Layout, new: Layout) -> bool:
    """Whether the new summaries need something of the inputs that the old ones lack."""
    return (
        any(grouping not in old.by for grouping in new.by)
        or any(old.bins.get(column) != edges for column, edges in new.bins.items())
        or new.pairs not in (None, old.pairs)
        or new.weight != old.weight
    )


def _in_known_segments(summary: Summary) -> Summary:
    known = [UNKNOWN_SEGMENT not in segment for _, segment in summary.cells]
    return with_cells(summary, np.flatnonzero(known))


def _no_values(setup: Setup, windows: Array) -> InputError:
    named = windows_named(np.unique(windows).tolist(), setup.layout)
    return InputError(
        f"the summaries of {named} must be made again, but the folder has no values of some rows "
        "there, and their inputs or their model are gone. Nothing has changed. To replace those "
        "windows with what the table has now, use --overwrite with --only for them."
    )
