"""The files of an input table."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import quote

import pyarrow as pa

from daskshap.storage import Folder
from daskshap.tables.partitions import Partition

CSV_NAME = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zip|zst))?$", re.IGNORECASE)
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "mtime", "last_modified", "created")


@dataclass(frozen=True)
class DataFile:
    folder: Folder
    name: str
    stamp: str  # changes whenever the file may have
    partition: Partition = field(default_factory=dict)
    # The table's own schema, if it has one. Its columns are null where the file lacks them.
    declared: dict[str, pa.DataType] = field(default_factory=dict)

    def __str__(self) -> str:
        return posixpath.join(self.folder.url, self.name)

    @property
    def is_csv(self) -> bool:
        return self.name.endswith(".txt") or bool(CSV_NAME.search(self.name))

    @property
    def size(self) -> int:
        return int(self.stamp.split()[0])


@dataclass(frozen=True)
class Table:
    files: list[DataFile]
    ignored: list[str] = field(default_factory=list)
    version: int | None = None  # of a Delta table
    empty: list[str] = field(default_factory=list)  # files of 0 bytes


def stamp(folder: Folder, name: str, info: dict[str, object] | None = None) -> str:
    """Size and version; for a local file also what a copy that keeps its date would change."""
    if folder.local:
        found = os.stat(folder.path(name))
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    info = info or folder.fs.info(folder.path(name))
    version = next(filter(None, map(info.get, _VERSION_KEYS)), "")
    return f"{info['size']} {quote(str(version))}"
