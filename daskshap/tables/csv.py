"""CSV and TSV files as batches of text. DuckDB works out the dialect."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from daskshap.errors import InputError, first_line
from daskshap.tables.listing import DataFile

_TITLE_ROWS = 20
_SETTINGS: dict[str, Any] = {
    "header": False,
    "all_varchar": True,
    "comment": "",
    "max_line_size": 20_000_000,
}


class Csv:
    def __init__(self, connection: duckdb.DuckDBPyConnection, path: str) -> None:
        settings = ", ".join(f"{key} = {value!r}" for key, value in _SETTINGS.items())
        sniffed = connection.execute(f"select Delimiter from sniff_csv(?, {settings})", [path])
        self.separator = sniffed.fetchall()[0][0]
        # Quotes may first appear far below the rows that the dialect is learnt from.
        self._rows = connection.read_csv(
            path, sep=self.separator, quotechar='"', escapechar='"', **_SETTINGS
        )
        top = self._rows.limit(_TITLE_ROWS).fetchall()
        # Titles above the header leave cells empty. So may the header, over an index column.
        filled = [sum(map(bool, row[1:] or row)) for row in top]
        self._header = next((at for at, count in enumerate(filled) if count > max(filled) / 2), 0)
        header = top[self._header] if top else ()
        self.names = [name or "" for name in header]
        if not self.names:
            raise InputError("it is empty. Remove it, or give it a header and rows.")
        self._spaced = len(header) > 1 and all(name.startswith(" ") for name in self.names[1:])

    def batches(self, columns: list[int], size: int) -> Iterator[pa.Table]:
        skip = self._header + 1
        for whole in self._rows.to_arrow_reader(size):
            batch, skip = whole.slice(min(skip, len(whole))), max(0, skip - len(whole))
            filled = reduce(
                pc.or_,
                (
                    pc.not_equal(pc.utf8_trim_whitespace(each), "").fill_null(False)
                    for each in batch.columns
                ),
            )
            kept = batch.select(columns).filter(filled)
            if self._spaced:  # a space follows every separator
                cells = (pc.utf8_ltrim(each, " ") for each in kept.columns)
                kept = pa.table(
                    [pc.if_else(pc.equal(each, ""), None, each) for each in cells],
                    kept.column_names,
                )
            yield pa.table(kept)


@contextmanager
def open_csv(file: DataFile, encoding: str) -> Iterator[Csv]:
    path = file.folder.path(file.name)
    with TemporaryDirectory() as scratch:
        plain = Path(scratch, "table.csv")
        source = OpenFile(file.folder.fs, path, "rt", infer_compression(path.lower()), encoding)
        try:
            with source as text, plain.open("w", encoding="utf-8") as copy:
                copy.writelines(line if line.strip(" \n") else "\n" for line in text)
        except (UnicodeError, LookupError):
            raise InputError(
                f"it cannot be read as {encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
                "set data.encoding, such as 'cp1252' or 'utf-16'."
            ) from None
        try:
            with duckdb.connect(
                config={"threads": 1, "autoinstall_known_extensions": False}
            ) as connection:
                yield Csv(connection, str(plain))
        except (duckdb.Error, OSError) as error:
            reason = first_line(error).replace(str(plain), file.name)
            raise InputError(
                f"it is not a regular CSV file ({reason}). Give every row the same number of cells."
            ) from None
