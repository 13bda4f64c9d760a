"""All that a comparison takes from the job pipeline: its models, and its table in pieces."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from daskshap.engines.broadcast import Broadcast
from daskshap.engines.engine import Engine
from daskshap.errors import naming
from daskshap.explainers.setup import read_model
from daskshap.config.job import Job
from daskshap.models.vectors import UnknownWidths
from daskshap.pipeline.explaining import with_copies
from daskshap.pipeline.loading import load_model
from daskshap.pipeline.opening import OpenRun, open_dry_run, probe
from daskshap.pipeline.plan import Piece, Plan
from daskshap.pipeline.planning import plan_run
from daskshap.pipeline.prepared import PreparedJob, prepare
from daskshap.pipeline.shard import Shard
from daskshap.retries import retried
from daskshap.tables.formats import open_reader
from daskshap.tables.reader import Need, Needs

Shared = list[Broadcast[PreparedJob]]  # apart, because each model may have code of its own


@dataclass(frozen=True)
class TwoJobs:
    """Two jobs on one listing of a table. Either of them reads the columns of both."""

    run: OpenRun
    prepared: list[PreparedJob]

    @classmethod
    def open(cls, old: Job, new: Job) -> TwoJobs:
        """It writes nothing."""
        run = open_dry_run(old, overwrite=True, only=None)
        with naming("the new model"):
            both = [run.prepared, retried(prepare, new, run.table, run.prepared.period, True)]
        needs = _needs_of_both(both[0].needs, both[1].needs)
        # No summaries are made, so planning must neither count their segments nor limit them.
        layouts = [replace(each.layout, by=[], summary_mb=sys.maxsize) for each in both]
        prepared = [
            replace(each, needs=needs, layout=layout)
            for each, layout in zip(both, layouts, strict=True)
        ]
        return cls(run, prepared)

    def planned(self, engine: Engine) -> tuple[Shared, Plan]:
        """The costlier model sets the size of the pieces."""
        shared = [retried(Broadcast.of, each, each.staging, each.code) for each in self.prepared]
        at = max((0, 1), key=lambda side: self.prepared[side].row_seconds)
        engine.check(partial(probe, shared[at], self.run.table.files[0]))
        run = replace(self.run, prepared=self.prepared[at], engine=engine, shared=shared[at])
        plan = plan_run(run)
        return shared, replace(plan, pieces=with_copies(run, plan.pieces))

    def columns(self, piece: Piece) -> list[str]:
        with naming(str(piece.file)), open_reader(piece.file, self.run.job.data) as reader:
            return reader.columns


def read(shared: Shared, piece: Piece) -> Iterator[pa.Table]:
    return Shard(shared[0].open(), pa.schema([])).read(piece)


def has_feature_names(job: Job) -> bool:
    source, _ = load_model(job.model)
    with naming(job.model.source or "the model"), suppress(UnknownWidths):
        schema = read_model(source, job.explainer, bool(job.explainer.background)).schema
        return bool(schema.features) and schema.named
    return True  # only its vectors' widths are unknown


def _needs_of_both(old: Needs, new: Needs) -> Needs:
    """A column of text, as in a CSV file, is read in one way that suits both models."""
    needs: Needs = {}
    for side, own in {"old": old, "new": new}.items():
        for name, need in own.items():
            purpose = need.purpose.replace("the model's", f"the {side} model's")
            earlier = needs.get(name)
            if earlier is None or earlier.role in ("kept", "segment"):
                needs[name] = Need(need.role, purpose)
            elif need.role not in (earlier.role, "kept", "segment"):
                is_number = "number" in (need.role, earlier.role)
                needs[name] = replace(earlier, role="number" if is_number else "any")
    return needs
