"""Step 5: work out drift, the tables and the report, and make the run the finished one."""

from typing import Any

import numpy as np

from daskshap.logs import log
from daskshap.pipeline.history import History
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.plan import Plan
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions
from daskshap.report.page import page
from daskshap.report.plot_data import PlotData
from daskshap.results.description import describe
from daskshap.results.stored import Results
from daskshap.results.summarised import drift_of
from daskshap.retries import retried
from daskshap.store.commit import Commit
from daskshap.store.delta import remove_log
from daskshap.store.reading import FinishedRun
from daskshap.store.records import Inputs, LastRun, Ledger, RunRecord
from daskshap.times import NO_TIME, edges, stamps


def commit_run(run: OpenRun, plan: Plan, versions: Versions) -> Results:
    folder = run.prepared.staging.folder
    record = _record(run, plan, versions)
    run.engine.close()  # the rest is the driver's work
    manifest = describe(run.prepared.task, versions.whole)
    manifest |= record.model_dump() | run.prepared.origin | _life(plan.ledger, versions)
    drift = drift_of(versions, record.drift)
    tables = versions.results() | {"drift": None if drift is None else drift.table}
    report = page(PlotData.of(versions, manifest, drift))
    run.laps.end("report")

    def final_timings() -> dict[str, Any]:
        run.laps.end("commit")
        return _timings(run)

    incidents = [each.as_json() for each in drift.incidents] if drift else None
    stored = (plan.ledger, versions, tables, incidents, report, plan.without_summary)
    if run.history.ledger.is_delta and not plan.ledger.is_delta:
        retried(remove_log, folder)
    manifest = Commit(manifest, *stored).write(folder, run.confirm_claim, final_timings)
    for reason in plan.skipped.values():
        log.warning(f"Skipped {reason}")
    return Results(FinishedRun(folder, manifest), plan.ledger, versions, drift)


def _life(ledger: Ledger, versions: Versions) -> dict[str, Any]:
    """The manifest's keys on models and labels, for the jobs that have them."""
    found: dict[str, Any] = {}
    if versions.numbered:
        summaries = {each.number: each.summary for each in versions.each}
        found["model_version"] = ledger.models[-1].version
        found["models"] = [
            {"version": x.version, **x.description, "features": x.layout["players"]}
            | _extent(summaries.get(x.version))
            for x in sorted(ledger.models, key=lambda model: model.version)
            if x.version in summaries or x is ledger.models[-1]
        ]
    if versions.unlabelled is not None:
        found["rows_unlabelled"] = sum(versions.unlabelled.values())
    return found


def _extent(summary: Summary | None) -> dict[str, Any]:
    if summary is None:
        return {"rows": 0, "first_window": None, "last_window": None}
    starts = summary.windows[summary.windowed()].tolist() or [NO_TIME]
    first, last = _names([starts[0], starts[-1]], summary.layout.timezone)
    return {"rows": summary.rows, "first_window": first, "last_window": last}


def _names(starts: list[int], zone: str) -> list[str | None]:
    pairs = zip(starts, stamps(np.array(starts, np.int64), zone), strict=True)
    return [None if start == NO_TIME else stamp.isoformat() for start, stamp in pairs]


def _record(run: OpenRun, plan: Plan, versions: Versions) -> RunRecord:
    job, used = run.job, {piece.file for piece in plan.ledger.pieces}
    lost = {*plan.ledger.lost, *plan.ledger.uncounted}
    inputs = Inputs(
        path=job.data.source,
        delta_version=run.table.version if run.table.format == "Delta" else None,
        iceberg_snapshot=run.table.version if run.table.format == "Iceberg" else None,
        period=run.prepared.period and edges(run.prepared.period, job.data.timezone),
        files=len(used),
        retained_files=len(used - {file.name for file in run.table.files}),
        skipped=[{"file": name, "reason": why} for name, why in sorted(plan.skipped.items())],
        lost=sorted({piece.file for piece in plan.ledger.pieces if piece.key in lost}),
    )
    last_run = LastRun(
        rows_explained=plan.new_rows,
        rows_reused=plan.rows - plan.new_rows,
        rows_dropped=sum(drop.rows for drop in plan.drops),
        shards=len(plan.shards),
        engine=run.engine.name,
        workers=run.engine.workers(),
        windows=_changed_windows(run.history, plan.ledger, versions),
        only=run.backfill and edges(run.backfill.period, job.data.timezone),
    )
    return RunRecord(
        model_hash=run.prepared.settings["model"],
        model_source=job.model.source,
        inputs=inputs,
        drift=job.drift.model_dump(mode="json", exclude_none=True) if job.drift else None,
        last_run=last_run,
        settings=run.prepared.settings,
        timings=_timings(run),
    )


def _timings(run: OpenRun) -> dict[str, Any]:
    return run.laps.so_far() | {"workers": run.workers_watch.rounded()}


def _changed_windows(history: History, ledger: Ledger, versions: Versions) -> list[str | None]:
    """The starts of the windows that this run added or changed, or that no run has reported."""
    summary = versions.whole
    if history.versions and not history.overwritten:
        changed = set()
        for own in versions.each:
            old = history.versions.get(own.number)
            changed |= _differing(own.summary, old.summary if old else None)
    else:
        changed = _touched(ledger, history.reusable)
    starts = summary.windows[summary.windowed()].tolist()
    pairs = zip(starts, _names(starts, summary.layout.timezone), strict=True)
    unreported = set(history.unreported)
    return [name for start, name in pairs if start in changed or name in unreported]


def _differing(summary: Summary, before: Summary | None) -> set[int]:
    def moments(source: Summary) -> dict[int, Any]:
        return {
            int(source.windows[at]): source.tallies.moments[at, :-1] for at in source.windowed()
        }

    old = moments(before) if before else {}
    return {
        start
        for start, now in moments(summary).items()
        if start not in old or not np.allclose(now, old[start], rtol=1e-9, atol=1e-12)
    }


def _touched(ledger: Ledger, before: Ledger) -> set[int]:
    """The windows of the pieces that came or went, and that of all rows."""
    windows = set()
    for one, other in ((ledger, before), (before, ledger)):
        known = {piece.key for piece in other.pieces}
        for name in {piece.file for piece in one.pieces if piece.key not in known}:
            windows |= {NO_TIME, *(window for window, _ in one.files[name].cells)}
    return windows
