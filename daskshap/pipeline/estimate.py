"""What a plan will cost, measured on its first rows."""

from __future__ import annotations

import io
import time
from contextlib import closing, suppress

import pyarrow.parquet as pq

from daskshap.errors import InputError, naming
from daskshap.logs import counted, duration
from daskshap.pipeline.plan import FILE_SECONDS, Plan
from daskshap.pipeline.shard import Shard
from daskshap.reducers.summary import summarise
from daskshap.tables.types import read_spelt

_TRIAL_SECONDS = 0.1


def outline(plan: Plan) -> str:
    reused, files = plan.rows - plan.new_rows, len({each.file for each in plan.ledger.pieces})
    return (
        f"{counted(plan.rows, 'row')} in {counted(files, 'file')}: {plan.new_rows:,} to explain in "
        f"{counted(len(plan.shards), 'shard')}, {reused:,} to reuse."
    )


def estimate(plan: Plan, workers: int) -> str:
    work, calls = plan.work, plan.work.attributor.method.calls_per_row * plan.new_rows
    with suppress(*[InputError] * (work.data.on_error == "skip")):
        seconds, size = _trial(plan)
        total = seconds * plan.new_rows + FILE_SECONDS * len(plan.pieces)
        workers = max(1, min(workers, len(plan.shards)))
        return (
            (f"At most {calls:,} model calls (rows predicted). " if calls else "")
            + f"Estimated time: {duration(total / workers)} on {counted(workers, 'worker')}."
            + (
                f" Estimated size: {size * plan.new_rows / 1e6:,.1f} MB of values."
                if work.stores_values
                else ""
            )
        )
    return "No estimate: the first file is one to skip."


def _trial(plan: Plan) -> tuple[float, float]:
    """Seconds and bytes per row. It also compiles the kernels once, for local workers to load."""
    work, piece = plan.work, max(plan.pieces[:100], key=lambda each: each.rows)
    kept = read_spelt(plan.ledger.types or "")
    with naming(str(piece.file)), closing(Shard(work, kept).read(piece)) as batches:  # type: ignore[type-var]
        whole, bound = next(batches)
        count = max(1, int(_TRIAL_SECONDS / work.row_seconds))
        table, rows = whole[:count], bound[:count]
        # The row count picks the kernel, so the untimed turn that compiles it needs as many rows.
        for _ in range(2):
            started = time.perf_counter()
            explained = work.attributor.explain(rows)
            summarise(work.attributor, work.layout, rows, explained, table)
    pq.write_table(
        work.attributor.table(table.select(kept.names), explained),
        sink := io.BytesIO(),
        use_dictionary=False,
    )
    seconds = time.perf_counter() - started
    stored = pq.read_metadata(sink).row_group(0)
    size = sum(stored.column(at).total_compressed_size for at in range(stored.num_columns))
    return seconds / len(rows), size / len(rows)
