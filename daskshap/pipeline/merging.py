"""Step 4: merge the pieces' summaries in a tree of fixed shape, on the workers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from daskshap.arrays import packed, slices
from daskshap.engines.broadcast import Broadcast
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Plan
from daskshap.pipeline.prepared import TASK_SECONDS, PreparedJob
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, merge
from daskshap.retries import retried
from daskshap.store.records import Ledger

_FAN_IN = 32
_SUMMARY_SECONDS = 0.005


def merge_pieces(run: OpenRun, plan: Plan) -> Summary:
    names = _parts(run, plan.ledger)
    while len(names) > _FAN_IN:
        groups = [names[each] for each in slices(len(names), _FAN_IN)]
        seconds = len(names) * _SUMMARY_SECONDS
        names = run.engine.gather(partial(_merge_and_stage, run.shared), groups, seconds)
    summary = retried(_merged, run.prepared, names)
    return _with_interactions(run, summary) if summary.layout.interaction_rows else summary


def _parts(run: OpenRun, ledger: Ledger) -> list[str]:
    """If pieces were only added, the last total stands in for all the old ones."""
    keys = [piece.key for piece in ledger.pieces]
    summed = run.history.summed(keys)
    aside = summed.union(ledger.uncounted)
    names = [run.prepared.staging.piece_name(key) for key in keys if key not in aside]
    return [run.history.summary_name, *names] if summed else names


def _merged(job: PreparedJob, names: list[str]) -> Summary:
    return merge(_summaries(job, names))


def _summaries(job: PreparedJob, names: list[str]) -> Iterator[Summary]:
    """Tiny pieces, which have stored their rows, are explained and reduced together."""
    tiny: dict[pa.Schema, list[pa.Table]] = {}
    for name in names:
        stored = job.staging.read_summary(name, job.layout)
        if isinstance(stored, Summary):
            yield stored
        else:
            tiny.setdefault(stored.schema, []).append(stored)
    for tables in tiny.values():
        for some in packed(tables, len, job.batch_rows):
            [output] = replace(job.task, kept=None).run([pa.concat_tables(some)])
            yield output.summary


def _merge_and_stage(shared: Broadcast[PreparedJob], names: list[str]) -> str:
    job = shared.open()
    target = job.staging.merge_name(names)
    job.staging.write_summary(target, _merged(job, names))
    return target


def _with_interactions(run: OpenRun, summary: Summary) -> Summary:
    """Only now is it known which rows are the sample's."""
    sample = summary[Sample].uniform(summary.layout.interaction_rows or 0)
    seconds = 4 * run.prepared.row_seconds
    size = min(int(TASK_SECONDS / seconds), run.prepared.batch_rows)
    parts = [sample[np.r_[each]] for each in slices(len(sample), size)]
    found = run.engine.gather(partial(_interactions, run.shared), parts, len(sample) * seconds)
    return summary.with_state(Interactions.merge(found))


def _interactions(shared: Broadcast[PreparedJob], sample: Sample) -> Interactions:
    job = shared.open()
    return Interactions.of_sample(job.task.method, job.layout, sample)
