"""What a run says about the stored rows that it drops, keeps or cannot decide on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from daskshap.errors import listing
from daskshap.logs import counted
from daskshap.reducers.layout import Layout
from daskshap.runs.evidence import Tallies
from daskshap.runs.matching import Fate
from daskshap.runs.rules import Rules
from daskshap.runs.verdicts import Verdict, Verdicts
from daskshap.store.records import Ledger
from daskshap.tables.partitions import partition_of
from daskshap.times import NO_TIME, stamps, window_ends, window_name

_CAUSES = {
    Verdict.REPLACED: "other rows have taken their place",
    Verdict.SURPLUS: "they were copies of rows that stay",
    Verdict.ERASED: "they were deleted from the table",
    Verdict.MIRRORED: "the table no longer has them",
    Fate.OUTSIDE: "they lie outside data.start and data.end",
    Fate.UNLABELLED: "their labels are gone",
}


@dataclass
class _Rows:
    count: int = 0
    windows: set[int] = field(default_factory=set)
    files: Counter[str] = field(default_factory=Counter)

    def where(self, layout: Layout) -> str:
        files = f"last seen in {listing(sorted(self.files), 3)}"
        return f"of {windows_named(self.windows, layout)}, {files}" if layout.time else files


class Notices:
    def __init__(
        self, tallies: Tallies, verdicts: Verdicts, names: Mapping[int, str], layout: Layout
    ) -> None:
        """`names` are those of the homes."""
        self._layout = layout
        self._rows: dict[tuple[Verdict, Fate | None], _Rows] = defaultdict(_Rows)
        for (group, fate), verdict in verdicts.items():
            is_news = verdict.drops or verdict == Verdict.UNCLEAR or not group.was_absent
            if is_news and verdict != Verdict.REDONE:
                rows = self._rows[verdict, fate if fate in _CAUSES else None]
                rows.count += tallies[group].fates[fate]
                rows.windows.add(group.window)
                rows.files[names[group.home]] += 1

    @property
    def dropped(self) -> int:
        return sum(rows.count for (verdict, _), rows in self._rows.items() if verdict.drops)

    def doubt(self) -> str | None:
        if (rows := self._rows.get((Verdict.UNCLEAR, None))) is None:
            return None
        return (
            f"the table lacks {counted(rows.count, 'stored row')} {rows.where(self._layout)}, and "
            "has other rows for those times. Either they replace the stored ones, or files are "
            "missing. Nothing has changed. To make these windows what the table has now, run with "
            f"{self._backfill(rows)}. To keep the stored rows beside the new ones, run once with "
            "--retain. Or restore the missing rows."
        )

    def warnings(self, rules: Rules) -> list[str]:
        said = []
        for (verdict, fate), rows in self._rows.items():
            what = f"{counted(rows.count, 'stored row')} {rows.where(self._layout)}"
            if verdict.drops:
                said.append(f"The run drops {what}, because {_CAUSES[fate or verdict]}.")
                if verdict == Verdict.MIRRORED and not rules.only:
                    said[-1] += " To keep them, stop it and set output.retain = true."
            elif verdict == Verdict.ABSENT:
                lacking = "the labels of " if fate == Fate.UNLABELLED else ""
                said.append(
                    f"The table lacks {lacking}{what}. Their results stay. If they are to go too, "
                    f"run with {self._backfill(rows)}."
                )
        return said

    def expiry(self) -> list[str]:
        rows = sum(own.count for (x, _), own in self._rows.items() if x == Verdict.EXPIRED)
        return [f"Keeping the results of {counted(rows, 'row')} that expired."] if rows else []

    def _backfill(self, rows: _Rows) -> str:
        """For the first unbroken run of the windows, so that no other is touched."""
        layout = self._layout
        if NO_TIME in rows.windows:
            return "--no-retain"
        start = end = min(rows.windows)
        while end in rows.windows:
            end = int(window_ends(np.array([end]), str(layout.window), layout.timezone)[0])
        edges = stamps(np.array([start, end]), layout.timezone)
        spelt = [x.isoformat() if layout.window == "hour" else x.date().isoformat() for x in edges]
        more = ", and likewise for the others" if max(rows.windows) > end else ""
        return f"--only {spelt[0]}..{spelt[1]}{more}"


def windows_named(windows: Iterable[int], layout: Layout) -> str:
    starts = sorted(windows)
    timed = np.array([start for start in starts if start != NO_TIME], np.int64)
    names = [window_name(each, layout.window) for each in stamps(timed, layout.timezone)]
    names += ["no time"] if len(timed) < len(starts) else []
    if len(names) > 6:
        return f"{len(names):,} windows ({', '.join(names[:5])}, … {names[-1]})"
    return ", ".join(names)


def lost_files(ledger: Ledger) -> list[str]:
    """The input files of the rows whose values are lost."""
    names = set()
    for part in (each for each in ledger.parts if each.lost):
        lost = [partition_of(each.name) for each in part.values if each.state == "lost"]
        homes = [home.name for home in part.homes]
        names.update([name for name in homes if partition_of(name) in lost] or homes)
    return sorted(names)


def takeovers(ledger: Ledger, tallies: Tallies) -> list[str]:
    """Lost values can only be made again by today's model."""
    today = ledger.models[-1].version
    rows = sum(
        tally.fates[Fate.REDONE]
        for tally in tallies.values()
        if any(ledger.parts[number].model != today for number in tally.parts)
    )
    said = (
        f"The stored values of {counted(rows, 'row')} of an earlier model are damaged or gone, so "
        f"version {today} explains them. To keep them, stop the run and restore their files."
    )
    return [said] if rows else []


def losses(ledger: Ledger, url: str) -> list[str]:
    """Said on every run, so that it cannot be missed."""
    if not ledger.lost:
        return []
    files = listing([each.name for each in ledger.values("lost")], 3)
    return [
        f"The values of {counted(ledger.lost, 'retained row')} are lost: in {url}/values, {files} "
        "is damaged or gone, and the run has no input for it. To get them back, restore either and "
        "run again."
    ]
