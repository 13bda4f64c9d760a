"""Which pieces the table has, which of them are already done, and the tasks for the rest."""

from __future__ import annotations

import hashlib
import json
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from daskshap.engines.engine import Engine
from daskshap.engines.parcel import Parcel
from daskshap.errors import InputError, naming
from daskshap.pipeline.history import History
from daskshap.pipeline.inspection import TASK_SECONDS, Facts, inspect_files, within
from daskshap.pipeline.retention import retained_pieces
from daskshap.pipeline.work import Work
from daskshap.reducers.times import instants
from daskshap.results.ledger import PIECES, STAGED, Ledger, Stored
from daskshap.tables import types
from daskshap.tables.listing import DataFile, Table, partition_path
from daskshap.tables.reader import partition_value

Item = TypeVar("Item")

FILE_SECONDS = 0.01  # to open, summarise and publish one, however small


@dataclass(frozen=True)
class Piece:
    file: DataFile
    key: str
    start: int
    stop: int
    rows: int  # fewer than stop − start where the period leaves some out
    readings: dict[str, str]


@dataclass(frozen=True)
class Plan:
    work: Work
    ledger: Ledger  # as it will be once the run commits
    pieces: list[Piece]  # still to explain
    present: dict[str, str]  # where each piece's values are now
    skipped: dict[str, str]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.ledger.pieces)

    @property
    def new_rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @cached_property
    def shards(self) -> list[list[Piece]]:
        return packed(self.pieces, self.seconds, TASK_SECONDS)

    def seconds(self, piece: Piece) -> float:
        return FILE_SECONDS + piece.rows * self.work.row_seconds

    def retyped(self) -> list[str]:
        """Finished values whose kept columns have since been given wider types."""
        anew = {piece.key for piece in self.pieces}
        return [
            self.present[each.key]
            for each in self.ledger.pieces
            if each.values and each.key not in anew
            if posixpath.basename(self.present[each.key]) != posixpath.basename(each.values)
        ]

    def windows(self) -> dict[int, int]:
        """The number of cells in each window, or fewer where several files share one."""
        cells: dict[int, int] = {}
        for name in {each.file for each in self.ledger.pieces}:
            for window, count in self.ledger.files[name]["cells"]:
                cells[window] = max(count, cells.get(window, 0))
        return cells

    def checked(self) -> Plan:
        if not self.rows:
            period = " between data.start and data.end" if self.work.period else ""
            cause = next(iter(self.skipped.values()), "Check the path and the period.")
            raise InputError(f"{self.work.data.path} has no rows to explain{period}. {cause}")
        windows = self.windows()
        self.work.layout.check_size(max(len(windows), 1), sum(windows.values()))
        return self


class Planner:
    def __init__(
        self, parcel: Parcel[Work], table: Table, history: History, retain: bool, engine: Engine
    ) -> None:
        self.work, self.table, self.retain = parcel.open(), table, retain
        self.last, self.job = history.ledger, digest(self.work.settings, history.generation)
        files = [file for file in table.files if _may_be_in_period(file, self.work)]
        self.facts, self.skipped = _inspected(parcel, files, self.last, engine)

    def plan(self, failed: dict[str, str]) -> Plan:
        """`failed` has the files that turned out to be bad only when they were explained."""
        work, last, skipped = self.work, self.last, self.skipped | failed
        facts = {name: each for name, each in self.facts.items() if name not in failed}
        current = {name: each for name, each in facts.items() if not each.lies_outside(work.period)}
        retained = retained_pieces(last, self.table, current, skipped) if self.retain else []
        old = {each.file: last.files[each.file] for each in retained}
        files = [file for file in self.table.files if file.name in current and file.name not in old]
        pieces = [piece for file in files for piece in _pieces(self.job, file, facts[file.name])]

        # With the last run's types among them, a column's type only ever widens.
        spelt = dict.fromkeys([last.types, *(facts[file.name].types for file in files)])
        kept = types.unified(
            map(types.read_spelt, filter(None, spelt)), work.data.time, work.data.timezone
        )
        kept = types.read_spelt(types.spelt(kept))  # with the names that storing gives nested parts

        def values(folder: str, key: str) -> str | None:
            return posixpath.join(folder, values_name(key, kept)) if work.stores_values else None

        stored = [
            replace(each, values=values(posixpath.dirname(each.values or ""), each.key))
            for each in retained
        ]
        stored += [
            Stored(
                each.key,
                each.file.name,
                each.rows,
                values(partition_path(each.file.partition), each.key),
            )
            for each in pieces
        ]
        present = _present(work, kept)
        done = {
            key for key in work.output.listing(PIECES) if key in present or not work.stores_values
        }
        if lost := [each.file for each in retained if each.key not in done]:
            raise InputError(
                f"the retained results of {lost[0]} are gone from {work.output.url}. Restore them, "
                "or run once with output.retain = false to drop all that have expired."
            )
        known = {name: vars(each) for name, each in facts.items()} | old
        ledger = Ledger(sorted(stored, key=lambda each: each.file), known, types.spelt(kept))
        fresh = [each for each in pieces if each.key not in done]
        return Plan(work, ledger, fresh, present, skipped).checked()


