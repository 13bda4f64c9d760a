"""Step 4: merge the pieces' summaries in a tree of fixed shape, on the workers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import packed, slices
from daskshap.engines.broadcast import Broadcast
from daskshap.explainers.explained import Explained
from daskshap.models.binding import bind
from daskshap.models.vectors import unpacked
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Plan
from daskshap.pipeline.prepared import TASK_SECONDS, EarlierModel, PreparedJob
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.reducer import Batch
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary, merge, summarise
from daskshap.reducers.versions import Version, Versions
from daskshap.retries import retried

_FAN_IN = 32
_SUMMARY_SECONDS = 0.005


class Part(NamedTuple):
    summary: str
    values: str = ""  # of a piece


def merge_pieces(run: OpenRun, plan: Plan) -> Versions:
    """One summary for each version of the model, with the reference that it had."""
    uncounted, found = set(plan.ledger.uncounted), []
    for number in (model.version for model in plan.ledger.models):
        keys = [x.key for x in plan.ledger.pieces if x.model == number and x.key not in uncounted]
        if keys:
            summary, before = _total(run, plan, number, keys), run.history.versions.get(number)
            found.append(replace(before, summary=summary) if before else Version(number, summary))
    return plan.ledger.with_summaries(found)


def _total(run: OpenRun, plan: Plan, version: int, keys: list[str]) -> Summary:
    """If pieces were only added, the last total stands in for all the old ones."""
    history, staging = run.history, run.prepared.staging
    summed = history.summed(keys, version)
    parts = [Part(history.summary_names[version])] if summed else []
    parts += [Part(staging.piece_name(x), plan.values.get(x, "")) for x in keys if x not in summed]
    while len(parts) > _FAN_IN:
        groups = [parts[each] for each in slices(len(parts), _FAN_IN)]
        seconds = len(parts) * _SUMMARY_SECONDS
        parts = run.engine.gather(partial(_merge_and_stage, run.shared, version), groups, seconds)
    summary: Summary = retried(lambda: merge(_summaries(run.prepared, version, parts)))
    if not summary.layout.interaction_rows:
        return summary
    if version == run.prepared.version:
        return _with_interactions(run, summary)
    before = history.versions.get(version)  # since its model is gone, its sample's stay
    return summary.with_state(before.summary[Interactions]) if before else summary


def _summaries(job: PreparedJob, version: int, parts: list[Part]) -> Iterator[Summary]:
    """Tiny pieces, which have stored their rows, are explained and reduced together."""
    tiny: dict[pa.Schema, list[pa.Table]] = {}
    for part in parts:
        stored = job.staging.read_summary(part.summary, job.layout_of(version))
        if isinstance(stored, Summary):
            yield stored
        elif version == job.version:
            tiny.setdefault(stored.schema, []).append(stored)
        else:
            values = pa.concat_tables(job.staging.read_values(part.values))
            yield _from_values(job.earlier[version], stored, values)
    for tables in tiny.values():
        for some in packed(tables, len, job.batch_rows):
            [output] = replace(job.task, kept=None).run([pa.concat_tables(some)])
            yield output.summary


def _from_values(model: EarlierModel, table: pa.Table, values: pa.Table) -> Summary:
    layout = model.layout
    explained = Explained.of_table(values, layout.players, len(layout.outputs))
    rows = bind(unpacked(table, model.schema), model.schema)
    return summarise(Batch(None, layout, rows, explained, table.select(layout.columns)))


def _merge_and_stage(shared: Broadcast[PreparedJob], version: int, parts: list[Part]) -> Part:
    job = shared.open()
    target = job.staging.merge_name([part.summary for part in parts])
    job.staging.write_summary(target, merge(_summaries(job, version, parts)))
    return Part(target)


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
