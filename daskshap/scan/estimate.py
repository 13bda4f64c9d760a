"""What a scan will cost, measured on a few of its rows."""

import io
import time
from contextlib import closing
from dataclasses import replace

import pyarrow.parquet as pq

from daskshap.errors import InputError, naming
from daskshap.explainers.checks import Checker
from daskshap.logs import counted, duration
from daskshap.retries import retried
from daskshap.scan.pieces import Piece, read_piece
from daskshap.scan.setup import Setup
from daskshap.scan.shards import Shard, rows_of, seconds_of
from daskshap.task import Task

_TRIAL_SECONDS = 0.1
_LONG_SECONDS = 600
_MORE_WORKERS = "More workers share the rows: see [cluster], and `daskshap submit`"
_FEWER_PAIRS = "reduce.interaction_rows takes the interactions from a sample of the rows"


def listed(shards: list[Shard]) -> list[str]:
    lines = []
    for number, shard in enumerate(shards, 1):
        files = " to ".join(dict.fromkeys([shard[0].name, shard[-1].name]))
        lines.append(f"shard {number}: {rows_of(shard):,} rows of {files}")
    return lines


def estimate(setup: Setup, tasks: list[Task], shards: list[Shard], workers: int) -> str:
    pieces = [piece for shard in shards for piece in shard]
    try:
        trials = [_trial(setup, task, _tried(pieces)) for task in tasks]
    except InputError as error:
        setup.reason_to_skip(error)
        return "No estimate: the file that was tried is one to skip."
    total = seconds_of(pieces, sum(seconds for seconds, _ in trials))
    workers = max(1, min(workers, len(shards)))
    said = f"Estimated time: {duration(total / workers)} on {counted(workers, 'worker')}."
    if calls := sum(task.method.calls_per_row for task in tasks) * rows_of(pieces):
        said += f" About {calls:,} model calls (rows predicted)."
    if size := sum(size for _, size in trials) * rows_of(pieces):
        said += f" Estimated size: {size / 1e6:,.1f} MB of values."
    if total / workers > _LONG_SECONDS:
        ways = [*(way for task in tasks for way in _shortcuts(task)), _MORE_WORKERS]
        said += "".join(["\nTo shorten it:", *(f"\n- {way}." for way in dict.fromkeys(ways))])
    return said


def is_cheap(shards: list[Shard]) -> bool:
    """On an object store, the trial fetches one piece a second time."""
    pieces = [piece for shard in shards for piece in shard]
    tried = _tried(pieces)
    return len(shards) > 1 and (not tried.source.file.remote or tried.rows < rows_of(pieces) / 30)


def _shortcuts(task: Task) -> list[str]:
    layout = task.layout
    all_pairs = layout and layout.pairs is not None and not layout.interaction_rows
    return [*task.method.shortcuts(), *([_FEWER_PAIRS] if all_pairs else [])]


def _tried(pieces: list[Piece]) -> Piece:
    return max(pieces[:100], key=lambda piece: piece.rows)


@retried
def _trial(setup: Setup, task: Task, piece: Piece) -> tuple[float, float]:
    """Seconds and bytes per row. It also compiles the kernels once, for the workers to load."""
    task = replace(task, checker=Checker())  # the run's own must still see its first rows
    with closing(read_piece(setup, piece)) as chunks:  # type: ignore[type-var]
        table = next(chunks).table[: max(1, int(_TRIAL_SECONDS / setup.row_seconds))]
    # The row count picks the kernel, so the untimed turn that compiles it needs as many rows.
    for _ in range(2):
        started = time.perf_counter()
        with naming(str(piece.source.file)):
            [output] = task.run([table])
    size = 0
    if output.values is not None:
        pq.write_table(output.values, sink := io.BytesIO(), use_dictionary=False)
        stored = pq.read_metadata(sink).row_group(0)
        size = sum(stored.column(at).total_compressed_size for at in range(stored.num_columns))
    return (time.perf_counter() - started) / len(table), size / len(table)
