"""What a run writes before it commits. No reader of the finished run sees any of it."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.errors import RunError
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary
from daskshap.storage import Folder
from daskshap.store import names
from daskshap.store.seals import DamagedError
from daskshap.store.summaries import decode, encode

Write = Callable[[pa.Table], None]


@dataclass(frozen=True)
class Staging:
    """The names that its methods give are only for handing back to it."""

    folder: Folder

    def broadcast_name(self, digest: str) -> str:
        return f"{names.BROADCASTS}/{digest}"

    def copy_name(self, key: str) -> str:
        return f"{names.COPIES}/{key}.parquet"

    def piece_name(self, key: str) -> str:
        """Of a piece's summary, which is written last and so marks the piece as done."""
        return f"{names.PIECES}/{key}"

    def merge_name(self, parts: list[str]) -> str:
        return f"{names.MERGES}/{names.digest(parts)}"

    def done_pieces(self) -> set[str]:
        return set(self.folder.listing(names.PIECES))

    def values_files(self, kept: pa.Schema) -> dict[str, str]:
        """Each piece's values, staged or committed; those with today's types, if there are two."""
        found = {}
        for parent in (names.STAGED, names.VALUES):
            for name in self.folder.listing(parent):
                key = names.key_of(name)
                if key and (key not in found or self.has_types(name, kept)):
                    found[key] = f"{parent}/{name}"
        return found

    def has_types(self, name: str, kept: pa.Schema) -> bool:
        return posixpath.basename(name) == names.values_name(names.key_of(name) or "", kept)

    def writing_values(self, key: str, kept: pa.Schema) -> AbstractContextManager[Write]:
        name = f"{names.STAGED}/{names.values_name(key, kept)}"
        return self.writing_tables(name, [*kept.names, "output_name"])

    @contextmanager
    def writing_tables(self, name: str, indexed: list[str]) -> Iterator[Write]:
        """A Parquet file that appears at the end, unless there was an error or no table.

        Values are all different, so only the `indexed` columns repay dictionaries and statistics.
        """
        with ExitStack() as stack:
            writers: list[pq.ParquetWriter] = []

            def write(table: pa.Table) -> None:
                if not writers:
                    file = stack.enter_context(self.folder.writing(name))
                    usage = {
                        "use_dictionary": [*indexed, "base_value"],
                        "write_statistics": indexed,
                    }
                    writer = pq.ParquetWriter(file, table.schema, write_page_checksum=True, **usage)
                    writers.append(stack.enter_context(writer))
                writers[0].write_table(table)

            yield write

    def read_tables(self, name: str) -> Iterator[pa.Table]:
        with self.folder.open(name) as file:
            yield from map(pa.table, pq.ParquetFile(file).iter_batches())

    def write_summary(self, name: str, summary: Summary) -> None:
        self.folder.write(name, encode(summary))

    def read_summary(self, name: str, layout: Layout) -> Summary:
        try:
            return decode(self.folder.read(name), layout)
        except DamagedError:
            self.folder.remove(name)
            message = f"{name} in {self.folder.url} was damaged. Run again to rebuild it."
            raise RunError(message) from None
