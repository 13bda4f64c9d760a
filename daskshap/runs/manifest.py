"""What the manifest says of a run, and of the folder's models."""

from typing import Any

import numpy as np

from daskshap.config.job import Job
from daskshap.reducers.errors import LOSS
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Versions
from daskshap.runs.history import History
from daskshap.runs.notices import lost_files
from daskshap.runs.planning import Plan
from daskshap.runs.rules import Rules
from daskshap.runs.working import Work
from daskshap.scan.workers import Workers
from daskshap.store.names import default_name
from daskshap.store.records import Inputs, LastRun, Ledger, RunRecord
from daskshap.tables.files import Table
from daskshap.times import NO_TIME, edges, stamps


def run_record(
    job: Job,
    workers: Workers,
    table: Table,
    history: History,
    plan: Plan,
    work: Work,
    ledger: Ledger,
    versions: Versions,
    rules: Rules,
) -> RunRecord:
    zone, period, settings = job.data.timezone, workers.setup.period, ledger.models[-1].settings
    used = {home.name for part in ledger.parts for home in part.homes}
    inputs = Inputs(
        path=job.data.source,
        **table.version,
        period=period and edges(period, zone),
        files=len(used),
        retained_files=len(used - {file.name for file in table.files}),
        skipped=[{"file": name, "reason": why} for name, why in sorted(plan.skipped.items())],
        lost=lost_files(ledger),
    )
    # Rows whose values are lost count in the run that finds that, and rows that go with them too.
    new_rows = sum(part.rows for part in work.parts)
    gone = history.ledger.rows + new_rows - ledger.rows - plan.rows_redone
    newly_lost = max(0, ledger.lost - history.before.lost)
    last_run = LastRun(
        rows_explained=work.rows_explained,
        rows_reused=ledger.rows - work.rows_explained,
        rows_dropped=gone + newly_lost + plan.rows_discarded,
        rows_retained=ledger.retained,
        shards=work.shards,
        engine=workers.engine.name,
        workers=workers.engine.workers(),
        windows=_changed_windows(history, ledger, versions, rules),
        only=edges(rules.scope, zone) if rules.only else None,
        surrogate_error=work.audit.error,
    )
    return RunRecord(
        name=job.name or default_name(workers.setup.folder),
        report=job.report.model_dump(),
        reasons=job.reasons and job.reasons.model_dump(),
        model_hash=settings["model"],
        model_source=job.model.source,
        inputs=inputs,
        drift=job.drift and job.drift.model_dump(mode="json", exclude_none=True),
        last_run=last_run,
        settings=settings,
        timings={"workers": work.watch.rounded()},
    )


def models_and_labels(ledger: Ledger, versions: Versions) -> dict[str, Any]:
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


def _changed_windows(
    history: History, ledger: Ledger, versions: Versions, rules: Rules
) -> list[str | None]:
    """The starts of the windows that this run added or changed."""
    summary = versions.whole
    if history.versions and not (rules.overwrite and not rules.only):
        changed = set()
        for own in versions.each:
            old = history.versions.get(own.number)
            changed |= _differing(own.summary, old.summary if old else None)
    else:
        known = {part.key for part in history.ledger.parts}
        changed = {x.start for part in ledger.parts if part.key not in known for x in part.windows}
    starts = [start for start in summary.windows[summary.windowed()].tolist() if start in changed]
    return _names(starts, summary.layout.timezone)


def _differing(summary: Summary, before: Summary | None) -> set[int]:
    def moments(source: Summary) -> dict[int, Any]:
        own = source.tallies.moments[:, :-1], source.errors.of_rows(LOSS).moments
        both = np.concatenate(own, axis=1)
        return {int(source.windows[at]): both[at] for at in source.windowed()}

    old = moments(before) if before else {}
    return {
        start
        for start, now in moments(summary).items()
        if start not in old or not np.allclose(now, old[start], rtol=1e-9, atol=1e-12)
    }
