"""What a run writes before it commits. No reader of the finished run sees any of it."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.errors import InputError, RunError
from daskshap.reducers.layout import Layout
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import MODEL_VERSION
from daskshap.storage import Folder
from daskshap.store import names
from daskshap.store.records import PieceRecord
from daskshap.store.seals import DamagedError
from daskshap.store.summaries import decode_piece, encode, encode_rows
from daskshap.tables.files import size_and_date, stamp
from daskshap.tables.formats import watched
from daskshap.tables.types import respelt

Write = Callable[[pa.Table], None]


@dataclass(frozen=True)
class Staging:
    """The names that its methods give are only for handing back to it."""

    folder: Folder
    spelling: dict[str, str] = field(default_factory=dict)  # stored names of columns of values
    columns: pa.Schema | None = None  # the results of all model versions, if those are kept

    def broadcast_name(self, digest: str) -> str:
        return f"{names.BROADCASTS}/{digest}"

    def copy_name(self, key: str) -> str:
        return f"{names.COPIES}/{key}.parquet"

    def piece_name(self, key: str) -> str:
        """Of a piece's summary, which is written last and so marks the piece as done."""
        return f"{names.PIECES}/{key}"

    def merge_name(self, parts: list[str]) -> str:
        return f"{names.MERGES}/{names.digest(parts)}"

    def piece_files(self) -> dict[str, str]:
        """The stamp of every summary and values file of a piece, staged or committed."""
        return {
            name: self._stamp(name, info)
            for name, info in self._listed(names.PIECES, names.STAGED, names.VALUES).items()
            if self.key_of(name)
        }

    def stamps(self, files: Collection[str]) -> dict[str, str]:
        found = self._listed(names.PIECES, names.VALUES) if files else {}
        return {name: self._stamp(name, found[name]) for name in sorted(files) if name in found}

    def files_of(self, piece: PieceRecord) -> list[str]:
        """Once it is committed."""
        values = [f"{names.VALUES}/{piece.values}"] if piece.values else []
        return [self.piece_name(piece.key), *values]

    def key_of(self, name: str) -> str | None:
        parent, _, last = name.rpartition("/")
        return last if parent == names.PIECES else names.key_of(name)

    def is_committed(self, name: str) -> bool:
        return name.startswith(f"{names.VALUES}/")

    def has_committed(self) -> bool:
        """Whether any run seems to have, even if its records are gone."""
        exists = self.folder.exists
        if exists(names.MANIFEST):
            return True
        # Without a manifest, this marker shows a first run that died as it committed.
        return not exists(names.UNREPORTED) and (exists(names.VALUES) or exists(names.RUN))

    def rows_in(self, name: str, layout: Layout) -> int | None:
        """Reads a piece's file through. None if it is damaged, which failing storage is not."""
        if not names.key_of(name):
            stored = self.summary_if_whole(name, layout)
            return stored.rows if isinstance(stored, Summary) else stored and len(stored)
        with (
            suppress(InputError, FileNotFoundError),
            self.folder.open(name) as file,
            watched(file, "Parquet") as source,
        ):
            batches = pq.ParquetFile(source, page_checksum_verification=True).iter_batches()
            return sum(map(len, batches)) // len(layout.outputs)
        return None

    def _listed(self, *parents: str) -> dict[str, Any]:
        listings = {parent: self.folder.listing(parent) for parent in parents}
        return {f"{at}/{name}": info for at in parents for name, info in listings[at].items()}

    def _stamp(self, name: str, info: Any) -> str:
        """Size and date, which a move or a careful copy keeps."""
        return " ".join(size_and_date(stamp(self.folder, name, info)))

    def values_name(self, key: str, kept: pa.Schema, partition_path: str = "") -> str:
        return names.values_name(key, pa.schema([*kept, *(self.columns or [])]), partition_path)

    def staged_name(self, key: str, kept: pa.Schema) -> str:
        return f"{names.STAGED}/{self.values_name(key, kept)}"

    def has_types(self, name: str, kept: pa.Schema) -> bool:
        return posixpath.basename(name) == self.values_name(names.key_of(name) or "", kept)

    @contextmanager
    def writing_values(self, key: str, kept: pa.Schema, version: int) -> Iterator[Write]:
        name = self.staged_name(key, kept)
        indexed = [*kept.names, "output_name", MODEL_VERSION]
        with self.writing_tables(name, [self.spelling.get(x, x) for x in indexed]) as write:
            yield lambda table: write(respelt(self._padded(table, kept, version), self.spelling))

    def _padded(self, table: pa.Table, kept: pa.Schema, version: int) -> pa.Table:
        """All files have the same columns, since most readers take those of the first."""
        if self.columns is None:
            return table
        own = dict(zip(table.column_names, table.columns, strict=True))
        own[MODEL_VERSION] = pa.repeat(pa.scalar(version), len(table))
        fields = [*kept, *self.columns]
        return pa.table({x.name: own.get(x.name) or pa.nulls(len(table), x.type) for x in fields})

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

    def read_values(self, name: str) -> Iterator[pa.Table]:
        original = {new: old for old, new in self.spelling.items()}
        with self.folder.open(name) as file:
            for batch in pq.ParquetFile(file).iter_batches():
                yield respelt(pa.table(batch), original)

    def write_targets(self, key: str, targets: Array) -> None:
        self.folder.write(f"{names.COPIES}/{key}.targets", targets.tobytes())

    def read_targets(self, key: str) -> Array:
        return np.frombuffer(self.folder.read(f"{names.COPIES}/{key}.targets"))

    def write_summary(self, name: str, summary: Summary) -> None:
        self.folder.write(name, encode(summary))

    def write_rows(self, name: str, rows: pa.Table) -> None:
        self.folder.write(name, encode_rows(rows))

    def summary_if_whole(self, name: str, layout: Layout) -> Summary | pa.Table | None:
        with suppress(DamagedError, FileNotFoundError):
            return decode_piece(self.folder.read(name), layout)
        return None

    def read_summary(self, name: str, layout: Layout) -> Summary | pa.Table:
        """Or the rows to make it from."""
        try:
            return decode_piece(self.folder.read(name), layout)
        except DamagedError:
            self.folder.remove(name)
            message = f"{name} in {self.folder.url} was damaged. Run again to rebuild it."
            raise RunError(message) from None
