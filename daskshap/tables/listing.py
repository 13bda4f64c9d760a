"""Which files make up a table: one file, a folder, a glob, or a snapshot of Delta or Iceberg."""

import posixpath
import re
from fnmatch import fnmatchcase
from pathlib import Path

from fsspec.utils import glob_translate

from daskshap.config.sections import DataSection
from daskshap.errors import InputError, listing
from daskshap.retries import retried
from daskshap.storage import Folder
from daskshap.tables import iceberg
from daskshap.tables.delta import delta_table, is_delta
from daskshap.tables.files import CSV_NAME, DataFile, Table, stamp
from daskshap.tables.managed import refuse_inside_table, refuse_managed
from daskshap.tables.partitions import partition_of
from daskshap.times import Period

MOST_FILES = 1_000_000

_PARQUET = re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE)


@retried
def list_input(data: DataSection, period: Period | None) -> Table:
    if data.path is None:
        return iceberg.table_in_catalog(data, period)
    return list_table(data.path, data, period)


@retried
def list_table(url: str, data: DataSection | None = None, period: Period | None = None) -> Table:
    """With the time column in `data`, a format may mark the files that lie outside the period."""
    folder, pattern = split_glob(url)
    is_file = not pattern and folder.is_file()
    is_folder = not (pattern or is_file)
    if iceberg.is_metadata_file(url) or (
        is_folder and not is_delta(folder) and iceberg.metadata_files(folder)
    ):
        return iceberg.table_at(url, data, period)
    refuse_inside_table(folder, folder.url if pattern else posixpath.dirname(folder.url), is_file)
    if is_folder and is_delta(folder):
        table = delta_table(folder)
    elif is_file:
        parent, name = posixpath.split(url)
        table = Table([DataFile(Folder(parent), name, stamp(Folder(parent), name))])
    else:
        table = _listed(folder, pattern)
    if not table.files:
        hint = f"It holds only {listing(table.ignored, 3)}." if table.ignored else "Check the path."
        hint = f"{table.empty[0]} has 0 bytes." if table.empty else hint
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
        Path(each.path()).resolve().parts if each.local else tuple(each.url.rstrip("/").split("/"))
        for each in (folder, other)
    )
    shared = min(len(own), len(theirs))
    if own[:shared] != theirs[:shared]:
        return False
    below, parts = theirs[shared:], pattern.split("/") if pattern else []
    return "**" in parts or all(map(fnmatchcase, below, parts))


def _listed(folder: Folder, pattern: str) -> Table:
    found = every = folder.listing()
    if pattern:  # a pattern that matches a folder takes what is in it
        matches = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}").match
        found = {name: info for name, info in found.items() if matches(name)}
    refuse_managed(folder, every, found)
    visible = sorted(name for name in found if not re.search(r"(^|/)(\.|_(?![^/]*=[^/]*/))", name))
    parquet, csv = (list(filter(kind.search, visible)) for kind in (_PARQUET, CSV_NAME))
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
    empty = [file.name for file in files if not file.size]
    files = [file for file in files if file.size]
    if odd := [file for file in files if list(file.partition) != list(files[0].partition)]:
        raise InputError(
            f"{odd[0]} is partitioned by {list(odd[0].partition)}, but {files[0]} by "
            f"{list(files[0].partition)}. Give one table, or choose its files with a glob."
        )
    return Table(files, sorted(set(visible) - set(names)), empty=empty)
