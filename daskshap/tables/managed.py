"""Refuse files that a table's log has to select from: some of them hold replaced rows."""

import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress

from daskshap.errors import InputError, RefusalError
from daskshap.storage import Folder
from daskshap.tables import iceberg

_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark streaming"}
_LOG_FILE = re.compile(
    rf"(^|/)(?:({'|'.join(map(re.escape, _LOGS))})/|metadata/{iceberg.METADATA_NAME})"
)
_WRITE = re.compile(r"-tid-(\d+)-")  # in the names of the files of one Databricks write


def refuse_inside_table(folder: Folder, start: str, is_file: bool) -> None:
    """Looks in `start` and in the folders above it."""
    url = start
    while url.rpartition("://")[2].strip("/") and not url.endswith(":"):
        try:
            kind = _kind_of(Folder(url))
        except RefusalError:
            return  # a job need not be allowed to see the folders above its own
        if kind and (kind == "Delta" or not is_file):  # one file alone replaces nothing
            raise _refusal(folder.url, kind, url)
        url = posixpath.dirname(url)


def refuse_managed(folder: Folder, found: Collection[str], chosen: Collection[str]) -> None:
    """`found` has every file below the folder, and `chosen` those that would be read."""
    logs = (match for match in map(_LOG_FILE.search, found) if match)
    for root, log in {match.string[: match.end(1)]: match[2] for match in logs}.items():
        if any(name.startswith(root) for name in chosen):
            table = posixpath.join(folder.url, root).rstrip("/")
            raise _refusal(folder.url, _LOGS.get(log, "Iceberg"), table)
    _refuse_uncommitted(folder, found, chosen)


def _kind_of(folder: Folder) -> str | None:
    for log, kind in _LOGS.items():
        if folder.exists(log):
            return kind
    return "Iceberg" if iceberg.metadata_files(folder) else None


def _refusal(given: str, kind: str, table: str) -> InputError:
    fix = "Export its rows, or read it with Spark and use daskshap.explain."
    if kind in ("Delta", "Iceberg"):
        fix = "Give the table's own folder, and select with data.start and data.end."
    return InputError(
        f"{given} takes files of the {kind} table {table}, whose folder also has replaced or "
        f"unfinished rows. {fix}"
    )


def _refuse_uncommitted(folder: Folder, found: Collection[str], chosen: Collection[str]) -> None:
    """Databricks marks each write as started and as committed, beside its files."""
    writes: dict[str, dict[str, str]] = {}  # by folder, a file of each write
    for name in chosen:
        if named := _WRITE.search(name):
            writes.setdefault(posixpath.dirname(name), {})[named[1]] = name
    for parent, files in writes.items():
        for write, name in files.items():
            started, committed = (
                posixpath.join(parent, f"_{step}_{write}") for step in ("started", "committed")
            )
            stray = [name] if started in found and committed not in found else []
            if committed in found and len(files) > 1:
                removed = (posixpath.join(parent, each) for each in _removed(folder, committed))
                stray = [each for each in removed if each in chosen]
            if stray:
                raise InputError(
                    f"the table {folder.url} holds {stray[0]}, whose write is unfinished or has "
                    "been replaced. Wait for the write to end, or VACUUM the table."
                )


def _removed(folder: Folder, marker: str) -> list[str]:
    with suppress(ValueError, KeyError):
        return list(json.loads(folder.read(marker))["removed"])
    return []