def packed(items: Sequence[Item], size: Callable[[Item], float], most: float) -> list[list[Item]]:
    """Consecutive items in groups of at most a size, or alone."""
    groups: list[list[Item]] = []
    total = 0.0
    for item in items:
        if not groups or total + size(item) > most:
            groups.append([])
            total = 0.0
        groups[-1].append(item)
        total += size(item)
    return groups


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def values_name(key: str, kept: pa.Schema) -> str:
    return f"part-{key}-{digest([(field.name, str(field.type)) for field in kept])[:6]}.parquet"


def _inspected(
    parcel: Parcel[Work], files: list[DataFile], last: Ledger, engine: Engine
) -> tuple[dict[str, Facts], dict[str, str]]:
    work, skipped = parcel.open(), {}
    known = ((file, Facts(**last.files[file.name])) for file in files if file.name in last.files)
    facts = {file.name: each for file, each in known if each.hold_for(file, work)}
    new = [file for file in files if file.name not in facts]

    def seconds(file: DataFile) -> float:
        return FILE_SECONDS / 3 + file.size / (1e7 if file.is_csv else 1e8)

    # Rows are not yet counted, but sizes hint at how much there is to explain.
    engine.expect(
        sum(FILE_SECONDS + file.size / (8 * len(work.needs)) * work.row_seconds for file in new)
    )
    groups = packed(new, seconds, 0.5)
    found = engine.gather(partial(inspect_files, parcel), groups, sum(map(seconds, new)))
    for file, each in zip(new, (each for group in found for each in group), strict=True):
        if isinstance(each, Facts):
            facts[file.name] = each
        else:
            skipped[file.name] = each
    return facts, skipped


def _may_be_in_period(file: DataFile, work: Work) -> bool:
    """A file whose path gives its time need not be opened."""
    time = work.data.time
    if work.period is None or time not in file.partition:
        return True
    with naming(str(file)):
        value = pa.repeat(partition_value(file, time, "time", work.data), 1)
    return bool(np.all(within(instants(value, time, work.data.timezone), work.period)))


def _pieces(job: str, file: DataFile, facts: Facts) -> list[Piece]:
    source = (job, file.name, file.partition, facts.identity, facts.dialect)
    return [
        Piece(
            file,
            digest(source, start, stop, rows < stop - start and facts.clip),
            start,
            stop,
            rows,
            facts.readings,
        )
        for start, stop, rows in facts.pieces
    ]


def _present(work: Work, kept: pa.Schema) -> dict[str, str]:
    present = {}
    for parent in (STAGED, "values"):
        for name in work.output.listing(parent):
            base = posixpath.basename(name)
            key = base.removeprefix("part-")[:32]
            if key not in present or base == values_name(key, kept):
                present[key] = f"{parent}/{name}"
    return present
