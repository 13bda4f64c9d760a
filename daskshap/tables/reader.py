"""Read the columns that a job needs from one file, in bounded batches."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.errors import DaskshapError, InputError, first_line
from daskshap.job import Dialect
from daskshap.models.schema import Schema, find_columns
from daskshap.tables import text
from daskshap.tables.listing import DataFile

_SCAN_ROWS = 65_536
_DAMAGE = (
    pa.ArrowException,
    OSError,
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


@dataclass(frozen=True)
class Need:
    role: text.Role
    purpose: str  # for the message if it is missing


def feature_needs(schema: Schema) -> dict[str, Need]:
    roles: dict[str, text.Role] = {"number": "number", "label": "label", "open": "open"}
    return {
        each.name: Need(roles.get(each.kind, "any"), "the model's feature")
        for each in schema.features
    }


class Reader:
    """Columns come out under the names in `needs`, whatever their case or place in the file."""

    groups: list[int]  # rows of each part that can be read without reading those before it
    own: list[str]

    def __init__(self, file: DataFile, dialect: Dialect) -> None:
        self.file, self.dialect = file, dialect
        self.readings: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        others = [*self.file.partition, *self.file.optional]
        return self.own + [name for name in dict.fromkeys(others) if name not in self.own]

    def locate(self, needs: dict[str, Need]) -> dict[str, str]:
        """The file's own name for each column."""
        names = self.names
        found: dict[str, int] = {}
        for purpose in dict.fromkeys(need.purpose for need in needs.values()):
            wanted = [name for name, need in needs.items() if need.purpose == purpose]
            found |= dict(zip(wanted, find_columns(wanted, names, purpose), strict=True))
        return {name: names[found[name]] for name in needs}

    def type_of(self, name: str, own: str) -> pa.DataType:
        raise NotImplementedError

    def learn(self, needs: dict[str, Need]) -> None:
        """Settle `groups` and `readings`, where that takes a pass over the file."""

    def batches(
        self,
        needs: dict[str, Need],
        size: int = _SCAN_ROWS,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[pa.Table]:
        located, stored = self.locate(needs), set(self.own)
        constants = {
            name: partition_value(self.file, own, needs[name].role, self.dialect)
            for name, own in located.items()
            if own not in stored
        }
        wanted = list(dict.fromkeys(own for own in located.values() if own in stored))
        at, batches = self._stored(wanted, size, start)
        for whole in batches:
            first, last = (
                max(start - at, 0),
                len(whole) if stop is None else min(stop - at, len(whole)),
            )
            at += len(whole)
            if first < last:
                batch = whole.slice(first, last - first)
                yield pa.table(
                    {
                        name: pa.repeat(constants[name], last - first)
                        if name in constants
                        else self._typed(batch[own], name)
                        for name, own in located.items()
                    }
                )
            if stop is not None and at >= stop:
                return

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        """Batches from some row at or before `start`, and that row's number."""
        raise NotImplementedError

    def _typed(self, column: Any, name: str) -> Any:
        return column


def partition_value(file: DataFile, key: str, role: text.Role, dialect: Dialect) -> pa.Scalar:
    return _key_value(
        key, file.partition.get(key), role, None if file.is_csv else dialect.time_format
    )


@lru_cache(4096)
def _key_value(key: str, value: str | None, role: text.Role, time_format: str | None) -> pa.Scalar:
    return text.typed(key, [value], role, Dialect(decimal=".", time_format=time_format))[0]


class ParquetReader(Reader):
    def __init__(self, file: DataFile, dialect: Dialect, source: Any) -> None:
        super().__init__(file, dialect)
        self._parquet = pq.ParquetFile(
            source,
            buffer_size=2**18,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        metadata = self._parquet.metadata
        self.own = self._parquet.schema_arrow.names
        self.groups = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        # Spark and Hive write instants as INT96; Arrow notes in its own schema if it meant clocks.
        by_arrow = b"ARROW:schema" in (metadata.metadata or {})
        self._instants = {
            each.name
            for each in self._parquet.schema
            if each.physical_type == "INT96" and not by_arrow
        }

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        first = skipped = 0
        while first < len(self.groups) and skipped + self.groups[first] <= start:
            first, skipped = first + 1, skipped + self.groups[first]
        return skipped, (
            self._zoned(batch)
            for run in self._runs(first, size)
            for batch in self._parquet.iter_batches(
                size, run, columns or self.own[:1], use_threads=False
            )
        )

    def type_of(self, name: str, own: str) -> pa.DataType:
        if own in self._instants:
            return pa.timestamp("us", "UTC")
        return self._parquet.schema_arrow.field(own).type if own in self.own else pa.null()

    def _runs(self, first: int, size: int) -> Iterator[list[int]]:
        """A few row groups at a time: Arrow's reader holds on to all that it was opened for."""
        run: list[int] = []
        rows = 0
        for at in range(first, len(self.groups)):
            run, rows = [*run, at], rows + self.groups[at]
            if rows >= size or at == len(self.groups) - 1:
                yield run
                run, rows = [], 0

    def _zoned(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name in self._instants & set(batch.schema.names):
            zoned = batch[name].cast(pa.timestamp("us", "UTC"))
            batch = batch.set_column(batch.schema.get_field_index(name), name, zoned)
        return batch


class CsvReader(Reader):
    def __init__(self, file: DataFile, dialect: Dialect, csv: Any) -> None:
        super().__init__(file, dialect)
        self._csv, self.own = csv, csv.names

    def learn(self, needs: dict[str, Need]) -> None:
        located = {name: own for name, own in self.locate(needs).items() if own in self.own}
        evidence = [text.Evidence(name, needs[name].role, self.dialect) for name in located]
        rows = 0
        for batch in self._csv.batches(
            [self.own.index(own) for own in located.values()], _SCAN_ROWS
        ):
            rows += len(batch)
            for each, column in zip(evidence, batch.columns, strict=True):
                each.see(column.combine_chunks())
        self.groups, self.readings = [rows], text.readings(evidence, self._csv.separator)

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        columns = columns or self.own[:1]
        batches = self._csv.batches([self.own.index(name) for name in columns], size)
        return 0, (batch.rename_columns(columns) for batch in batches)

    def type_of(self, name: str, own: str) -> pa.DataType:
        return text.converted(pa.array([], pa.string()), self.readings[name]).type

    def _typed(self, column: Any, name: str) -> Any:
        return text.converted(column.combine_chunks(), self.readings[name])


@contextmanager
def open_reader(file: DataFile, dialect: Dialect) -> Iterator[Reader]:
    if file.is_csv:
        from daskshap.tables.csv import open_csv

        with _damage("CSV"), open_csv(file, dialect.encoding) as csv:
            yield CsvReader(file, dialect, csv)
    else:
        with file.folder.open(file.name) as source, _damage("Parquet"):
            yield ParquetReader(file, dialect, source)


@contextmanager
def _damage(kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        # Arrow and gzip report a broken file as a plain OSError; the system's own have a number.
        passing = isinstance(error, ConnectionError | TimeoutError | MemoryError) or getattr(
            error, "errno", None
        )
        if passing or isinstance(error, DaskshapError | FileNotFoundError | PermissionError):
            raise
        raise InputError(
            f"it is not a readable {kind} file ({first_line(error)}). Repair or remove it, or set "
            "data.on_error = 'skip'."
        ) from None
