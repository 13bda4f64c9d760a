"""What the last finished run left, and whether this job may build on it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from daskshap.errors import InputError
from daskshap.pipeline.prepared import PreparedJob
from daskshap.reducers.summary import Summary
from daskshap.store.reading import FinishedRun
from daskshap.store.records import Ledger
from daskshap.store.staging import Staging


@dataclass(frozen=True)
class History:
    generation: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    summary: Summary | None = None
    summary_name: str = ""

    @classmethod
    def read(cls, job: PreparedJob, overwrite: bool) -> History:
        last = FinishedRun.find(job.staging.folder)
        if last is None:
            return cls()
        if overwrite:  # a killed overwrite comes to the same generation, and so resumes
            return cls(last.state.generation + 1)
        if changes := _changes(last.manifest["settings"], job.settings):
            raise InputError(
                f"{last.folder.url} holds the results of a different job: {'; '.join(changes)}. "
                "Use --overwrite to explain everything again, or choose another folder."
            )
        return cls(last.state.generation, last.ledger(), last.summary(), last.state.summary)

    def to_merge(self, ledger: Ledger, staging: Staging) -> list[str]:
        """If pieces were only added, the last total stands in for all the old ones."""
        old, keys = {each.key for each in self.ledger.pieces}, [each.key for each in ledger.pieces]
        if old and old.issubset(keys):
            return [self.summary_name, *(staging.piece_name(key) for key in keys if key not in old)]
        return [staging.piece_name(key) for key in keys]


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
