"""What a plan will do, and what that will cost, measured on a few of its rows."""

import io
import time
from contextlib import closing

import pyarrow.parquet as pq

from daskshap.errors import InputError, naming
from daskshap.logs import counted, duration
from daskshap.pipeline.plan import Plan
from daskshap.pipeline.prepared import FILE_SECONDS, PreparedJob
from daskshap.pipeline.shard import Shard

_TRIAL_SECONDS = 0.1


def outline(plan: Plan) -> str:
    reused, files = plan.rows - plan.new_rows, len({each.file for each in plan.ledger.pieces})
    waiting = plan.unlabelled_rows
    return (
        f"{counted(plan.rows, 'row')} in {counted(files, 'file')}: {plan.new_rows:,} to explain in "
        f"{counted(len(plan.shards), 'shard')}, {reused:,} to reuse."
        + f" Without a label yet, and left for later: {counted(waiting, 'row')}."
        * bool(waiting)
    )


def estimate(job: PreparedJob, plan: Plan, workers: int) -> str:
    try:
        seconds, size = _trial(job, plan)
    except InputError:
        if job.data.on_error == "fail":
            raise
        return "No estimate: the file that was tried is one to skip."
    total = seconds * plan.new_rows + FILE_SECONDS * len(plan.pieces)
    workers = max(1, min(workers, len(plan.shards)))
    said = f"Estimated time: {duration(total / workers)} on {counted(workers, 'worker')}."
    if calls := job.task.method.calls_per_row * plan.new_rows:
        said = f"At most {calls:,} model calls (rows predicted). {said}"
    if job.stores_values:
        said += f" Estimated size: {size * plan.new_rows / 1e6:,.1f} MB of values."
    return said


def _trial(job: PreparedJob, plan: Plan) -> tuple[float, float]:
    """Seconds and bytes per row. It also compiles the kernels once, for local workers to load."""
    shard, piece = Shard(job, plan.kept), max(plan.pieces[:100], key=lambda each: each.rows)
    with naming(str(piece.file)), closing(shard.read(piece)) as tables:  # type: ignore[type-var]
        table = next(tables)[: max(1, int(_TRIAL_SECONDS / job.row_seconds))]
        # The row count picks the kernel, so the untimed turn that compiles it needs as many rows.
        for _ in range(2):
            started = time.perf_counter()
            [output] = shard.task.run([table])
    size = 0
    if job.stores_values:
        pq.write_table(output.values, sink := io.BytesIO(), use_dictionary=False)
        stored = pq.read_metadata(sink).row_group(0)
        size = sum(stored.column(at).total_compressed_size for at in range(stored.num_columns))
    return (time.perf_counter() - started) / len(table), size / len(table)
