"""What a run writes before it commits. No reader of the finished run sees any of it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.reducers.versions import MODEL_VERSION
from daskshap.storage import Folder
from daskshap.store import names
from daskshap.store.records import Ledger, ValuesRecord
from daskshap.tables import types

Write = Callable[[pa.Table], None]


@dataclass(frozen=True)
class ValuesFormat:
    """The columns that all files of values have, since most readers take those of the first."""

    kept: pa.Schema
    columns: pa.Schema | None = None  # the results of all model versions, if those are kept
    spelling: dict[str, str] = field(default_factory=dict)  # the stored names, where they differ

    @classmethod
    def of(cls, ledger: Ledger) -> "ValuesFormat":
        columns = None if ledger.columns is None else types.from_text(ledger.columns)
        return cls(types.from_text(ledger.types or ""), columns, ledger.spelling)

    @property
    def fields(self) -> pa.Schema:
        return pa.schema([*self.kept, *(self.columns or [])])

    def is_that_of(self, values: ValuesRecord) -> bool:
        return values.name.endswith(names.ending_for(self.fields))

    def stored(self, table: pa.Table, version: int) -> pa.Table:
        if self.columns is not None:
            own = dict(zip(table.column_names, table.columns, strict=True))
            own[MODEL_VERSION] = pa.repeat(pa.scalar(version), len(table))
            nulls = {x.name: pa.nulls(len(table), x.type) for x in self.fields if x.name not in own}
            table = pa.table(own | nulls).select(self.fields.names)
        return types.respelt(table, self.spelling)


class ValuesWriter(ExitStack):
    """Stages a part's values, in one file for each partition. After an error there are none."""

    def __init__(self, folder: Folder, form: ValuesFormat, key: str, version: int) -> None:
        super().__init__()
        self._folder, self._form, self._key, self._version = folder, form, key, version
        self._writers: dict[str, Write] = {}
        self._rows: dict[str, int] = {}

    def write(self, partition: str, values: pa.Table, rows: int) -> None:
        form = self._form
        name = names.values_name(self._key, form.fields, partition)
        if name not in self._writers:
            indexed = [*form.kept.names, "output_name", MODEL_VERSION]
            indexed = [form.spelling.get(each, each) for each in indexed]
            writing = writing_tables(self._folder, names.staged_name(name), indexed)
            self._writers[name] = self.enter_context(writing)
        self._writers[name](form.stored(values, self._version))
        self._rows[name] = self._rows.get(name, 0) + rows

    @property
    def records(self) -> list[ValuesRecord]:
        return [ValuesRecord(name=name, rows=rows) for name, rows in self._rows.items()]


@contextmanager
def writing_tables(folder: Folder, name: str, indexed: list[str]) -> Iterator[Write]:
    """A Parquet file that appears at the end, unless there was an error or no table.

    Values are all different, so only the `indexed` columns repay dictionaries and statistics.
    """
    with ExitStack() as stack:
        writers: list[pq.ParquetWriter] = []

        def write(table: pa.Table) -> None:
            if not writers:
                writer = pq.ParquetWriter(
                    stack.enter_context(folder.writing(name)),
                    table.schema,
                    use_dictionary=[*indexed, "base_value"],
                    write_statistics=indexed,
                    write_page_checksum=True,
                )
                writers.append(stack.enter_context(writer))
            writers[0].write_table(table)

        yield write


def read_values(folder: Folder, values: ValuesRecord, spelling: dict[str, str]) -> pa.Table:
    """Of a part that is committed, or not yet."""
    try:
        content = folder.read(f"{names.VALUES}/{values.name}")
    except FileNotFoundError:
        content = folder.read(names.staged_name(values.name))
    table = pq.ParquetFile(pa.py_buffer(content)).read(use_threads=False)
    return types.respelt(table, {stored: name for name, stored in spelling.items()})
