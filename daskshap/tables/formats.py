"""Open a file with the reader of its format."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from daskshap.config.sections import Dialect
from daskshap.errors import InputError, first_line
from daskshap.tables.files import DataFile
from daskshap.tables.parquet import ParquetReader
from daskshap.tables.reader import Reader
from daskshap.tables.text import Readings

_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@contextmanager
def open_reader(
    file: DataFile, dialect: Dialect, readings: Readings | None = None
) -> Iterator[Reader]:
    """Without `readings` from an earlier look at the file, call the reader's `learn` first."""
    settings = (file, dialect, dict(readings or {}))
    with file.open() as opened:
        if not file.is_sequential:
            with watched(opened, "Parquet") as source:
                yield ParquetReader(source, *settings)
            return
        from daskshap.tables.csv import CsvReader

        unpack = compr[infer_compression(file.name.lower())]
        with watched(opened, "CSV") as source:
            try:
                lines = io.TextIOWrapper(unpack(source, mode="r"), dialect.encoding)
                yield CsvReader(lines, *settings)
            except UnicodeError:
                raise InputError(
                    f"it cannot be read as {dialect.encoding.removesuffix('-sig')} text. Save it "
                    "as UTF-8, or set data.encoding, such as 'cp1252' or 'utf-16'."
                ) from None


@contextmanager
def watched(opened: IO[bytes], kind: str) -> Iterator[Any]:
    """Tells a broken file from failing storage, which readers report in the same words."""
    source = _Source(opened)
    try:
        yield source
    except Exception as error:
        if source.failure:
            raise source.failure from None
        unreadable = isinstance(error, (pa.ArrowException, OSError, UnicodeError, *_UNPACKING))
        if not unreadable or isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"it is not a readable {kind} file ({first_line(error)}). Repair or remove it, or set "
            "data.on_error = 'skip'."
        ) from None


class _Source(io.BufferedIOBase):
    """A file that remembers whether its storage failed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.failure: Exception | None = None

    def read(self, size: int | None = -1) -> bytes:
        try:
            return self._file.read(-1 if size is None else size)
        except Exception as error:
            self.failure = error
            raise

    read1 = read

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    seekable = readable
