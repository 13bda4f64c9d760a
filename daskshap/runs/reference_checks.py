"""Look at a drift reference that lies elsewhere, so that its faults show before the work."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from daskshap.config.job import Job, reference_of
from daskshap.config.sections import columns_in
from daskshap.errors import InputError, naming
from daskshap.explainers.description import describe_method
from daskshap.monitoring.references import usable_part
from daskshap.reducers.summary import Summary
from daskshap.retries import retried
from daskshap.runs.recognition import is_the_same
from daskshap.scan.setup import Setup
from daskshap.store.names import output_folder
from daskshap.store.reading import read_whole
from daskshap.tables.files import DataFile
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need

_SPARE = ("data.keep's", "reduce.by's", "data.time", "data.label", "data.weight")


def checked_reference(job: Job, setup: Setup, origin: dict[str, Any]) -> Summary | None:
    """Its summary, if it is another output folder."""
    reference = reference_of(job)
    if reference and reference.data:
        with naming("drift.reference.data"):
            reference_setup(setup, list_table(reference.data).files)
    if not (reference and reference.path):
        return None
    run, _, versions = read_whole(output_folder(reference.path))
    other, own = versions.latest.summary, describe_method(setup.task.method)
    own["model_source"] = job.model.source
    same = is_the_same(run.manifest, other, setup.task.method, origin)
    theirs = run.manifest["model_fingerprint"] or run.manifest["model_hash"]
    stored = run.manifest | {"model_fingerprint": own["model_fingerprint"] if same else theirs}
    return usable_part(other, stored, setup.layout, own)


@retried
def reference_setup(setup: Setup, files: list[DataFile]) -> Setup:
    """For a reference table, which may lack its time, segments, weights and ids."""
    with naming(str(files[0])), open_reader(files[0], setup.data) as reader:

        def has(name: str | None) -> bool:
            with suppress(InputError):
                return bool(name and reader.locate({name: Need("any", "the column")}))
            return False

        time = setup.data.time if has(setup.data.time) else None
        by = [x for x in setup.layout.by if all(map(has, columns_in([x])))]
        weight = setup.data.weight if has(setup.data.weight) else None
        joined = setup.labels if setup.needs_labels else None  # only a loss depends on them
        label = joined.column if joined and has(joined.column) else setup.data.label
        label = label if setup.needs_labels else None
        wanted = {time, weight, *columns_in(by), *setup.layout.features}
        needs = {
            x: own for x, own in setup.needs.items() if x in wanted or own.purpose not in _SPARE
        }
        needs |= {label: Need("any", "the label")} if label else {}
        reader.locate(needs)
    pairs = None if setup.layout.interaction_rows else setup.layout.pairs
    window = setup.layout.window if time else None
    layout = replace(setup.layout, ids=[], time=time, window=window, by=by, pairs=pairs)
    layout = replace(layout, interaction_rows=None, label=None, weight=weight)
    changes: dict[str, Any] = {
        "keep": [],
        "time": time,
        "label": label,
        "weight": weight,
        "on_error": "fail",
    }
    return replace(
        setup,
        task=replace(
            setup.task,
            kept=None,
            layout=layout,
            label=label or (setup.task.label if joined else None),
        ),
        layout=layout,
        data=setup.data.model_copy(update=changes),
        needs=needs,
        period=None,
        labels=None if label else joined,
        models={},
    )
