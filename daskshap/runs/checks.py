"""Check a job and load its model, before anything is written."""

from dataclasses import replace
from typing import Any, NamedTuple

from daskshap.config.job import Job, monitoring_of, reference_of
from daskshap.config.sections import Edges
from daskshap.errors import InputError, listing
from daskshap.explainers.choice import build_method
from daskshap.explainers.description import fingerprint_of
from daskshap.explainers.method import Method
from daskshap.explainers.reasons import Reasoner
from daskshap.exports.exporting import exporters
from daskshap.logs import counted, log
from daskshap.monitoring.calendar import periods_of
from daskshap.monitoring.decisions import Decisions
from daskshap.notify import destinations
from daskshap.reducers.summary import Summary
from daskshap.runs.recognition import origin_of, stored_model
from daskshap.runs.reference_checks import checked_reference
from daskshap.runs.rules import Rules
from daskshap.runs.versions import record_of
from daskshap.scan.loading import load_model
from daskshap.scan.method import job_method
from daskshap.scan.setup import Setup
from daskshap.storage import Folder
from daskshap.store.lock import check_ours
from daskshap.store.reading import FinishedRun
from daskshap.store.records import ModelRecord
from daskshap.tables.files import Table
from daskshap.tables.listing import list_input, reaches
from daskshap.times import period_of


class Checked(NamedTuple):
    table: Table
    setup: Setup
    model: ModelRecord
    rules: Rules
    reference: Summary | None  # for drift, if that is another folder


def checked(job: Job, folder: Folder, overwrite: bool, only: Edges | None) -> Checked:
    _check_apart(job, folder)
    check_ours(folder)
    period = period_of((job.data.start, job.data.end), job.data.timezone)
    table = list_input(job.data, period)
    for names, kind in ((table.ignored, "of another kind"), (table.empty, "of 0 bytes")):
        if names:
            log.info(f"Ignoring {counted(len(names), 'file')} {kind}: {listing(names, 3)}.")
    source, code = load_model(job.model)
    method = job_method(job, lambda: table, source)
    origin = origin_of(method, source)
    known = stored_model(folder, method, origin)
    if known and not overwrite:
        method = _with_stored_names(method, known)
    last = FinishedRun.if_whole(folder)
    manifest = last.manifest if last else {}
    setup = Setup.of(job, table, period, method, code, folder, manifest)
    setup = _with_reasons(job, setup, manifest.get("features", []))
    model = record_of(job, setup, origin, known["model_hash"] if known else fingerprint_of(method))
    if job.notify:
        destinations.library()
    exporters(job.export)
    if drift := monitoring_of(job):  # its faults should not show only after the work
        periods_of(drift.season, setup.layout)
        if job.model.on_change != "keep":
            Decisions.of(drift, setup.layout)
    rules = Rules.of(job, table, period, only, overwrite)
    return Checked(table, setup, model, rules, checked_reference(job, setup, origin))


def _check_apart(job: Job, output: Folder) -> None:
    inputs = {"data.path": job.data.path, "explainer.background": job.explainer.background}
    inputs["labels.path"] = job.labels.path if job.labels else None
    reference = reference_of(job)
    inputs["drift.reference.data"] = reference.data if reference else None
    for key, path in inputs.items():
        if path and reaches(path, output):
            raise InputError(
                f"the output folder {output.url} and the input {path} ({key}) lie one inside the "
                "other, so a run would read its own results. Choose an output folder elsewhere."
            )


def _with_stored_names(method: Method, stored: dict[str, Any]) -> Method:
    """A folder goes on with the names of a black box's outputs that it began with."""
    game, names = method.game, stored["outputs"]
    renamed = names != game.output_names and len(names) == len(game.outputs)
    if not renamed or game.model.form is not None or game.options.scale == "loss":
        return method
    outputs = list(game.model.outputs)
    for at, name in zip(game.outputs, names, strict=True):
        outputs[at] = name
    return build_method(replace(game, model=replace(game.model, outputs=tuple(outputs))))


def _with_reasons(job: Job, setup: Setup, stored_features: list[str]) -> Setup:
    """A name may be for a feature that only an earlier model had."""
    if job.reasons is None:
        return setup
    players = setup.task.method.game.players
    earlier = set(stored_features).difference(players.names)
    names = {name: text for name, text in job.reasons.names.items() if name not in earlier}
    reasoner = Reasoner.of(job.reasons.model_copy(update={"names": names}), players)
    return replace(setup, task=replace(setup.task, reasoner=reasoner))
