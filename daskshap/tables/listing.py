"""Which files make up a table: one file, a folder, a glob, or a Delta table's current version."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

from fsspec.utils import glob_translate

from daskshap.errors import InputError, listing
from daskshap.tables.storage import Folder

NULL_PARTITION = "__null__"  # in our folders: pandas cannot read one with Hive's own name for it
_NULLS = (NULL_PARTITION, "__HIVE_DEFAULT_PARTITION__", "")
MOST_FILES = 1_000_000
Partition = dict[str, str | None]

_CSV = re.compile(r"\.(csv|tsv)(\.(gz|bz2|xz|zip|zst))?$", re.IGNORECASE)
_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)
_MANAGED = re.compile(
    r"(^|/)(_delta_log|\.hoodie|_spark_metadata)/|(^|/)metadata/[^/]*metadata\.json$"
)


@dataclass(frozen=True)
class DataFile:
    folder: Folder
    name: str
    stamp: str  # changes whenever the file may have
    partition: Partition
    optional: tuple[str, ...] = ()  # columns that are null where the file lacks them

    def __str__(self) -> str:
        return posixpath.join(self.folder.url, self.name)

    @property
    def is_csv(self) -> bool:
        return bool(re.search(r"\.txt$", self.name) or _CSV.search(self.name))

    @property
    def size(self) -> int:
        return int(self.stamp.split()[0])


@dataclass(frozen=True)
class Table:
    files: list[DataFile]
    ignored: list[str] = field(default_factory=list)
    version: int | None = None  # of a Delta table


def list_table(url: str) -> Table:
    folder, pattern = split_glob(url)
    _refuse_part_of_delta(folder, whole=not pattern)
    if not pattern and folder.exists("_delta_log"):
        from daskshap.tables.delta import delta_files

        files, version = delta_files(folder)
        table = Table(files, version=version)
    elif not pattern and folder.fs.isfile(folder.path()):
        parent, name = posixpath.split(url)
        table = Table([DataFile(Folder(parent), name, stamp(Folder(parent), name), {})])
    else:
        table = _listed(folder, pattern)
    if not table.files:
        hint = f"It holds only {listing(table.ignored, 3)}." if table.ignored else "Check the path."
        raise InputError(f"there is no Parquet or CSV file at {url}. {hint}")
    return table


def split_glob(url: str) -> tuple[Folder, str]:
    """The longest fixed folder, and the pattern below it. A name that exists is no pattern."""
    parts = url.rstrip("/").split("/")
    for at, part in enumerate(parts):
        if re.search(r"[*?\[]", part) and not Folder("/".join(parts[: at + 1])).exists(""):
            return Folder("/".join(parts[:at]) or "/"), "/".join(parts[at:])
    return Folder("/".join(parts) or "/"), ""


def reaches(url: str, other: Folder) -> bool:
    """Whether a table could take in files of a folder, or lies in it."""
    folder, pattern = split_glob(url)
    own, theirs = (
        (os.path.realpath(each.path()) if each.local else each.url).rstrip("/").split("/")
        for each in (folder, other)
    )
    shared = min(len(own), len(theirs))
    if own[:shared] != theirs[:shared]:
        return False
    below, parts = theirs[shared:], pattern.split("/") if pattern else []
    return "**" in parts or all(map(fnmatchcase, below, parts))


def stamp(folder: Folder, name: str, info: dict[str, object] | None = None) -> str:
    """Size and version; for a local file also what a copy that keeps its date would change."""
    if folder.local:
        found = os.stat(folder.path(name))
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    info = info or folder.fs.info(folder.path(name))
    marks = (
        info.get(key) for key in ("ETag", "etag", "md5Hash", "mtime", "last_modified", "created")
    )
    return f"{info['size']} {quote(str(next(filter(None, marks), '')))}"


def partition_of(name: str) -> Partition:
    pairs = (part.split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value in _NULLS else unquote(value) for key, value in pairs}


def partition_path(partition: Partition) -> str:
    def escaped(text: str) -> str:
        return "".join(each if each.isalnum() else quote(each, safe=" ") for each in text)

    return "".join(
        # Readers pass over a folder whose name starts with one of these.
        re.sub(r"^[_.]", lambda mark: f"%{ord(mark[0]):X}", escaped(key))
        + f"={NULL_PARTITION if value is None else escaped(value)}/"
        for key, value in partition.items()
    )


def _listed(folder: Folder, pattern: str) -> Table:
    found = folder.listing()
    if pattern:  # a pattern that matches a folder takes what is in it
        matches = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}").match
        found = {name: info for name, info in found.items() if matches(name)}
    if managed := next(filter(_MANAGED.search, found), None):
        raise InputError(
            f"{folder.url} holds {managed}, so it is a Delta, Iceberg, Hudi or streaming table, "
            "whose folder also has replaced rows. Give a Delta table's own folder; export the "
            "others."
        )
    visible = sorted(name for name in found if not re.search(r"(^|/)(\.|_(?![^/]*=[^/]*/))", name))
    parquet, csv = (list(filter(kind.search, visible)) for kind in (_PARQUET, _CSV))
    if parquet and csv:
        raise InputError(
            f"{folder.url} mixes Parquet ({parquet[0]}) and CSV ({csv[0]}). "
            "Choose one kind with a glob, such as **/*.parquet."
        )
    bare = [name for name in visible if re.search(r"(^|/)[^./]*\d[^./]*$", name)]  # as Hive writes
    names = csv or sorted(parquet + bare)
    if len(names) > MOST_FILES:
        raise InputError(
            f"{folder.url} has {len(names):,} files; the limit is {MOST_FILES:,}. Compact them."
        )
    files = [
        DataFile(folder, name, stamp(folder, name, found[name]), partition_of(name))
        for name in names
    ]
    files = [file for file in files if file.size]
    if odd := [file for file in files if list(file.partition) != list(files[0].partition)]:
        raise InputError(
            f"{odd[0]} is partitioned by {list(odd[0].partition)}, but {files[0]} by "
            f"{list(files[0].partition)}. Give one table, or choose its files with a glob."
        )
    return Table(files, sorted(set(visible) - set(names)))


def _refuse_part_of_delta(folder: Folder, whole: bool) -> None:
    url = posixpath.dirname(folder.url) if whole else folder.url
    while url.rpartition("://")[2].strip("/") and not url.endswith(":"):
        if Folder(url).exists("_delta_log"):
            raise InputError(
                f"{folder.url} is part of the Delta table {url}, whose folder also has replaced "
                "rows. Give the table's own folder, and select with data.start and data.end."
            )
        url = posixpath.dirname(url)
