"""The files of an input table."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple
from urllib.parse import quote

import pyarrow as pa

from daskshap.arrays import Array
from daskshap.storage import Folder
from daskshap.tables.partitions import Partition

CSV_NAME = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zip|zst))?$", re.IGNORECASE)
NEVER_CHANGES = "fixed"  # in place of a version, where the table's format promises that
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "mtime", "last_modified", "created")


class Column(NamedTuple):
    """A column of a table that has a schema of its own, which its files may not follow."""

    type: pa.DataType
    stored: tuple[str, ...]  # the names that it may have in a file
    id: int | None = None  # which decides instead, in a file that has ids
    default: Any = None  # in a file that lacks it
    unreadable: str = ""  # its kind, if we cannot read that


@dataclass(frozen=True)
class DataFile:
    folder: Folder
    name: str
    stamp: str  # changes whenever the file may have
    partition: Partition = field(default_factory=dict)
    # The rest is what a table's log says about the file.
    declared: dict[str, Column] = field(default_factory=dict)
    deleted: Callable[[], Array] | None = None  # gives the sorted positions of such rows
    view: str = ""  # changes whenever those two may have
    opener: Callable[[], IO[bytes]] | None = None  # for a file that its table's library reaches
    outside: bool = False  # whether it is known to have no rows in the period

    def __str__(self) -> str:
        return posixpath.join(self.folder.url, self.name)

    @property
    def is_sequential(self) -> bool:
        """Whether it is text, which can only be read from its start and has no types."""
        return not self.declared and (
            self.name.endswith(".txt") or bool(CSV_NAME.search(self.name))
        )

    @property
    def size(self) -> int:
        return int(self.stamp.split()[0])

    @property
    def remote(self) -> bool:
        return is_remote(self.folder.url)

    @property
    def version(self) -> str:
        """Changes whenever its rows may have."""
        return f"{self.stamp} {self.view}".rstrip()

    def open(self) -> IO[bytes]:
        if self.opener:
            return self.opener()
        return self.folder.open(self.name, None if self.is_sequential else self.size)

    def is_unchanged(self) -> bool:
        return self.stamp.endswith(NEVER_CHANGES) or stamp(self.folder, self.name) == self.stamp

    def is_text(self, column: str) -> bool:
        return column in self.declared and self.declared[column].type == pa.string()


@dataclass(frozen=True)
class Table:
    """One snapshot of a table, in whatever format."""

    files: list[DataFile]
    ignored: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)  # files of 0 bytes
    has_log: bool = False  # so that a file which is gone has been removed on purpose
    version: dict[str, int] = field(default_factory=dict)  # in its format's words, for the manifest


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("file:")


def placed(folder: Folder, location: str) -> tuple[Folder, str]:
    """A folder and a name for a file's whole path. The folder is the table's, if it lies there."""
    location = location if is_remote(location) else re.sub("^file:(//)?", "", location)
    own = folder.url if is_remote(folder.url) else re.sub("^file:(//)?", "", folder.url)
    root = own if location.startswith(f"{own}/") else re.sub(r"^(\w+://[^/]*)?/.*", r"\1", location)
    return Folder(root or "/"), location.removeprefix(root).lstrip("/")


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def size_and_date(stamp: str) -> list[str]:
    """The part of a stamp that a move or a careful copy keeps."""
    return stamp.split()[:2]


def stamp(folder: Folder, name: str, info: dict[str, object] | None = None) -> str:
    """Size and version; for a local file also what a copy that keeps its date would change."""
    if folder.local:
        found = os.stat(folder.path(name))
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    info = info or folder.fs.info(folder.path(name))
    version = next(filter(None, map(info.get, _VERSION_KEYS)), "")
    return f"{info['size']} {quote(str(version))}"
