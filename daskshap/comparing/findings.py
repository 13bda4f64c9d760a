"""A comparison's tables, and the words that the page and the terminal share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from daskshap.comparing.top_rows import REASONS, largest_first
from daskshap.comparing.verdict import Verdict
from daskshap.numbers import apart, number

LEAST_ROWS = 30  # smaller segments would lead every list by chance


@dataclass(frozen=True)
class Findings:
    description: dict[str, Any]
    labelled: Verdict | None
    outputs: pd.DataFrame
    importance: pd.DataFrame
    split: pd.DataFrame
    segments: pd.DataFrame
    rows: pd.DataFrame

    def by_output(self, most: int) -> list[Findings]:
        """Those of each output alone, for the outputs that changed most."""
        ranked = largest_first(self.outputs["mean_abs_change"].to_numpy())[:most]
        tables = (self.outputs, self.importance, self.split, self.segments, self.rows)
        return [
            Findings(
                self.description,
                self.labelled,
                *(each[each["output_name"] == name] for each in tables),
            )
            for name in self.outputs["output_name"].iloc[ranked]
        ]

    @property
    def unit(self) -> str:
        old, new = (self.description[side]["unit"] for side in ("old", "new"))
        return str(old) if old == new else "mixed units"

    @property
    def total(self) -> pd.Series:
        """Of the first output."""
        return self.outputs.iloc[0]

    @property
    def large_segments(self) -> pd.DataFrame:
        """Or all segments, if none is large."""
        large = self.segments[self.segments["rows"] >= LEAST_ROWS]
        return self.segments if large.empty else large

    @property
    def verdict(self) -> str:
        total = self.total
        if pd.isna(total["reason_1"]) and not total["mean_abs_change"]:
            return "The two models give these rows the same outputs and the same attributions."
        before, after = apart(total["mean_old"], total["mean_new"])
        mean = f"stays at {after}" if before == after else f"goes from {before} to {after}"
        verdict = (
            f"The mean output {mean} ({self.unit}), and a row's output moves by "
            f"{number(total['mean_abs_change'])} on average."
        )
        if pd.isna(total["reason_1"]):
            return f"{verdict} No attribution changed."
        return f"{verdict} The attributions of {total['reason_1']} changed most."


def reasons(line: Any) -> list[dict[str, Any]]:
    """The reasons in a line of a table, each with the keys that its columns end in."""
    found = []
    for rank in range(1, REASONS + 1):
        name = f"reason_{rank}"
        if pd.notna(line.get(name)):
            ends = {end: line.get(f"{name}_{end}") for end in ("change", "abs_change", "value")}
            known = {end: each for end, each in ends.items() if pd.notna(each)}
            found.append({"feature": line[name], **known})
    return found
