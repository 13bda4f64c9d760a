"""The cells of a segment or a period, as users name those."""

from typing import Any

import numpy as np

from daskshap import times
from daskshap.arrays import Array
from daskshap.config.sections import edges_of
from daskshap.errors import InputError, listing, suggestion
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.summary import Summary


def cells_in(summary: Summary, group: Any) -> Array:
    """Of a segment, or of a period as a pair or as `START..END`."""
    if not isinstance(group, str) or (".." in group and "=" not in group):
        cells = summary.segments[ALL_ROWS]
        return np.asarray(cells[np.isin(summary.windows[cells], windows_in(summary, group))])
    if group and group in summary.segments:
        return summary.segments[group]
    known = [name for name in summary.segments if name]
    advice = f" There are {listing(known)}." if known else " Segments come from `by`."
    raise InputError(
        f"{group!r} is no segment, and no period such as 2024-01-01..2024-02-01."
        f"{suggestion(group, known) or advice}"
    )


def windows_in(summary: Summary, period: Any) -> Array:
    """It must not cut a window, since summaries know rows only by those."""
    layout, starts = summary.layout, np.unique(summary.windows)
    if isinstance(period, tuple) and not any(period):
        return starts
    if layout.window is None:
        raise InputError("a period needs a time column. Set `time`.")
    edges = times.period_of(edges_of(period, "the period"), layout.timezone) or times.ALWAYS
    for edge in (each for each in edges if not times.is_open(each)):
        [start] = times.window_starts(np.array([edge]), layout.window, layout.timezone)
        if start != edge and start in starts:
            given, nearest = times.edges((edge, start), layout.timezone)
            raise InputError(
                f"the period has an end at {given}, within a {layout.window}. Move it to the start "
                f"of one, such as {nearest}."
            )
    if not (inside := times.within(starts, edges)).any():
        raise InputError(f"no row lies in the period {period!r}. Its end is excluded.")
    return np.asarray(starts[inside])
