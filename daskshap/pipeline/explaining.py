"""Step 3: hand the new pieces to the workers."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from daskshap.logs import counted, log, progress
from daskshap.pipeline.estimate import estimate, outline
from daskshap.pipeline.labelling import stage_targets
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Drop, Piece, Plan
from daskshap.pipeline.planning import plan_run
from daskshap.pipeline.shard import copy_as_parquet, explain_shard, retype
from daskshap.pipeline.trimming import stage_trim
from daskshap.retries import retried
from daskshap.store.status import Status


def explain_new_pieces(run: OpenRun, plan: Plan, status: Status) -> Plan:
    """The plan as it turned out: some files prove to be bad only when they are explained."""
    log.info(outline(plan))
    for notice in plan.notices:
        log.warning(notice)
    announced = _announce(plan.drops)
    if run.history.overwritten and (kept := _carried_over(run, plan)):
        log.info(f"Keeping {counted(kept, 'retained row')}; output.retain = false drops them.")
    planned, failed = plan.pieces, dict[str, str]()
    # Without the bad files, some columns are no longer text, and so their pieces are new again.
    while plan.pieces and (more := _explain(run, plan, status)):
        failed |= more
        plan = plan_run(run, failed)
        announced = announced + _announce([drop for drop in plan.drops if drop not in announced])
    if failed:
        plan = replace(plan, pieces=[piece for piece in planned if piece.file.name not in failed])
    trims = [(trim, plan.values.get(trim.source.key, "")) for trim in plan.trims]
    run.engine.gather(partial(stage_trim, run.shared, plan.kept), trims, 0.1 * len(trims))
    copies = [(piece, plan.values[piece.key]) for piece in plan.retyped]
    run.engine.gather(partial(retype, run.shared, plan.kept), copies, 0.02 * len(copies))
    staged = {
        x.piece.key: run.prepared.staging.staged_name(x.piece.key, plan.kept) for x in plan.trims
    }
    return replace(plan, values=plan.values | staged)


def _carried_over(run: OpenRun, plan: Plan) -> int:
    before = {piece.key for piece in run.history.ledger.pieces}
    return sum(piece.rows for piece in plan.ledger.pieces if piece.key in before)


def _announce(drops: list[Drop]) -> list[Drop]:
    for drop in drops:
        log.warning(drop.notice)
    return drops


def _explain(run: OpenRun, plan: Plan, status: Status) -> dict[str, str]:
    """Returns the files to skip, and why."""
    status.rows_explained, status.rows_to_explain = 0, plan.new_rows
    several = len(plan.shards) > 1
    run.engine.expect(plan.seconds if several else 0)
    stage_targets(run.engine, run.shared, plan.pieces)
    if run.prepared.task.method.calls_per_row or (several and _trial_is_cheap(plan)):
        log.info(retried(estimate, run.prepared, plan, run.engine.workers()))
    shards = replace(plan, pieces=with_copies(run, plan.pieces)).shards
    failed: dict[str, str] = {}
    outcomes = run.engine.map(partial(explain_shard, run.shared, plan.kept), shards, plan.seconds)
    with progress(plan.new_rows) as advance, closing(outcomes):
        for at, outcome in outcomes:
            for stage, seconds in outcome.seconds.items():
                run.workers_watch.seconds[stage] += seconds
            failed |= outcome.failed
            rows = sum(piece.rows for piece in shards[at])
            status.rows_explained += rows
            advance(rows)
    return failed


def _trial_is_cheap(plan: Plan) -> bool:
    """On an object store, the estimate's trial fetches one piece a second time."""
    first = plan.pieces[:100]
    return not first[0].file.remote or max(each.rows for each in first) < plan.new_rows / 30


def with_copies(run: OpenRun, pieces: list[Piece], **changes: Any) -> list[Piece]:
    """CSV can only be read from its start, so a file of several pieces is copied as Parquet."""
    counts = Counter(piece.file.name for piece in pieces if piece.file.is_csv)
    long = {piece.file.name: piece for piece in pieces if counts[piece.file.name] > 1}
    copy = partial(copy_as_parquet, run.shared, **changes)
    copies = dict(zip(long, run.engine.gather(copy, list(long.values()), len(long)), strict=True))
    return [replace(piece, copy=copies.get(piece.file.name)) for piece in pieces]
