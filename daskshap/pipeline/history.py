"""What the last finished run left, and whether this job may build on it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from daskshap.errors import InputError
from daskshap.pipeline.work import Work
from daskshap.reducers.encoding import decode
from daskshap.reducers.summary import Summary
from daskshap.results.ledger import PIECES, Ledger, read_manifest, read_state


@dataclass(frozen=True)
class History:
    # Part of every piece's key. It rises when an overwrite commits, so a killed one resumes.
    generation: int = 0
    ledger: Ledger = field(default_factory=Ledger)
    summary: Summary | None = None
    summary_name: str = ""

    @classmethod
    def read(cls, work: Work, overwrite: bool) -> History:
        manifest = read_manifest(work.output)
        if manifest is None:
            return cls()
        state = manifest["state"]
        if overwrite:
            return cls(state["generation"] + 1)
        if changes := _changes(manifest["settings"], work.settings):
            raise InputError(
                f"{work.output.url} holds the results of a different job: {'; '.join(changes)}. "
                "Use --overwrite to explain everything again, or choose another folder."
            )
        summary = decode(read_state(work.output, state["summary"]), work.layout)
        return cls(
            state["generation"], Ledger.read(work.output, manifest), summary, state["summary"]
        )

    def to_merge(self, ledger: Ledger) -> list[str]:
        """If pieces were only added, the last total stands in for all the old ones."""
        old, keys = {each.key for each in self.ledger.pieces}, [each.key for each in ledger.pieces]
        if old and old.issubset(keys):
            return [self.summary_name, *(f"{PIECES}/{key}" for key in keys if key not in old)]
        return [f"{PIECES}/{key}" for key in keys]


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
