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

    `compare` returns it.

    Attributes:
        description: A dict that says what was compared, and holds the `warnings` and `notes`.

    Example:
        >>> comparison.description["warnings"]
        []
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
        """Show how each feature's values changed.

        Args:
            by_segment: Whether to give a line for each segment too.

        Returns:
            A DataFrame with a line for each feature, the largest `mean_abs_change` first.

        Example:
            >>> comparison.importance()[["feature", "mean_abs_old", "mean_abs_new"]].round(1)
              feature  mean_abs_old  mean_abs_new
            0   rooms          24.0          18.0
            1     age          26.1          26.1
        """
        if by_segment:
            return tables.importance(self._changes, self._matching, tables.OF_SEGMENTS)
        whole = tables.importance(self._changes, self._matching, tables.OF_ALL_ROWS)
        return whole.drop(columns="segment")

    def outputs(self) -> pd.DataFrame:
        """Show how each output changed, over all rows.

        Returns:
            A DataFrame with a line for each output.

        Example:
            >>> comparison.outputs()["mean_change"].round(6).tolist()
            [-20.0]
        """
        whole = tables.outputs(self._changes, self._matching, tables.OF_ALL_ROWS)
        return whole.drop(columns="segment")

    def split(self) -> pd.DataFrame:
        """Split each model's mean output among the features and the base value.

        Returns:
            A DataFrame with a line for each part. Each column of means adds up to the output's.

        Example:
            >>> comparison.split().query("part == 'base'")["mean_change"].round(6).tolist()
            [-20.0]
        """
        return tables.split(self._changes, self._matching)

    def segments(self) -> pd.DataFrame:
        """Show how the output changed in each segment, and why.

        Returns:
            A DataFrame with a line for each segment, the largest `mean_abs_change` first.

        Example:
            >>> comparison.segments()["reason_1"].tolist()
            ['rooms', 'rooms']
        """
        return tables.outputs(self._changes, self._matching, tables.OF_SEGMENTS)

    def rows(self) -> pd.DataFrame:
        """Find the 20 rows whose output changed most, and why.

        Returns:
            A DataFrame with their kept columns, both outputs and the reasons.

        Example:
            >>> set(comparison.rows()["change"].round(6))
            {-30.0}
        """
        return tables.rows(self._changes, self._matching, self._kept)

    def report(self, path: str | os.PathLike[str]) -> str:
        """Write the comparison as one HTML file.

        Args:
            path: Where to write it.

        Returns:
            The file's path.

        Example:
            >>> comparison.report("compared.html")
            'compared.html'
        """
        from daskshap.comparing.page import page

        return write_page(path, page(self._findings()))

    def _findings(self) -> Findings:
        found = (self.outputs(), self.importance(), self.split(), self.segments(), self.rows())
        return Findings(self.description, *found)
