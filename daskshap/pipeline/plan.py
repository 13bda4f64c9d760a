"""What a run has to do."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.pipeline.prepared import FILE_SECONDS, TASK_SECONDS
from daskshap.store.records import Ledger, PieceRecord
from daskshap.tables import types
from daskshap.tables.files import DataFile
from daskshap.tables.text import Readings
from daskshap.times import Period


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows of one input file."""

    file: DataFile
    key: str
    start: int
    stop: int
    rows: int  # fewer than stop − start where some lie outside the period, or have no label
    readings: Readings
    seconds: float  # a guess
    labels: str | None = None  # the digest of its file's, if they come from a table of their own
    period: Period | None = None  # in place of the job's
    copy: DataFile | None = None  # to read in place of the file


class Drop(NamedTuple):
    rows: int  # that this run adds to the loss
    notice: str


class Trim(NamedTuple):
    """A piece to be made of a stored one's rows: those inside a period, or those outside."""

    piece: PieceRecord
    source: PieceRecord
    period: Period
    inside: bool


@dataclass(frozen=True)
class Plan:
    ledger: Ledger  # as it will be once the run commits
    pieces: list[Piece]  # to explain
    trims: list[Trim]  # to make
    retyped: list[PieceRecord]  # finished ones whose values must have other columns or types
    values: dict[str, str]  # the file of each finished piece's
    skipped: dict[str, str]  # bad files, and what is wrong with each
    drops: list[Drop]
    notices: list[str]
    without_summary: list[str]  # retained pieces that have lost theirs

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.ledger.pieces)

    @property
    def new_rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def unlabelled_rows(self) -> int:
        return sum(rows for _, rows in self.ledger.unlabelled or [])

    @property
    def seconds(self) -> float:
        return sum(FILE_SECONDS + piece.seconds for piece in self.pieces)

    @property
    def kept(self) -> pa.Schema:
        return types.from_text(self.ledger.types or "")

    @cached_property
    def shards(self) -> list[list[Piece]]:
        return packed(self.pieces, lambda piece: FILE_SECONDS + piece.seconds, TASK_SECONDS)
