"""Parquet files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.tables.reader import Reader

_UTC = pa.timestamp("us", "UTC")


class ParquetReader(Reader):
    def __init__(self, source: Any, *settings: Any) -> None:
        super().__init__(*settings)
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
        int96 = {each.name for each in self._parquet.schema if each.physical_type == "INT96"}
        instants = set() if b"ARROW:schema" in (metadata.metadata or {}) else int96
        # Whether a time has a zone is for the table to say, where it has a schema.
        self._times = dict.fromkeys(instants, _UTC)
        for field in self._parquet.schema_arrow if self.file.declared else ():
            declared = self.file.declared.get(field.name, pa.null())
            if pa.types.is_timestamp(field.type) and pa.types.is_timestamp(declared):
                self._times[field.name] = pa.timestamp(field.type.unit, declared.tz)

    def type_of(self, name: str, own: str) -> pa.DataType:
        if own not in self.own:
            return super().type_of(name, own)
        return self._times.get(own, self._parquet.schema_arrow.field(own).type)

    def _column(self, batch: pa.RecordBatch, name: str, own: str) -> pa.Array:
        if own in self._times:
            return batch[own].cast(self._times[own])
        return super()._column(batch, name, own)

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        first = skipped = 0
        while first < len(self.groups) and skipped + self.groups[first] <= start:
            skipped += self.groups[first]
            first += 1
        return skipped, self._batches(columns, size, first)

    def _batches(self, columns: list[str], size: int, first: int) -> Iterator[pa.RecordBatch]:
        """A few row groups at a time: Arrow's reader holds on to all that it was opened for."""
        rows = 0
        for last in range(first, len(self.groups)):
            rows += self.groups[last]
            if rows >= size or last == len(self.groups) - 1:
                groups = range(first, last + 1)
                yield from self._parquet.iter_batches(size, groups, columns, use_threads=False)
                first, rows = last + 1, 0
