"""What the last finished run left, and whether this job may build on it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.pipeline.prepared import PreparedJob
from daskshap.reducers.summary import Summary
from daskshap.store import unreported
from daskshap.store.reading import FinishedRun, latest_ledger
from daskshap.store.records import Ledger


@dataclass(frozen=True)
class History:
    generation: int = 0  # of this run
    ledger: Ledger = field(default_factory=Ledger)
    summary: Summary | None = None  # if it is whole, and this run builds on it
    summary_name: str = ""
    unreported: unreported.Windows = field(default_factory=list)
    overwritten: bool = False  # every row that the input still has is explained again
    same_job: bool = True  # so that stored results may stand beside new ones

    @classmethod
    def read(cls, job: PreparedJob, overwrite: bool, retain: bool) -> History:
        folder = job.staging.folder
        last = FinishedRun.if_whole(folder)
        if last:
            ledger, settings = last.ledger(), last.manifest["settings"]
            generation, windows = last.state.generation, last.manifest["last_run"]["windows"]
        else:
            ledger = latest_ledger(folder)
            if ledger is None or ledger.settings is None:  # as in format 1
                return cls(overwritten=overwrite)
            settings, generation, windows = ledger.settings, ledger.generation, []
            log.warning(f"The manifest of {folder.url} is damaged or gone; a run rebuilds it.")
        found = cls(generation, ledger or Ledger(), unreported=unreported.read(folder, windows))
        changes = _changes(settings, job.settings)
        # To delete the manifest is to start afresh, unless that costs retained rows.
        if overwrite or (changes and not last and not retain):
            # A killed overwrite comes to the same generation, and so resumes.
            return replace(found, generation=generation + 1, overwritten=True, same_job=not changes)
        if changes:
            raise InputError(
                f"{folder.url} holds the results of a different job: {'; '.join(changes)}. "
                "Use --overwrite to explain everything again, or choose another folder."
            )
        if last is None:
            return found
        return replace(found, summary=last.summary(), summary_name=last.state.summary)

    @property
    def reusable(self) -> Ledger:
        return Ledger() if self.overwritten else self.ledger

    def summed(self, keys: Collection[str]) -> set[str]:
        """The pieces that the last total stands in for: all or none, as nothing subtracts."""
        counted = {piece.key for piece in self.ledger.pieces} - set(self.ledger.uncounted)
        return counted if self.summary and counted.issubset(keys) else set()


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    def shown(settings: dict[str, Any], key: str) -> str:
        return str(settings.get(key, "the default"))[:80]

    return [
        f"the {key.rpartition('.')[2]} changed"
        if key in ("model", "explainer.background")
        else f"{key} was {shown(old, key)}, and is {shown(new, key)}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
