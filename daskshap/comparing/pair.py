"""Two models that are ready to be compared, and what a reader should know about them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from daskshap.comparing.caveats import caveats
from daskshap.comparing.changes import Changes
from daskshap.comparing.matching import SIDES, Matching
from daskshap.errors import listing
from daskshap.explainers.description import describe_method
from daskshap.explainers.method import Method
from daskshap.logs import counted


@dataclass(frozen=True)
class Pair:
    methods: Sequence[Method]
    sources: Sequence[str | None]  # where each model came from, if that is known
    matching: Matching
    caveats: list[str]

    @classmethod
    def of(
        cls,
        methods: Sequence[Method],
        columns: list[str],
        sources: Sequence[str | None] = (None, None),
    ) -> Pair:
        """Warns before the work starts if the games differ. `columns` are the table's."""
        old, new = (method.game for method in methods)
        matching = Matching.of(old, new, columns)
        found = caveats(old, new, matching, columns)
        for caveat in found:
            warnings.warn(caveat, stacklevel=3)
        return cls(methods, sources, matching, found)

    def described(self) -> dict[str, dict[str, Any]]:
        return {
            side: {
                "source": source,
                **describe_method(method),
                "features": method.game.players.names,
                "outputs": method.game.output_names,
            }
            for side, method, source in zip(SIDES, self.methods, self.sources, strict=True)
        }

    def notes(self, changes: Changes) -> list[str]:
        notes = []
        for at, side in enumerate(SIDES):
            if own := self.matching.only_in(at):
                notes.append(
                    f"Only the {side} model has {listing(own)}. In the other, the attribution is 0."
                )
            if unseen := sorted(changes.unseen[at].items()):
                counts = ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in unseen)
                notes.append(
                    f"Categories that the {side} model never saw, explained as missing: {counts}."
                )
            if self.methods[at].sampled:
                notes.append(
                    f"The {side} model's values are sampled, so noise adds to the size of each "
                    "change and to the sign flips."
                )
        return notes
