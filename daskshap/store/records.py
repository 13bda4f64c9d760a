"""The schemas of the stored JSON records. A change here needs a migration."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FileRecord(Record):
    """What inspecting an input file found. It holds while the stamp and dialect are the same."""

    stamp: str
    dialect: str
    identity: str
    readings: dict[str, str]
    types: str | None  # of the kept columns
    span: list[int]  # earliest time, latest time, and rows without one
    clip: list[int] | None  # the period, if it left rows out
    pieces: list[list[int]]  # first row, end, and rows in the period
    cells: list[list[int]]  # each window's start, and its number of cells
    revision: int = 0  # rises when a release reads the same bytes differently


class PieceRecord(Record):
    """A finished piece: some consecutive rows of one input file."""

    key: str
    file: str
    rows: int
    values: str | None  # below `values/`


class Ledger(Record):
    """All that makes up a finished run."""

    pieces: list[PieceRecord] = []
    files: dict[str, FileRecord] = {}
    types: str | None = None  # of the kept columns
    text_keys: list[str] = []  # partition keys that are text, whatever they look like
    stamps: dict[str, str] = {}  # of the pieces' own files when they were known to be whole
    # Retained pieces can be damaged, and never made again.
    lost: list[str] = []  # the keys of those without values
    uncounted: list[str] = []  # and of those that the summaries leave out
    # With these, the ledger stands in for a lost manifest.
    settings: dict[str, Any] | None = None
    generation: int = 0
    serial: int = 0  # rises with every run
    hashes_footers: bool = False  # of remote files too, as a folder from format 1 goes on doing
    table_version: int | None = None  # of the input, if it is a Delta table
    gone: list[str] = []  # the retained files that such a table no longer had
    is_delta: bool = False  # whether `values/` has a log of ours
    spelling: dict[str, str] = {}  # the stored names of the columns that Delta would not take

    def with_values(self) -> list[PieceRecord]:
        lost = set(self.lost)
        return [piece for piece in self.pieces if piece.values and piece.key not in lost]

    def rows_by_file(self) -> Counter[str]:
        rows: Counter[str] = Counter()
        for piece in self.pieces:
            rows[piece.file] += piece.rows
        return rows


class Inputs(Record):
    path: str
    delta_version: int | None
    iceberg_snapshot: int | None = None
    period: list[str | None] | None = None  # as it was resolved
    files: int
    retained_files: int
    skipped: list[dict[str, str]]  # file and reason
    lost: list[str]  # retained files whose stored results are damaged or gone


class LastRun(Record):
    rows_explained: int
    rows_reused: int
    rows_dropped: int
    shards: int
    engine: str
    workers: int
    windows: list[str | None]  # that it added or changed


class RunRecord(Record):
    """The manifest's account of a run. The other keys describe the values."""

    model_hash: str
    model_source: str | None
    inputs: Inputs
    drift: dict[str, Any] | None
    last_run: LastRun
    settings: dict[str, Any]
    timings: dict[str, Any]


class State(Record):
    """The manifest's `state`, which names the run's other records."""

    generation: int  # part of every piece's key; it rises when an overwrite commits
    ledger: str
    summary: str
    reference: str | None = None
    checksum: str | None = None  # of the manifest, with this key null
