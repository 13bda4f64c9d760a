"""What a run has to do."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.pipeline.drops import Drop
from daskshap.pipeline.prepared import FILE_SECONDS, TASK_SECONDS
from daskshap.store.records import FileRecord, Ledger
from daskshap.tables import types
from daskshap.tables.files import DataFile
from daskshap.tables.text import Readings


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows of one input file."""

    file: DataFile
    key: str
    start: int
    stop: int
    rows: int  # fewer than stop − start where the period leaves some out
    readings: Readings
    seconds: float  # a guess
    copy: DataFile | None = None  # to read in place of the file


@dataclass(frozen=True)
class Plan:
    ledger: Ledger  # as it will be once the run commits
    pieces: list[Piece]  # to explain
    retyped: list[str]  # finished values whose kept columns have since been given wider types
    skipped: dict[str, str]  # bad files, and what is wrong with each
    inspected: dict[str, FileRecord]  # the input's own files
    drops: list[Drop]
    without_summary: list[str]  # retained pieces that have lost theirs

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.ledger.pieces)

    @property
    def new_rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def seconds(self) -> float:
        return sum(FILE_SECONDS + piece.seconds for piece in self.pieces)

    @property
    def kept(self) -> pa.Schema:
        return types.from_text(self.ledger.types or "")

    @cached_property
    def shards(self) -> list[list[Piece]]:
        return packed(self.pieces, lambda piece: FILE_SECONDS + piece.seconds, TASK_SECONDS)
