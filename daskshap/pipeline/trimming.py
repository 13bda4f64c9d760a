"""Take a period's rows out of stored pieces, or all the others, with neither model nor input."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, slices
from daskshap.engines.broadcast import Broadcast
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Trim
from daskshap.pipeline.prepared import FILE_SECONDS, PreparedJob
from daskshap.reducers.cells import ALL_ROWS, times_of
from daskshap.reducers.summary import Summary
from daskshap.store.names import digest
from daskshap.store.records import PieceRecord
from daskshap.tables.types import conformed
from daskshap.times import NO_TIME, Period, within

_PIECES_AT_ONCE = 100


class Trimmed(NamedTuple):
    whole: list[PieceRecord]  # which lose no row
    trims: list[Trim]
    failed: dict[str, str]  # files that cannot be trimmed, and why


def plan_trims(run: OpenRun, pieces: list[PieceRecord], period: Period, inside: bool) -> Trimmed:
    """The rows that stay are those `inside` the period, or those outside it."""
    asked = [Trim(piece, piece, period, inside) for piece in pieces]
    groups = [asked[each] for each in slices(len(asked), _PIECES_AT_ONCE)]
    counts = run.engine.gather(partial(_rows_left, run.shared), groups, FILE_SECONDS * len(asked))
    found = Trimmed([], [], {})
    for trim, rows in zip(asked, (each for group in counts for each in group), strict=True):
        source = trim.source
        if isinstance(rows, str):
            found.failed[source.file] = rows
        elif rows == source.rows:
            found.whole.append(source)
        elif rows:
            key = digest(source.key, period, inside)
            piece = source.model_copy(update={"key": key, "rows": rows})
            found.trims.append(trim._replace(piece=piece))
    return found


def stage_trim(shared: Broadcast[PreparedJob], kept: pa.Schema, task: tuple[Trim, str]) -> None:
    """The task also names the file of the source's values, if there is one."""
    job, (trim, values) = shared.open(), task
    staging, piece = job.staging, trim.piece
    with staging.writing_values(piece.key, kept, piece.model) as write:
        for table in staging.read_values(values) if values else ():
            left = table.filter(_staying_rows(job, trim, table))
            write(conformed(left, kept, job.data.time, job.data.timezone))
    stored = staging.read_summary(staging.piece_name(trim.source.key), job.layout_of(piece.model))
    if isinstance(stored, Summary):
        windows = _staying_windows(trim, stored)
        assert windows is not None
        staging.write_summary(staging.piece_name(piece.key), stored.of_windows(windows))
    else:
        rows = stored.filter(_staying_rows(job, trim, stored))
        staging.write_rows(staging.piece_name(piece.key), rows)


def _rows_left(shared: Broadcast[PreparedJob], trims: list[Trim]) -> list[int | str]:
    """Or why a piece cannot be trimmed."""
    job, found = shared.open(), list[int | str]()
    for trim in trims:
        name, layout = job.staging.piece_name(trim.source.key), job.layout_of(trim.source.model)
        stored = job.staging.summary_if_whole(name, layout)
        if stored is None:
            found.append("its stored results are damaged. Repair them with a run over all its rows")
        elif not isinstance(stored, Summary):
            found.append(int(_staying_rows(job, trim, stored).sum()))
        elif (windows := _staying_windows(trim, stored)) is None:
            found.append(
                f"the period ends or starts within a {layout.window} of its rows, and results are "
                f"summed by {layout.window}. Give whole {layout.window}s"
            )
        else:
            rows = stored.rows_by_window()
            found.append(sum(rows[window] for window in windows.tolist()))
    return found


def _staying_rows(job: PreparedJob, trim: Trim, rows: pa.Table) -> Array:
    return np.asarray(within(times_of(rows, job.layout, len(rows)), trim.period) == trim.inside)


def _staying_windows(trim: Trim, summary: Summary) -> Array | None:
    """None if some window has rows on both sides of an edge."""
    cells = summary.segments[ALL_ROWS]
    windows, times = summary.windows[cells], summary.tallies.distributions[cells, -1]
    start, end = map(float, trim.period)
    inside = (windows != NO_TIME) & (start <= times.low) & (times.high < end)
    outside = (windows == NO_TIME) | (times.high < start) | (end <= times.low)
    if not (inside | outside).all():
        return None
    return np.asarray(windows[inside if trim.inside else outside])
