"""Read the rows of a finished run's `values/`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.storage import Folder
from daskshap.store.names import VALUES
from daskshap.store.records import Ledger
from daskshap.tables import text
from daskshap.tables.formats import watched
from daskshap.tables.partitions import partition_of
from daskshap.tables.types import respelt


@dataclass(frozen=True)
class ValuesFile:
    folder: Folder
    name: str
    rows: int  # of the input
    keys: dict[str, pa.Scalar]  # of its partition
    spelling: dict[str, str]  # the stored names of columns, where they differ

    def empty(self) -> pa.Table:
        with self._opened() as file:
            return self._with_keys(pq.read_schema(file).empty_table())

    def read(self, columns: list[str]) -> pa.Table:
        stored = [self.spelling.get(name, name) for name in columns if name not in self.keys]
        with self._opened() as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            return self._with_keys(parquet.read(stored or ["base_value"])).select(columns)

    def lines_with(self, column: str, value: pa.Scalar) -> Array:
        if column in self.keys and self.keys[column] != value:
            return np.empty(0, np.int64)
        return np.flatnonzero(pc.equal(self.read([column])[column], value).fill_null(False))

    def matching(self, column: str, value: pa.Scalar) -> Iterator[pa.Table]:
        """Only the row groups that hold the value are read whole."""
        if column in self.keys:
            if self.keys[column] == value:
                yield self.read(self.empty().column_names)
            return
        stored = [self.spelling.get(column, column)]
        with self._opened() as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            for group in range(parquet.num_row_groups):
                match = pc.equal(parquet.read_row_group(group, stored)[0], value)
                if pc.any(match).as_py():
                    yield self._with_keys(parquet.read_row_group(group).filter(match))

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self.folder.open(self.name) as file, watched(file, "Parquet") as source:
                yield source
        except (FileNotFoundError, InputError):
            raise InputError(
                f"{self.folder.url}/{self.name} is damaged or gone. If a run has ended since, open "
                "the results again; if not, run the job to repair it."
            ) from None

    def _with_keys(self, table: pa.Table) -> pa.Table:
        table = respelt(table, {new: name for name, new in self.spelling.items()})
        for name, value in self.keys.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table


def values_files(folder: Folder, ledger: Ledger) -> list[ValuesFile]:
    rows = {f"{VALUES}/{each.name}": each.rows for each in ledger.readable_values()}
    if not rows and ledger.lost:
        raise InputError(f"{folder.url} has lost all its values. Restore them, and run again.")
    if not rows:
        raise InputError(
            f"{folder.url} holds summaries only. Set output.values = true, and run again."
        )
    partitions = [partition_of(name) for name in rows]
    columns = {}
    for key in dict.fromkeys(key for each in partitions for key in each):
        spelt = tuple(each.get(key) for each in partitions)
        reading = (
            "text" if key in ledger.text_keys else text.reading_of(key, spelt, "segment", None)
        )
        column = pa.array(spelt, pa.string())
        is_date = key in ledger.date_keys
        columns[key] = column.cast(pa.date32()) if is_date else text.converted(column, reading)
    return [
        ValuesFile(
            folder,
            name,
            count,
            {key: column[at] for key, column in columns.items()},
            ledger.spelling,
        )
        for at, (name, count) in enumerate(rows.items())
    ]
