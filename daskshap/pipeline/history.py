"""What the last finished run left, and whether this job may build on it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from daskshap.errors import InputError
from daskshap.config.job import Job
from daskshap.logs import log
from daskshap.pipeline import model_versions
from daskshap.pipeline.prepared import PreparedJob
from daskshap.reducers.versions import Version
from daskshap.store import unreported
from daskshap.store.reading import FinishedRun, latest_ledger
from daskshap.store.records import Ledger, ModelRecord


@dataclass(frozen=True)
class History:
    models: list[ModelRecord]  # whose results may stay; the job's own is the last
    generation: int = 0  # of this run
    ledger: Ledger = field(default_factory=Ledger)
    versions: dict[int, Version] = field(default_factory=dict)  # the summaries that are whole
    summary_names: dict[int, str] = field(default_factory=dict)
    unreported: unreported.Windows = field(default_factory=list)
    overwritten: bool = False  # every row that the input still has is explained again
    same_job: bool = True  # so that stored results may stand beside new ones

    @classmethod
    def read(cls, job: Job, prepared: PreparedJob, overwrite: bool) -> History:
        folder, first = prepared.staging.folder, model_versions.record_of(job, prepared, [])
        last = FinishedRun.if_whole(folder)
        if last:
            ledger, settings = last.ledger(), last.manifest["settings"]
            generation, windows = last.state.generation, last.manifest["last_run"]["windows"]
        else:
            ledger = latest_ledger(folder)
            if ledger is None or ledger.settings is None:  # as in format 1
                return cls([first], overwritten=overwrite)
            settings, generation, windows = ledger.settings, ledger.generation, []
            log.warning(f"The manifest of {folder.url} is damaged or gone; a run rebuilds it.")
        found = cls([first], generation, ledger or Ledger())
        found = replace(found, unreported=unreported.read(folder, windows))
        afresh = replace(found, generation=generation + 1, overwritten=True, same_job=False)
        versions = {each.number: each for each in last.versions()} if last else {}
        earlier = found.ledger.models
        if last and versions and not earlier:
            layout = versions[1].summary.layout if 1 in versions else prepared.layout
            earlier = [model_versions.record_of_format_1(last.manifest, prepared, layout)]
        own = model_versions.record_of(job, prepared, earlier)
        try:
            _check_same_job(job, settings, own, earlier[-1:])
        except InputError as error:
            # To delete the manifest is to start afresh, unless that costs rows that are to stay.
            if overwrite or not (last or job.output.retain or job.model.on_change == "keep"):
                return afresh
            raise InputError(f"{folder.url} holds the results of {error}") from None
        found = replace(found, models=[*(x for x in earlier if x.version != own.version), own])
        if overwrite:  # a killed one comes to the same generation, and so resumes
            return replace(found, generation=generation + 1, overwritten=True, versions=versions)
        names = {each.number: each.summary for each in last.state.versions} if last else {}
        return replace(found, versions=versions, summary_names=names)

    @property
    def reusable(self) -> Ledger:
        return Ledger() if self.overwritten else self.ledger

    def summed(self, keys: Collection[str], version: int) -> set[str]:
        """The pieces that a version's last total stands in for: all or none; nothing subtracts."""
        counted = {piece.key for piece in self.ledger.pieces if piece.model == version}
        counted -= set(self.ledger.uncounted)
        has_total = version in self.versions and version in self.summary_names
        return counted if has_total and counted.issubset(keys) else set()


def _check_same_job(
    job: Job, stored: dict[str, Any], own: ModelRecord, latest: list[ModelRecord]
) -> None:
    """The error says of what the folder holds results."""
    changed = [key for key in stored | own.settings if stored.get(key) != own.settings.get(key)]
    follows = "model" in changed and all(map(model_versions.may_follow_the_model, changed))
    if follows and job.model.on_change == "keep":
        if not latest:
            raise InputError("another model, and has lost its records. Run that once to repair it.")
        model_versions.check_can_follow(latest[0], own)
    elif changed:
        changes = "; ".join(_change(key, stored, own.settings) for key in changed)
        keep = "Set model.on_change = 'keep' to explain only new rows with this model. " * follows
        raise InputError(
            f"a different job: {changes}. {keep}"
            "Use --overwrite to explain everything again, or choose another folder."
        )


def _change(key: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    if key in ("model", "explainer.background"):
        return f"the {key.rpartition('.')[2]} changed"
    before, after = (str(each.get(key, "the default"))[:80] for each in (old, new))
    return f"{key} was {before}, and is {after}"
