"""What `compare` returns."""

import os
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from daskshap import __version__
from daskshap.comparing import tables
from daskshap.comparing.changes import Changes
from daskshap.comparing.findings import Findings
from daskshap.comparing.pair import Pair
from daskshap.logs import counted
from daskshap.storage import write_page


class Comparison:
    """How two models differ on the same rows. Every change is the new value less the old one.

    `description` says what was compared, and holds the `warnings` and `notes`.
    """

    def __init__(self, pair: Pair, changes: Changes, kept: list[str]) -> None:
        self._matching = pair.matching
        self._changes = changes
        self._kept = kept
        self.description: dict[str, Any] = {
            "daskshap": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "rows": int(changes.rows[0]),
            "by": changes.by,
            "keep": kept,
            "warnings": pair.caveats,
            "notes": pair.notes(changes),
            **pair.described(),
        }

    def __repr__(self) -> str:
        old, new = (self.description[side]["model"]["kind"] for side in ("old", "new"))
        return f"Comparison({old} with {new}, on {counted(self.description['rows'], 'row')})"

    def importance(self, *, by_segment: bool = False) -> pd.DataFrame:
        """How each feature's attributions changed, largest `mean_abs_change` first."""
        if by_segment:
            return tables.importance(self._changes, self._matching, tables.OF_SEGMENTS)
        whole = tables.importance(self._changes, self._matching, tables.OF_ALL_ROWS)
        return whole.drop(columns="segment")

    def outputs(self) -> pd.DataFrame:
        """How each output changed, over all rows."""
        whole = tables.outputs(self._changes, self._matching, tables.OF_ALL_ROWS)
        return whole.drop(columns="segment")

    def split(self) -> pd.DataFrame:
        """Each feature's part of the mean output, and the base's. Each column adds up to it."""
        return tables.split(self._changes, self._matching)

    def segments(self) -> pd.DataFrame:
        """How the output changed in each segment, and why; largest `mean_abs_change` first."""
        return tables.outputs(self._changes, self._matching, tables.OF_SEGMENTS)

    def rows(self) -> pd.DataFrame:
        """The 20 rows whose output changed most, and why."""
        return tables.rows(self._changes, self._matching, self._kept)

    def report(self, path: str | os.PathLike[str]) -> str:
        """Write the comparison as one HTML file, and return its path."""
        from daskshap.comparing.page import page

        return write_page(path, page(self._findings()))

    def _findings(self) -> Findings:
        found = (self.outputs(), self.importance(), self.split(), self.segments(), self.rows())
        return Findings(self.description, *found)
