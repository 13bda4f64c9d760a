"""Load two models for one table. Either of them reads the columns of both."""

import sys
from contextlib import suppress
from dataclasses import replace

from daskshap.comparing.matching import SIDES
from daskshap.config.job import Job
from daskshap.errors import naming
from daskshap.explainers.setup import read_model
from daskshap.logs import log
from daskshap.models.vectors import UnknownWidths
from daskshap.scan.loading import load_model
from daskshap.scan.method import job_method
from daskshap.scan.setup import Setup
from daskshap.storage import Folder
from daskshap.tables.files import Table
from daskshap.tables.reader import Need, Needs
from daskshap.times import Period


def setups_of(jobs: list[Job], table: Table, period: Period | None, folder: Folder) -> list[Setup]:
    def setup_of(job: Job) -> Setup:
        source, code = load_model(job.model)
        return Setup.of(
            job, table, period, job_method(job, lambda: table, source), code, folder, {}
        )

    old, new = _with_own_features(jobs)
    both = [setup_of(old)]
    with naming("the new model"):
        both.append(setup_of(new))
    needs = _needs_of_both(both[0].needs, both[1].needs)
    # No summaries are made, so inspection must neither count their segments nor limit them.
    return [
        replace(
            each,
            task=replace(each.task, kept=None, layout=None),
            layout=replace(each.layout, by=[], summary_mb=sys.maxsize),
            needs=needs,
        )
        for each in both
    ]


def _with_own_features(jobs: list[Job]) -> list[Job]:
    """One list of features for both must not rename those of the one model that has names."""
    features = jobs[0].data.features
    if not features or features != jobs[1].data.features:
        return jobs
    named = [_has_feature_names(job) for job in jobs]
    if named[0] == named[1]:
        return jobs
    at = named.index(True)
    log.info(f"The {SIDES[at]} model names its features, so --features is only for the other.")
    data = jobs[at].data.model_copy(update={"features": None})
    return [job.model_copy(update={"data": data}) if job is jobs[at] else job for job in jobs]


def _has_feature_names(job: Job) -> bool:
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
