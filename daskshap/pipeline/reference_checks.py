"""Look at a drift reference that lies elsewhere, so that its faults show before the work."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from daskshap.errors import InputError, naming
from daskshap.explainers.description import describe_method
from daskshap.config.job import Job
from daskshap.monitoring.references import usable_part
from daskshap.pipeline.prepared import PreparedJob
from daskshap.pipeline.recognition import is_the_same
from daskshap.reducers.summary import Summary
from daskshap.store.names import output_folder
from daskshap.store.reading import read_whole
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need


def checked_reference(job: Job, prepared: PreparedJob) -> Summary | None:
    """Its summary, if it is another output folder."""
    reference = job.drift.reference if job.drift else None
    if reference and reference.data:
        with naming("drift.reference.data"):
            reference_job(prepared, list_table(reference.data).files)
    if not (reference and reference.path):
        return None
    run, _, versions = read_whole(output_folder(reference.path))
    other, own = versions.latest.summary, describe_method(prepared.task.method)
    own["model_source"] = job.model.source
    same = is_the_same(run.manifest, other, prepared.task.method, prepared.origin)
    theirs = run.manifest["model_fingerprint"] or run.manifest["model_hash"]
    stored = run.manifest | {"model_fingerprint": own["model_fingerprint"] if same else theirs}
    return usable_part(other, stored, prepared.layout, own)


def reference_job(job: PreparedJob, files: list[DataFile]) -> dict[str, Any]:
    """The changes to a job for a reference table, which may lack its time, segments and ids."""
    with naming(str(files[0])), open_reader(files[0], job.data) as reader:

        def has(name: str | None) -> bool:
            with suppress(InputError):
                return bool(name and reader.locate({name: Need("any", "the column")}))
            return False

        time = job.data.time if has(job.data.time) else None
        by = list(filter(has, job.layout.by))
        label = job.labels.column if job.labels and has(job.labels.column) else job.data.label
        optional = {*job.data.copied, *job.layout.by} - {time, *by, *job.layout.features}
        needs = {
            name: need
            for name, need in job.needs.items()
            if name not in optional
            or need.purpose not in ("data.keep's", "reduce.by's", "data.time")
        }
        needs |= {label: Need("any", "the label")} if label else {}
        reader.locate(needs)
    pairs = None if job.layout.interaction_rows else job.layout.pairs
    window = job.layout.window if time else None
    layout = replace(job.layout, ids=[], time=time, window=window, by=by, pairs=pairs)
    return {
        "layout": replace(layout, interaction_rows=None),
        "needs": needs,
        "data": job.data.model_copy(
            update={"keep": [], "time": time, "label": label, "on_error": "fail"}
        ),
        "period": None,
        "labels": None if label else job.labels,
    }
