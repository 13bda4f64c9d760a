"""The schemas of the stored JSON records. A change here needs a migration."""

import posixpath
from collections import Counter
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from daskshap.reducers.versions import Version, Versions
from daskshap.times import NO_TIME, Period


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class FileWindow(NamedTuple):
    start: int
    rows: int  # with a label, if they need one
    unlabelled: int
    cells: int


class FileRecord(Record):
    """What inspecting an input file found."""

    home: int  # stands for this version of the file, as it is read
    asked: str  # a digest of the settings and the version of the labels that it was inspected for
    stamp: str
    dialect: str
    readings: dict[str, str]
    types: str | None  # of the kept columns
    span: tuple[int, int, int]  # earliest time, latest time, and rows without one
    pieces: list[tuple[int, int, int]]  # first row, end, and rows to explain
    windows: list[FileWindow]  # of its rows in the period
    labels: str | None = None  # the digest of those that were joined to its rows
    fault: str | None = None  # why only an earlier model can read it
    settled: Period | None = None  # within this, the folder has taken in all of its rows
    as_text: list[str] = []  # with these columns as text, although it has other values there

    def extent(self, period: Period) -> Period | None:
        """The part of a period in which it has rows."""
        earliest, latest, timeless = self.span
        start, end = max(period[0], earliest), min(period[1], latest + 1)
        if timeless and period[0] == NO_TIME:
            return NO_TIME, max(end, NO_TIME + 1)
        return (start, end) if start < end else None

    def is_settled(self, period: Period) -> bool:
        if (extent := self.extent(period)) is None:
            return True
        return bool(self.settled and self.settled[0] <= extent[0] and extent[1] <= self.settled[1])


class Home(Record):
    """The version of an input file in which some stored rows were last seen."""

    id: int
    name: str
    has_rows: bool = True  # whether it still had any of them


class ValuesRecord(Record):
    name: str  # below `values/`
    rows: int  # of the input
    state: Literal["own", "pooled", "lost"] = "own"  # pooled: others have compacted it

    @property
    def folder(self) -> str:
        """That of its partition, with a closing slash."""
        return self.name.removesuffix(posixpath.basename(self.name))


class PartWindow(NamedTuple):
    start: int
    rows: int
    absent: int  # of them, those that the table lacks
    unlabelled: int  # and those whose label it lacks


class Origin(Record):
    """How the rows of a part without an index were read from its one file."""

    stamp: str
    dialect: str
    readings: dict[str, str]
    labels: str | None
    period: Period | None


class Part(Record):
    """Some stored rows of one model version, with a summary and an index of their own."""

    key: str  # changes whenever what its summary says does
    model: int
    rows: int
    windows: list[PartWindow] = []
    homes: list[Home]
    values: list[ValuesRecord]  # one file for each partition
    summary: str
    index: str | None
    partial: bool = False  # whether its summary lacks what only missing inputs could give
    origin: Origin | None = None
    pieces: list[str] = []  # only in its index: the keys of those that a run made it of

    @property
    def retained(self) -> int:
        return sum(each.absent + each.unlabelled for each in self.windows)

    @property
    def lost(self) -> int:
        return sum(each.rows for each in self.values if each.state == "lost")


class ModelRecord(Record):
    """A version of the model, with all that its stored results need once it is gone."""

    version: int
    settings: dict[str, Any]
    description: dict[str, Any]  # for the manifest
    columns: dict[str, Any]  # the role of each one that it reads
    layout: dict[str, Any]
    features: list[dict[str, Any]]  # how it binds rows
    missing: float | None = None


class Ledger(Record):
    """All that makes up a finished run."""

    parts: list[Part] = []
    files: dict[str, FileRecord] = {}
    types: str | None = None  # of the kept columns
    text_keys: list[str] = []  # partition keys that are text, whatever they look like
    date_keys: list[str] = []
    stamps: dict[str, str] = {}  # of the parts' own files when they were known to be whole
    serial: int = 0  # rises with every run
    is_delta: bool = False  # whether `values/` has a log of ours
    pooled: list[ValuesRecord] = []  # the files into which others have compacted some of ours
    spelling: dict[str, str] = {}  # the stored names of the columns that Delta would not take
    models: list[ModelRecord] = []  # the job's own is the last
    columns: str | None = None  # the types of all versions' results, if versions are kept
    unlabelled: list[tuple[int, int]] | None = None  # rows by window, if the job needs labels

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def retained(self) -> int:
        return sum(part.retained for part in self.parts)

    @property
    def lost(self) -> int:
        return sum(part.lost for part in self.parts)

    def values(self, state: str) -> list[ValuesRecord]:
        return [each for part in self.parts for each in part.values if each.state == state]

    def readable_values(self) -> list[ValuesRecord]:
        return self.values("own") + self.pooled

    def by_window(self, count: str) -> Counter[int]:
        """The sums of a field of `PartWindow`, where they are not zero."""
        rows: Counter[int] = Counter()
        for part in self.parts:
            for each in part.windows:
                rows[each.start] += getattr(each, count)
        return +rows

    def with_parts(self, parts: list[Part]) -> "Ledger":
        return self.model_copy(update={"parts": parts})

    def with_summaries(self, versions: list[Version]) -> Versions:
        unlabelled = None if self.unlabelled is None else dict(self.unlabelled)
        return Versions.of(versions, self.columns is not None, unlabelled)


class Inputs(Record):
    VERSIONS: ClassVar = ("delta_version", "iceberg_snapshot")  # of tables with a log

    path: str
    delta_version: int | None = None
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
    rows_retained: int | None  # None if a release that did not count them made the run
    shards: int
    engine: str
    workers: int
    windows: list[str | None]  # that it added or changed
    only: list[str | None] | None = None  # the period of a backfill
    surrogate_error: float | None = None  # on some of the rows that it explained


class RunRecord(Record):
    """The manifest's account of a run. The other keys describe the values."""

    name: str | None = None  # which earlier releases did not record, like the next two
    report: dict[str, Any] = {}
    reasons: dict[str, Any] | None = None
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

    ledger: str
    versions: list[VersionState]
    monitor: str | None = None  # its memory, without which a run judges all windows again
    checksum: str | None = None  # of the manifest, with this key null

    @property
    def summaries(self) -> list[str]:
        return [name for each in self.versions for name in (each.summary, each.reference) if name]
