"""The schemas of the stored JSON records. A change here needs a migration."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, ConfigDict

from daskshap.reducers.versions import Version, Versions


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
    pieces: list[list[int]]  # first row, end, and rows to explain
    cells: list[list[int]]  # each window's start, and its number of cells
    revision: int = 0  # rises when a release reads the same bytes differently
    labels: str | None = None  # the digest of those that were joined to its rows
    unlabelled: list[
        tuple[int, int]
    ] = []  # each window's start, and its rows that wait for a label
    model: int = 1  # the version whose columns were inspected

    def reaches_into(self, period: tuple[int, int]) -> bool:
        earliest, latest, _ = self.span
        return period[0] <= latest and earliest < period[1]

    def lies_within(self, period: tuple[int, int]) -> bool:
        earliest, latest, timeless = self.span
        return period[0] <= earliest and latest < period[1] and not timeless

    def has_content_of(self, other: "FileRecord") -> bool:
        return (self.identity, self.dialect) == (other.identity, other.dialect)

    @property
    def period(self) -> list[int]:
        """That of which it takes rows."""
        return self.clip or [-(2**63), 2**63]


class PieceRecord(Record):
    """A finished piece: some consecutive rows of one input file."""

    key: str
    file: str
    rows: int
    values: str | None  # below `values/`
    model: int = 1  # the version that explained it
    stale: bool = False  # whether a backfill kept it, though its file had changed


class ModelRecord(Record):
    """A version of the model, with all that its stored results need once it is gone."""

    version: int
    settings: dict[str, Any]
    description: dict[str, Any]  # for the manifest
    columns: dict[str, Any]  # the role of each one that it reads
    layout: dict[str, Any]
    features: list[dict[str, Any]] = []  # how it binds rows; format 1 has no piece that needs it
    missing: float | None = None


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
    models: list[ModelRecord] = []  # the job's own is the last
    columns: str | None = None  # the types of all versions' results, if versions are kept
    unlabelled: list[tuple[int, int]] | None = (
        None  # as in a file's record, if the job needs labels
    )
    patched: list[str] = []  # files of whose rows a run has replaced or dropped only some
    behind: list[str] = []  # those of them whose other rows are not up to date
    overhanging: list[str] = []  # those with stored rows beyond their record's period or times

    def with_values(self) -> list[PieceRecord]:
        lost = set(self.lost)
        return [piece for piece in self.pieces if piece.values and piece.key not in lost]

    def with_summaries(self, versions: list[Version]) -> Versions:
        unlabelled = None if self.unlabelled is None else dict(self.unlabelled)
        return Versions.of(versions, self.columns is not None, unlabelled)

    def pieces_by_file(self) -> dict[str, list[PieceRecord]]:
        pieces: dict[str, list[PieceRecord]] = {}
        for piece in self.pieces:
            pieces.setdefault(piece.file, []).append(piece)
        return pieces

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
    only: list[str | None] | None = None  # the period of a backfill


class RunRecord(Record):
    """The manifest's account of a run. The other keys describe the values."""

    model_hash: str
    model_source: str | None
    inputs: Inputs
    drift: dict[str, Any] | None
    last_run: LastRun
    settings: dict[str, Any]
    timings: dict[str, Any]


class VersionState(Record):
    """The names of one model version's summaries."""

    number: int
    summary: str
    reference: str | None = None
    table: str | None = None  # the digest of the table that the reference is of
    sampled: list[tuple[int, int]] = []  # or the windows that it samples, each with a checksum


class State(Record):
    """The manifest's `state`, which names the run's other records."""

    generation: int  # part of every piece's key; it rises when an overwrite commits
    ledger: str
    versions: list[VersionState]
    checksum: str | None = None  # of the manifest, with this key null

    @property
    def summaries(self) -> list[str]:
        return [name for each in self.versions for name in (each.summary, each.reference) if name]
