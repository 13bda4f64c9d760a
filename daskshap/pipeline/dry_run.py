"""Say what a run would do."""

from daskshap.explainers.threads import cores
from daskshap.config.job import Job
from daskshap.pipeline.estimate import estimate, outline
from daskshap.pipeline.opening import open_dry_run
from daskshap.pipeline.planning import plan_run
from daskshap.config.sections import Edges


def dry_run(job: Job, overwrite: bool, only: Edges | None) -> str:
    run = open_dry_run(job, overwrite, only)
    plan, lines = plan_run(run), []
    for number, shard in enumerate(plan.shards, 1):
        files = " to ".join(dict.fromkeys([shard[0].file.name, shard[-1].file.name]))
        lines.append(f"shard {number}: {sum(piece.rows for piece in shard):,} rows of {files}")
    lines += [f"Would skip {reason}" for reason in plan.skipped.values()]
    lines.append(outline(plan))
    lines += plan.notices
    lines += [drop.notice for drop in plan.drops]
    if plan.pieces:
        workers = 1 if job.cluster.engine == "serial" else job.cluster.workers or cores()
        lines.append(estimate(run.prepared, plan, workers))
    return "\n".join(lines)
