"""Carry out a plan on the workers: explain the new rows, and revise the stored parts."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from daskshap.explainers.audits import NO_AUDIT, Audit
from daskshap.logs import Stopwatch, counted, log
from daskshap.runs.explaining import explain_shard, task_for
from daskshap.runs.notices import losses, windows_named
from daskshap.runs.planning import Plan
from daskshap.runs.resuming import run_key
from daskshap.runs.revising import Revision, revise
from daskshap.runs.unpooling import unpool, unpooled
from daskshap.scan.estimate import estimate, is_cheap
from daskshap.scan.pieces import with_copies
from daskshap.scan.setup import FILE_SECONDS
from daskshap.scan.shards import Faults, rows_of, scan
from daskshap.scan.workers import Workers
from daskshap.store.records import Ledger, Part
from daskshap.store.staging import ValuesFormat
from daskshap.store.status import Status


@dataclass
class Work:
    """What the workers have done."""

    parts: list[Part] = field(default_factory=list)  # new ones
    rows_explained: int = 0
    shards: int = 0
    watch: Stopwatch = field(default_factory=Stopwatch)
    audit: Audit = NO_AUDIT  # of a surrogate


def values_format(ledger: Ledger) -> ValuesFormat | None:
    return ValuesFormat.of(ledger) if ledger.models[-1].settings["output.values"] else None


def explain(workers: Workers, plan: Plan, work: Work, status: Status) -> Faults:
    """Returns the files that proved to be bad. Their shards are left undone."""
    setup, form, faults = workers.setup, values_format(plan.ledger), Faults()
    status.rows_explained, status.rows_to_explain = 0, plan.new_rows
    work.parts = list(plan.finished)
    if not plan.shards:
        return faults
    if setup.task.method.calls_per_row or is_cheap(plan.shards):
        log.info(estimate(setup, [task_for(setup, form)], plan.shards, workers.engine.workers()))
    explain_one = partial(explain_shard, run_key(setup, plan.ledger), form)
    for shard, outcome in scan(workers, plan.shards, explain_one, setup.row_seconds):
        for stage, seconds in outcome.seconds.items():
            work.watch.seconds[stage] += seconds
        status.rows_explained += rows_of(shard)
        faults |= outcome.faults
        work.audit = reduce(Audit.joined, outcome.audits, work.audit)
        if outcome.part:
            work.parts.append(outcome.part)
            work.rows_explained += outcome.part.rows
            work.shards += 1
    if (error := work.audit.error) is not None:
        log.info(f"The surrogate's error is {error:.0%}, on {counted(work.audit.rows, 'row')}.")
    return faults


def revised_ledger(workers: Workers, before: Ledger, plan: Plan, work: Work) -> Ledger:
    """With the parts that the folder is to hold. `before` says how stored values are spelt."""
    setup, ledger, revisions = workers.setup, plan.ledger, plan.revisions
    if plan.rows_redone + plan.rows_dropped == ledger.rows:
        ledger, revisions = ledger.model_copy(update={"parts": [], "pooled": []}), []
    if any(x.needs_values and _is_pooled(x.part) for x in revisions):
        workers.gather(unpool, [before.model_copy(update={"parts": ledger.parts})], 0)
        ledger = unpooled(ledger)
        own = {part.key: part for part in ledger.parts}
        revisions = [replace(each, part=own[each.part.key]) for each in revisions]
    revisions = _with_copies(workers, revisions)
    revise_one = partial(revise, ValuesFormat.of(ledger), before.spelling)
    outcomes = workers.each(revise_one, revisions, _seconds)
    work.rows_explained += sum(each.rows_explained for each in outcomes)
    revised = {x.part.key: outcome.part for x, outcome in zip(revisions, outcomes, strict=True)}
    parts = [revised.get(part.key, part) for part in ledger.parts]
    new = sorted(work.parts, key=lambda part: (min(home.name for home in part.homes), part.key))
    parts += [part.model_copy(update={"pieces": []}) for part in new]
    ledger = _tidied(ledger.with_parts([part for part in parts if part]))
    if lacking := {window for each in outcomes for window in each.lacking}:
        log.warning(
            f"The summaries of {windows_named(lacking, setup.layout)} cannot be made anew in full, "
            "because inputs of their rows have expired, or their model is gone. They count every "
            "row, but lack the new segments, labels, weights, interactions or distributions of "
            "inputs for those rows."
        )
    for notice in losses(ledger, setup.folder.url):
        log.warning(notice)
    return ledger


def _is_pooled(part: Part) -> bool:
    return any(each.state == "pooled" for each in part.values)


def _seconds(revision: Revision) -> float:
    return FILE_SECONDS + revision.part.rows * (3e-6 if revision.needs_values else 5e-7)


def _with_copies(workers: Workers, revisions: list[Revision]) -> list[Revision]:
    reading = [x for x in revisions if x.needs_values and x.part.model == workers.setup.version]
    uses = Counter(home for each in reading for home in each.sources)
    shared = (source for x in reading for home, source in x.sources.items() if uses[home] > 1)
    copied = with_copies(workers, shared)
    return [
        replace(each, sources={x: copied.get(y.file.name, y) for x, y in each.sources.items()})
        for each in revisions
    ]


def _tidied(ledger: Ledger) -> Ledger:
    """Without the models that have no rows left, and the unlabelled rows that are stored."""
    in_use = {ledger.models[-1].version, *(part.model for part in ledger.parts)}
    changes: dict[str, object] = {"models": [x for x in ledger.models if x.version in in_use]}
    if ledger.unlabelled is not None:
        waiting = Counter(dict(ledger.unlabelled)) - ledger.by_window("unlabelled")
        changes["unlabelled"] = sorted(waiting.items())
    return ledger.model_copy(update=changes)
