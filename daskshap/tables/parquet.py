"""Parquet files, as their table's log says to read them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.tables.mapping import ColumnMapping
from daskshap.tables.reader import Needs, Reader

_UTC = pa.timestamp("us", "UTC")
_BUFFER_BYTES = 2**18  # for each column
_REMOTE_BUFFER_BYTES = 2**23  # since each request takes a while, however small


class ParquetReader(Reader):
    """Rows are numbered without the deleted ones."""

    def __init__(self, source: Any, *settings: Any) -> None:
        super().__init__(*settings)
        remote = self.file.remote
        self._parquet = pq.ParquetFile(
            source,
            metadata=_footer(source, self.file.size) if remote else None,
            buffer_size=_REMOTE_BUFFER_BYTES if remote else _BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        metadata, schema = self._parquet.metadata, self._parquet.schema_arrow
        sizes = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._deleted = self.file.deleted() if self.file.deleted else np.empty(0, np.int64)
        self.groups = np.diff(self._starts - self._deleted.searchsorted(self._starts)).tolist()
        # Spark and Hive write instants as INT96; Arrow notes in its own schema if it meant clocks.
        int96 = {each.name for each in self._parquet.schema if each.physical_type == "INT96"}
        instants = set() if b"ARROW:schema" in (metadata.metadata or {}) else int96
        self._mapping = ColumnMapping(self.file, schema, dict.fromkeys(instants, _UTC))
        self.own = self._mapping.names

    def locate(self, needs: Needs) -> dict[str, str]:
        located = super().locate(needs)
        self._mapping.check(located.values())
        return located

    def type_of(self, name: str, own: str) -> pa.DataType:
        return self._mapping.type_of(own) if own in self.own else super().type_of(name, own)

    def _column(self, batch: pa.RecordBatch, name: str, own: str) -> pa.Array:
        return (
            self._mapping.column(batch, own)
            if own in self.own
            else super()._column(batch, name, own)
        )

    def _stored(self, columns: list[str], size: int, start: int) -> tuple[int, Iterator[Any]]:
        first = skipped = 0
        while first < len(self.groups) and skipped + self.groups[first] <= start:
            skipped += self.groups[first]
            first += 1
        stored = [self._mapping.stored[name] for name in columns if name in self._mapping.stored]
        return skipped, self._batches(stored or self._parquet.schema_arrow.names[:1], size, first)

    def _batches(self, columns: list[str], size: int, first: int) -> Iterator[pa.RecordBatch]:
        """A few row groups at a time: Arrow's reader holds on to all that it was opened for."""
        for last in range(first, len(self.groups)):
            position = self._starts[first]
            if self._starts[last + 1] - position < size and last < len(self.groups) - 1:
                continue
            groups = range(first, last + 1)
            for batch in self._parquet.iter_batches(size, groups, columns, use_threads=False):
                yield self._live(batch, position)
                position += len(batch)
            first = last + 1

    def _live(self, batch: pa.RecordBatch, position: int) -> pa.RecordBatch:
        first, end = self._deleted.searchsorted([position, position + len(batch)])
        if first == end:
            return batch
        live = np.ones(len(batch), bool)
        live[self._deleted[first:end] - position] = False
        return batch.filter(live)


def _footer(source: Any, size: int) -> Any:
    """Arrow would fetch 64 kB, where a footer is often 2."""
    source.seek(max(0, size - 8))
    length = int.from_bytes(source.read(4), "little")
    source.seek(max(0, size - 8 - length))
    return pq.read_metadata(pa.py_buffer(source.read(min(size, length + 8))))
