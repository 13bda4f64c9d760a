"""What the last finished run left, and whether this job may build on it."""

from dataclasses import dataclass, field, replace
from typing import Any

from daskshap.config.job import Job, monitoring_of
from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.monitoring.decisions import Decisions
from daskshap.monitoring.memory import Memory
from daskshap.reducers.rearranging import union_of
from daskshap.reducers.regrouping import summarise_alike
from daskshap.reducers.versions import Version
from daskshap.runs import versions
from daskshap.runs.rules import Rules
from daskshap.scan.setup import Setup
from daskshap.store.delta import delta_names
from daskshap.store.pooling import taken_in
from daskshap.store.reading import FinishedRun, latest_ledger
from daskshap.store.records import Inputs, Ledger, ModelRecord
from daskshap.tables import types

# With `auto`, these follow the method that it takes.
# Methods also differ in how many rows of a background they take, and how they encode them.
_OF_THE_METHOD = (
    "explainer.method",
    "explainer.samples",
    "explainer.max_features",
    "explainer.background",
)


@dataclass(frozen=True)
class History:
    stored: Ledger | None  # as the folder has it
    ledger: Ledger  # what this run builds on, with the job's own model last
    versions: dict[int, Version] = field(default_factory=dict)  # the summaries that are whole
    memory: Memory | None = None  # the monitor's

    @property
    def before(self) -> Ledger:
        return self.stored or Ledger()

    @property
    def is_discarded(self) -> bool:
        """Whether another job's rows make way for this one's."""
        return bool(self.before.parts) and not self.ledger.parts


def read_history(job: Job, setup: Setup, model: ModelRecord, rules: Rules) -> tuple[Setup, History]:
    """Also gives the setup with the folder's models."""
    last = FinishedRun.if_whole(setup.folder)
    stored = last.ledger() if last else latest_ledger(setup.folder)
    if stored and not last:
        log.warning(f"The manifest of {setup.folder.url} is damaged or gone; a run rebuilds it.")
    if last:
        _require_log(job, last.manifest["inputs"], rules)
    earlier = stored.models if stored else []
    own = versions.numbered(model, earlier)
    afresh = rules.overwrite and not rules.only
    settings = last.manifest["settings"] if last else None
    try:
        _check_same_job(job, settings, own, earlier)
        ledger = stored and taken_in(setup.folder, stored)
        stored = ledger
    except InputError:
        # To delete the manifest is to start afresh, unless that costs rows that are to stay.
        precious = (
            job.output.retain or job.model.on_change == "keep" or (stored and stored.retained)
        )
        if not afresh and (last or precious):
            raise
        ledger = None
    if ledger is None:
        ledger, own, earlier = Ledger(serial=stored.serial if stored else 0), model, []
    summaries = {each.number: each for each in last.versions()} if last and ledger.parts else {}
    setup, ledger = _with_models(job, setup, ledger, own, earlier, rules)
    memory = last.memory() if last and ledger.parts and not afresh else None
    return setup, History(stored, ledger, summaries, memory)


def _require_log(job: Job, inputs: dict[str, Any], rules: Rules) -> None:
    """Without it, the files of replaced rows would be read too."""
    had_log = any(inputs.get(key) is not None for key in Inputs.VERSIONS)
    if had_log and not rules.has_log and inputs["path"] == job.data.source:
        raise InputError(
            f"{job.data.source} was a table with a log on the last run, and has only plain files "
            "now. Restore its log. If it is meant to be plain, give data.path as a glob, such as "
            f"{job.data.source}/**/*.parquet."
        )


def _with_models(
    job: Job,
    setup: Setup,
    ledger: Ledger,
    own: ModelRecord,
    stored: list[ModelRecord],
    rules: Rules,
) -> tuple[Setup, Ledger]:
    earlier = [
        versions.following_reduce(x, setup.layout) for x in stored if x.version != own.version
    ]
    as_stored = {each.version: each for each in [own, *stored]}
    views = {
        each.version: versions.view_of(each, as_stored[each.version], setup, each is own)
        for each in [*earlier, own]
    }
    if rules.only and not all(summarise_alike(x.stored_layout, x.layout) for x in views.values()):
        raise InputError(
            "[reduce], the label or the weight has changed, which concerns all windows. "
            "Run without --only."
        )
    if drift := monitoring_of(job):  # a mute may name a feature that only an earlier model had
        Decisions.of(drift, union_of([view.layout for view in reversed(views.values())]))
    if earlier and stored[-1].version != own.version:
        what = "method" if stored[-1].settings["model"] == own.settings["model"] else "model"
        log.warning(
            f"The {what} has changed. Stored rows stay; new ones get model_version {own.version}."
        )
    keeps_versions = job.model.on_change == "keep" or earlier or ledger.columns is not None
    columns = versions.result_columns(setup, ledger.columns, earlier) if keeps_versions else None
    names = setup.task.empty_values().column_names
    names = names if columns is None else [*(setup.task.kept or []), *columns.names]
    is_delta = job.output.format == "delta"
    changes = {
        "models": [*earlier, own],
        "columns": None if columns is None else types.as_text(columns),
        "is_delta": is_delta,
        "spelling": delta_names(names) if is_delta else {},
    }
    return replace(setup, version=own.version, models=views), ledger.model_copy(update=changes)


def _check_same_job(
    job: Job, stored: dict[str, Any] | None, own: ModelRecord, earlier: list[ModelRecord]
) -> None:
    stored = earlier[-1].settings if earlier else stored or own.settings
    changed = [key for key in stored | own.settings if stored.get(key) != own.settings.get(key)]
    follows = "model" in changed and all(map(versions.may_follow_the_model, changed))
    # A folder that `auto` began goes on with the method that it takes now.
    is_auto = job.explainer.method == "auto" and "explainer.method" in changed
    was_sampled = stored.get("explainer.method") == "kernelshap"
    goes_on = is_auto and was_sampled and all(key in _OF_THE_METHOD for key in changed)
    try:
        if goes_on or (follows and job.model.on_change == "keep"):
            if not earlier:
                raise InputError(
                    "another model, and has lost its records. Run that once to repair it."
                )
            versions.check_can_follow(earlier[-1], own)
        elif changed:
            changes = "; ".join(_change(key, stored, own.settings) for key in changed)
            keep = "Set model.on_change = 'keep' to explain only new rows with this model. "
            raise InputError(
                f"a different job: {changes}. {keep if follows else ''}"
                "Use --overwrite to explain everything again, or choose another folder."
            )
    except InputError as error:
        raise InputError(f"{job.output.path} holds the results of {error}") from None


def _change(key: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    if key in ("model", "explainer.background"):
        return f"the {key.rpartition('.')[2]} changed"
    before, after = (str(each.get(key, "the default"))[:80] for each in (old, new))
    return f"{key} was {before}, and is {after}"
