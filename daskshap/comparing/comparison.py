"""What `compare` returns."""

import os
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from daskshap import __version__
from daskshap.comparing import tables
from daskshap.comparing.changes import Changes
from daskshap.comparing.contest import ROWS, Referee
from daskshap.comparing.findings import Findings
from daskshap.comparing.pair import Pair
from daskshap.comparing.verdict import Verdict
from daskshap.errors import InputError
from daskshap.logs import counted
from daskshap.storage import write_page


class Comparison:
    """How two models differ on the same rows. Every change is the new value less the old one.

    `compare` returns it.

    Attributes:
        description: A dict that says what was compared, and holds the `warnings` and `notes`.
            With labels, its `verdict` says which model is better, and `better` is `old`, `new`
            or None.

    Example:
        >>> comparison.description["warnings"]
        []
    """

    def __init__(
        self,
        pair: Pair,
        changes: Changes,
        kept: list[str],
        referee: Referee | None,
        left_out: int = 0,
    ) -> None:
        self._verdict = Verdict(referee, changes) if referee else None
        self._matching = pair.matching
        self._changes = changes
        self._kept = kept
        self.description: dict[str, Any] = {
            "daskshap": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "rows": int(changes.rows[0]),
            "by": changes.by,
            "keep": kept,
            "verdict": self._verdict and self._verdict.sentence,
            "better": self._verdict and self._verdict.better,
            "warnings": pair.caveats,
            "notes": [*_unlabelled(changes, left_out), *pair.notes(changes)],
            **pair.described(),
        }

    def __repr__(self) -> str:
        old, new = (self.description[side]["model"]["kind"] for side in ("old", "new"))
        return f"Comparison({old} with {new}, on {counted(self.description['rows'], 'row')})"

    def losses(self) -> pd.DataFrame:
        """Show which model is better, in all rows and in each segment. It needs labels.

        Returns:
            A DataFrame with both mean losses, their `change` and its `stderr`, and the model that
            is `better` beyond chance. All rows come first, and then the segments that got worst.

        Example:
            >>> comparison.losses()["better"].tolist()
            ['old', 'old', 'old']
        """
        return self._required_verdict().losses.copy()

    def metrics(self) -> pd.DataFrame:
        """Give both models' metrics, over all rows. It needs labels.

        Returns:
            A DataFrame with each `metric`, its `old` and its `new` value, and their `change`.

        Example:
            >>> comparison.metrics().set_index("metric")["change"]["bias"].round(6).item()
            -20.0
        """
        return self._required_verdict().metrics.copy()

    def slices(self) -> pd.DataFrame:
        """Find the rows on which the new model is worse, by one feature or by two. It needs labels.

        Returns:
            A DataFrame with each `slice`, its `rows` and both mean losses, the worst first.

        Example:
            >>> comparison.slices()["slice"][0].split()[:2]
            ['age', '>=']
        """
        return self._required_verdict().slices.copy()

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

    def report(self, path: str | os.PathLike[str], *, rows: bool = False) -> str:
        """Write the comparison as one HTML file.

        Args:
            path: Where to write it.
            rows: Whether the page names the rows that differ most, and gives their inputs.

        Returns:
            The file's path.

        Example:
            >>> comparison.report("compared.html")
            'compared.html'
        """
        from daskshap.comparing.page import page

        return write_page(path, page(self._findings(), rows))

    def _findings(self) -> Findings:
        found = (self.outputs(), self.importance(), self.split(), self.segments(), self.rows())
        return Findings(self.description, self._verdict, *found)

    def _required_verdict(self) -> Verdict:
        if self._verdict is None:
            raise InputError(
                "only labels can tell which model is better. Name their column in `label`."
            )
        return self._verdict


def _unlabelled(changes: Changes, left_out: int) -> list[str]:
    rows = int(changes.rows[0])
    lacking = left_out or (rows - int(changes.losses[0, ROWS]) if changes.contest else 0)
    whence = "this comparison" if left_out else "the verdict"
    share = lacking / (rows + left_out)
    return [
        f"Without a label, and so left out of {whence}: {counted(lacking, 'row')} ({share:.0%})."
    ] * bool(lacking)
