"""Run a job: plan, explain what is new, merge, commit."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daskshap.engines.choice import open_engine
from daskshap.engines.engine import Engine, retried
from daskshap.engines.parcel import Parcel
from daskshap.job import Job
from daskshap.logs import progress, say
from daskshap.pipeline import commit, preflight
from daskshap.pipeline.estimate import estimate, outline
from daskshap.pipeline.history import History
from daskshap.pipeline.lock import claimed
from daskshap.pipeline.merging import merge_stored
from daskshap.pipeline.plan import Plan, Planner
from daskshap.pipeline.shard import explain_shard, retype
from daskshap.pipeline.work import Work
from daskshap.reducers.summary import Summary
from daskshap.reducers.times import NO_TIME, stamps
from daskshap.results.findings import Findings
from daskshap.results.manifest import describe
from daskshap.results.stored import Results
from daskshap.tables.listing import Table
from daskshap.tables.types import read_spelt


def run(
    job: Job | str | os.PathLike[str], client: Any = None, *, overwrite: bool = False
) -> Results:
    """Explain the rows that are new since the last run, and bring the output folder up to date.

    `client` is a Dask `Client` or a `SparkSession` to use in place of the job's `[cluster]`.
    `overwrite` explains everything again, as a changed model or option requires.
    """
    job = job.anchored(Path.cwd()) if isinstance(job, Job) else Job.load(job)
    timings = _Timings()
    with timings.of("prepare"):
        table, work, other = preflight.prepare(job)
    with claimed(work.output) as confirm_claim:
        history = retried(History.read, work, overwrite)
        with closing(open_engine(job.cluster, client)) as engine:
            with timings.of("plan"):
                parcel = retried(Parcel.of, work, work.output, job.model.import_path)
                engine.check(partial(preflight.probe, parcel, table.files[0]))
                planner, planned = _plan(job, parcel, table, history, engine)
            say(outline(planned))
            with timings.of("explain"):
                planned, stages = _explain(parcel, planner, planned, engine)
            with timings.of("merge"):
                summary = retried(merge_stored, parcel, history.to_merge(planned.ledger), engine)
            ran_on = {"engine": engine.name, "workers": engine.workers()}
        manifest = describe(work.attributor, summary) | _record(job, table, planned, history)
        manifest["last_run"] |= ran_on | {"windows": _changed_windows(summary, history.summary)}
        manifest["timings"] = timings.rounded() | {"workers": _rounded(stages)}
        findings = Findings(summary, manifest, other)
        files = commit.exports(findings)
        manifest["timings"] |= timings.rounded()
        retried(confirm_claim)
        commit.commit(work.output, findings, planned.ledger, files)
        for reason in planned.skipped.values():
            say(f"Skipped {reason}")
        results = Results(work.output, manifest, findings)
    results._own_drift = findings._own_drift
    return results


def dry_run(job: Job, overwrite: bool) -> str:
    """What a run would do. Nothing is written and no cluster is used."""
    table, work, _ = preflight.prepare(job)
    _, planned = _plan(job, Parcel.of(work), table, History.read(work, overwrite), Engine())
    lines = [
        f"shard {at}: {sum(piece.rows for piece in shard):,} rows of {shard[0].file.name}"
        + (f" to {shard[-1].file.name}" if shard[-1].file != shard[0].file else "")
        for at, shard in enumerate(planned.shards, 1)
    ]
    lines += [f"Would skip {reason}" for reason in planned.skipped.values()]
    lines.append(outline(planned))
    if planned.pieces:
        lines.append(estimate(planned, preflight.likely_workers(job.cluster)))
    return "\n".join(lines)


def _plan(
    job: Job, parcel: Parcel[Work], table: Table, history: History, engine: Engine
) -> tuple[Planner, Plan]:
    planner = retried(Planner, parcel, table, history, job.output.retain, engine)
    planned = retried(planner.plan, {})
    preflight.check_reference(job, planned)
    return planner, planned


def _explain(
    parcel: Parcel[Work], planner: Planner, planned: Plan, engine: Engine
) -> tuple[Plan, Counter[str]]:
    kept = read_spelt(planned.ledger.types or "")
    failed: dict[str, str] = {}
    stages: Counter[str] = Counter()
    if shards := planned.shards:
        seconds = sum(map(planned.seconds, planned.pieces))
        engine.expect(seconds if len(shards) > 1 else 0)
        if len(shards) > 1 or planned.work.attributor.method.calls_per_row:
            say(retried(estimate, planned, engine.workers()))
        outcomes = engine.map(partial(explain_shard, parcel, kept), shards, seconds)
        with progress(planned.new_rows) as advance, closing(outcomes):
            for at, outcome in outcomes:
                stages.update(outcome.seconds)
                failed |= outcome.failed
                advance(sum(piece.rows for piece in shards[at]))
    final = retried(planner.plan, failed) if failed else planned
    if names := final.retyped():
        kept = read_spelt(final.ledger.types or "")
        engine.gather(partial(retype, parcel, kept), names, 0.02 * len(names))
    explained = [piece for piece in planned.pieces if piece.file.name not in failed]
    return replace(final, pieces=explained), stages


def _record(job: Job, table: Table, planned: Plan, history: History) -> dict[str, Any]:
    used, listed = (
        {each.file for each in planned.ledger.pieces},
        {file.name for file in table.files},
    )
    return {
        "model_hash": planned.work.settings["model"],
        "model_source": job.model.path or job.model.callable,
        "inputs": {
            "path": job.data.path,
            "delta_version": table.version,
            "files": len(used),
            "retained_files": len(used - listed),
            "skipped": [
                {"file": name, "reason": why} for name, why in sorted(planned.skipped.items())
            ],
        },
        "drift": job.drift and job.drift.model_dump(mode="json", exclude_none=True),
        "last_run": {
            "rows_explained": planned.new_rows,
            "rows_reused": planned.rows - planned.new_rows,
            "shards": len(planned.shards),
        },
        "settings": planned.work.settings,
        "state": {"generation": history.generation},
    }


def _changed_windows(summary: Summary, before: Summary | None) -> list[str | None]:
    """The starts of the windows that this run added or changed."""

    def moments(source: Summary) -> dict[int, Any]:
        return {
            int(source.windows[at]): source.tallies.distributions.moments[at]
            for at in source.windowed()
        }

    old = moments(before) if before else {}
    changed = [
        start
        for start, now in moments(summary).items()
        if start not in old or not np.allclose(now[:-1], old[start][:-1], rtol=1e-9, atol=1e-12)
    ]
    starts = stamps(np.array(changed), summary.layout.timezone)
    return [
        None if at == NO_TIME else each.isoformat()
        for at, each in zip(changed, starts, strict=True)
    ]


class _Timings:
    def __init__(self) -> None:
        self._started, self._seconds = time.perf_counter(), {}  # type: ignore[var-annotated]

    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[stage] = time.perf_counter() - started

    def rounded(self) -> dict[str, Any]:
        return _rounded(self._seconds | {"total": time.perf_counter() - self._started})


def _rounded(seconds: Any) -> dict[str, Any]:
    return {stage: round(value, 3) for stage, value in seconds.items()}
