"""Step 5: work out drift, the tables and the report, and make the run the finished one."""

import time
from typing import Any

import numpy as np

from daskshap.logs import log
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Plan
from daskshap.reducers.summary import Summary
from daskshap.report.page import page
from daskshap.report.plot_data import PlotData
from daskshap.results.description import describe
from daskshap.results.stored import Results
from daskshap.results.summarised import drift_of
from daskshap.storage import retried
from daskshap.store.commit import Commit
from daskshap.store.reading import FinishedRun
from daskshap.store.records import Inputs, LastRun, RunRecord
from daskshap.times import NO_TIME, stamps


def commit_run(run: OpenRun, plan: Plan, summary: Summary) -> Results:
    folder = run.prepared.staging.folder
    record = _record(run, plan, summary)
    run.engine.close()  # the rest is the driver's work
    manifest = describe(run.prepared.task.method, summary) | record.model_dump()
    drift = drift_of(summary, record.drift, run.reference)
    tables = summary.results() | {"drift": None if drift is None else drift.table}
    report = page(PlotData(summary, manifest, drift))
    manifest["timings"] = _timings(run)
    stored = (plan.ledger, summary, run.reference, tables, report)
    retried(run.confirm_claim)
    manifest = Commit(manifest, run.history.generation, *stored).write(folder)
    for reason in plan.skipped.values():
        log.warning(f"Skipped {reason}")
    return Results(FinishedRun(folder, manifest), plan.ledger, summary, drift)


def _record(run: OpenRun, plan: Plan, summary: Summary) -> RunRecord:
    job, used = run.job, {piece.file for piece in plan.ledger.pieces}
    inputs = Inputs(
        path=job.data.path,
        delta_version=run.table.version,
        files=len(used),
        retained_files=len(used - {file.name for file in run.table.files}),
        skipped=[{"file": name, "reason": why} for name, why in sorted(plan.skipped.items())],
    )
    last_run = LastRun(
        rows_explained=plan.new_rows,
        rows_reused=plan.rows - plan.new_rows,
        shards=len(plan.shards),
        engine=run.engine.name,
        workers=run.engine.workers(),
        windows=_changed_windows(summary, run.history.summary),
    )
    return RunRecord(
        model_hash=run.prepared.settings["model"],
        model_source=job.model.path or job.model.callable,
        inputs=inputs,
        drift=job.drift.model_dump(mode="json", exclude_none=True) if job.drift else None,
        last_run=last_run,
        settings=run.prepared.settings,
        timings=_timings(run),
    )


def _timings(run: OpenRun) -> dict[str, Any]:
    total = round(time.perf_counter() - run.started, 3)
    return run.watch.rounded() | {"total": total, "workers": run.workers_watch.rounded()}


def _changed_windows(summary: Summary, before: Summary | None) -> list[str | None]:
    """The starts of the windows that this run added or changed."""

    def moments(source: Summary) -> dict[int, Any]:
        return {
            int(source.windows[at]): source.tallies.moments[at, :-1] for at in source.windowed()
        }

    old = moments(before) if before else {}
    changed = [
        start
        for start, now in moments(summary).items()
        if start not in old or not np.allclose(now, old[start], rtol=1e-9, atol=1e-12)
    ]
    starts = zip(changed, stamps(np.array(changed), summary.layout.timezone), strict=True)
    return [None if at == NO_TIME else each.isoformat() for at, each in starts]
