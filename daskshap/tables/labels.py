"""A table of labels, and its join to a job's rows.

Both sides go to local files first, and DuckDB joins them within a fixed amount of memory.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.config.sections import Dialect
from daskshap.errors import InputError, RunError, TableError, first_line, naming
from daskshap.models.targets import has_label
from daskshap.reducers.segments import as_text
from daskshap.tables.files import DataFile, fingerprint
from daskshap.tables.formats import open_reader
from daskshap.tables.reader import SCAN_ROWS, Need, Needs
from daskshap.tables.text import Role

_MEMORY = "250MB"  # beyond which DuckDB works on disk

Encode = Callable[[pa.Array], Array]  # from labels to the numbers that a loss takes


@dataclass(frozen=True)
class LabelTable:
    files: list[DataFile]
    key: list[str]
    column: str
    dialect: Dialect
    encode: Encode
    role: Role  # of the label's column

    @cached_property
    def version(self) -> str:
        """Changes whenever its labels may have."""
        return fingerprint([(file.name, file.version) for file in self.files])

    @property
    def key_needs(self) -> Needs:
        return dict.fromkeys(self.key, Need("kept", "labels.key"))

    def check_keys(self) -> None:
        with _database() as (database, scratch):
            database.read_parquet(self._spool(scratch)).create_view("labels")
            query = f"SELECT {', '.join(self._key_names)} FROM labels GROUP BY ALL"
            repeated = database.sql(f"{query} HAVING count(*) > 1 ORDER BY ALL LIMIT 1").fetchall()
        if repeated:
            pairs = zip(self.key, repeated[0], strict=True)
            key = ", ".join(f"{name} = {value!r}" for name, value in pairs)
            raise TableError(
                f"{self.files[0].folder.url} has several labels for {key}. Keep one row for each "
                "key, or name more columns in labels.key."
            )

    def targets_of(self, rows: Iterable[pa.Table]) -> Array:
        """The encoded label of each row, or NaN. The tables have the key's columns."""
        count = 0

        def numbered() -> Iterator[pa.Table]:
            nonlocal count
            for table in rows:
                yield self._keyed(table, np.arange(count, count + len(table)))
                count += len(table)

        with _database() as (database, scratch):
            wanted = self._write(scratch / "rows", numbered(), pa.int64())
            database.read_parquet(wanted).create_view("wanted")
            database.read_parquet(self._spool(scratch)).create_view("labels")
            joined = database.sql(
                "SELECT wanted.value AS place, labels.value AS target FROM wanted "
                f"JOIN labels USING ({', '.join(self._key_names)})"
            )
            targets = np.full(count, np.nan)
            for found in joined.to_arrow_reader(SCAN_ROWS):
                targets[found[0].to_numpy()] = found[1].to_numpy()
        return targets

    @property
    def _key_names(self) -> list[str]:
        """Ours, so that no name of the user's goes into a query."""
        return [f"key{at}" for at in range(len(self.key))]

    def _keyed(self, table: pa.Table, values: Array) -> pa.Table:
        keys = [_spelt(table[name], name) for name in self.key]
        return pa.table([*keys, values], [*self._key_names, "value"])

    def _spool(self, scratch: Path) -> str:
        tables = (table for file in self.files for table in self._read(file))
        return self._write(scratch / "labels", tables, pa.float64())

    def _write(self, path: Path, tables: Iterable[pa.Table], kind: pa.DataType) -> str:
        schema = pa.schema([*((name, pa.string()) for name in self._key_names), ("value", kind)])
        with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
            for table in tables:
                writer.write_table(table)
        return str(path)

    def _read(self, file: DataFile) -> Iterator[pa.Table]:
        """The rows that have a label."""
        needs = self.key_needs | {self.column: Need(self.role, "labels.column")}
        try:
            with naming(str(file)), open_reader(file, self.dialect) as reader:
                reader.learn(needs)
                for batch in reader.batches(needs) if sum(reader.groups) else ():
                    if len(known := batch.filter(has_label(batch[self.column]))):
                        yield self._encoded(known)
            if not file.is_unchanged():
                raise changed_during_run()
        except InputError as error:  # skipping an input file would not help
            raise TableError(str(error).replace(", or set data.on_error = 'skip'", "")) from None

    def _encoded(self, rows: pa.Table) -> pa.Table:
        table = self._keyed(rows, self.encode(rows[self.column].combine_chunks()))
        for name, column in zip(self.key, table.columns, strict=False):
            if column.null_count:
                raise InputError(f"a label has no {name!r}, its key. Fill it, or remove the row.")
        return table


def changed_during_run() -> RunError:
    return RunError("the labels changed during the run. Run again; finished work is kept.")


def _spelt(column: pa.ChunkedArray, name: str) -> pa.Array:
    """As text, since the two tables may store a key in different types."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz and "UTC"), safe=False)
    elif pa.types.is_floating(kind):  # as pandas stores integers once one is missing
        return _spelt_floats(column.cast(pa.float64()).to_numpy(), name)
    elif pa.types.is_decimal(kind) and kind.scale > 0:
        column = pc.replace_substring_regex(column.cast(pa.string()), r"\.?0+$", "")
    try:
        return as_text(column, name)
    except InputError:
        raise InputError(f"{name!r} holds {kind} values. Use a key of text or numbers.") from None


def _spelt_floats(numbers: Array, name: str) -> pa.Array:
    if (np.abs(numbers) > 2**53).any():
        raise InputError(f"{name!r} is too large to be exact as a float. Store it as an integer.")
    is_whole = numbers == np.floor(numbers)
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(is_whole, whole, pa.array(numbers, from_pandas=True).cast(pa.string()))


@contextmanager
def _database() -> Iterator[tuple[Any, Path]]:
    import duckdb

    with TemporaryDirectory() as scratch:
        settings: Any = {
            "threads": 1,
            "memory_limit": _MEMORY,
            "temp_directory": scratch,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")  # which goes to our output
                yield database, Path(scratch)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise RunError(
                f"joining the labels failed: {first_line(error)}. Free some space in the worker's "
                "temporary folder, or set TMPDIR."
            ) from None
