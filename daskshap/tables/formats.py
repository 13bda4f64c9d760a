"""Open a file with the reader of its format."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from daskshap.errors import InputError, first_line
from daskshap.job import Dialect
from daskshap.tables.files import DataFile
from daskshap.tables.parquet import ParquetReader
from daskshap.tables.reader import Reader
from daskshap.tables.text import Readings

_UNPACKING = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_PASSING = (ConnectionError, TimeoutError, MemoryError, FileNotFoundError, PermissionError)


@contextmanager
def open_reader(
    file: DataFile, dialect: Dialect, readings: Readings | None = None
) -> Iterator[Reader]:
    """Without `readings` from an earlier look at the file, call the reader's `learn` first."""
    settings = (file, dialect, dict(readings or {}))
    if not file.is_csv:
        with file.folder.open(file.name) as source, _damage("Parquet"):
            yield ParquetReader(source, *settings)
        return
    from daskshap.tables.csv import CsvReader

    path = file.folder.path(file.name)
    lines = OpenFile(file.folder.fs, path, "rt", infer_compression(path.lower()), dialect.encoding)
    with _damage("CSV"):
        try:
            with lines as text:
                yield CsvReader(text, *settings)
        except UnicodeError:
            raise InputError(
                f"it cannot be read as {dialect.encoding.removesuffix('-sig')} text. Save it as "
                "UTF-8, or set data.encoding, such as 'cp1252' or 'utf-16'."
            ) from None


@contextmanager
def _damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, *_UNPACKING) as error:
        # Arrow and gzip report a broken file as a plain OSError; the system's own have a number.
        if isinstance(error, _PASSING) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"it is not a readable {kind} file ({first_line(error)}). Repair or remove it, or set "
            "data.on_error = 'skip'."
        ) from None
