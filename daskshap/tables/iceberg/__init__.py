"""The files of an Iceberg table's current snapshot, through PyIceberg."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from daskshap.config.sections import DataSection
from daskshap.errors import DaskshapError, InputError, first_line, listing
from daskshap.logs import log
from daskshap.retries import is_storage_fault
from daskshap.storage import Folder
from daskshap.tables.files import Table
from daskshap.times import Period

METADATA_NAME = r"(?:v(\d+)|(\d+)-[\w-]+)(?:\.gz)?\.metadata\.json(?:\.gz)?$"
_HINT = "metadata/version-hint.text"


def is_metadata_file(url: str) -> bool:
    return url.endswith((".metadata.json", ".metadata.json.gz"))


def metadata_files(folder: Folder) -> dict[str, int]:
    """Each one's version, by its name in the folder. There are none unless it is a table."""
    if not folder.exists("metadata"):
        return {}
    found = (re.match(METADATA_NAME, name) for name in sorted(folder.children("metadata")))
    return {f"metadata/{each[0]}": int(each[1] or each[2]) for each in found if each}


def table_at(url: str, data: DataSection | None, period: Period | None) -> Table:
    """By its folder, or by a metadata file."""
    with _pyiceberg(url):
        from daskshap.tables.iceberg.snapshot import current_files, static_table
        from daskshap.tables.iceberg.storage import OurStorage

        location = url if is_metadata_file(url) else _latest(Folder(url.rstrip("/")))
        table = static_table(_metadata(location), location, OurStorage({}))
        return current_files(table, data, period)


def table_in_catalog(data: DataSection, period: Period | None) -> Table:
    with _pyiceberg(data.source):
        from pyiceberg.catalog import load_catalog

        from daskshap.tables.iceberg.snapshot import current_files

        return current_files(load_catalog(data.catalog).load_table(str(data.table)), data, period)


def _latest(folder: Folder) -> str:
    """Only a catalog knows for certain which version is current, so we say which we took."""
    versions = metadata_files(folder)
    hint = folder.read(_HINT).decode().strip() if folder.exists(_HINT) else ""
    latest = [name for name, version in versions.items() if version == max(versions.values())]
    if hint and not hint.isdigit():  # a number may lag behind, but a name is a choice
        latest = [name for name in versions if name.startswith(f"metadata/{hint}")] or latest
    firsts = [name for name, version in versions.items() if version == 0]
    if len(rivals := max(latest, firsts, key=len)) > 1 and not (hint and len(latest) == 1):
        raise _several_histories(folder, rivals)
    if not hint or hint.isdigit():
        _refuse_successor(folder, versions, latest[0])
    log.info(f"Reading the Iceberg table {folder.url} as of {latest[0]}.")
    return f"{folder.url}/{latest[0]}"


def _refuse_successor(folder: Folder, versions: dict[str, int], latest: str) -> None:
    """A table that was made anew in a dropped one's folder counts its versions from 0 again.

    So one of its files has the lowest number, a repeated one, or the last before a gap.
    """
    counts = Counter(versions.values())
    suspects = {name for name, at in versions.items() if counts[at] > 1 or at + 1 not in counts}
    suspects.add(min(versions, key=versions.__getitem__))
    newest = _metadata(f"{folder.url}/{latest}")
    for name in sorted(suspects - {latest}):
        other = _metadata(f"{folder.url}/{name}")
        is_later = other.last_updated_ms >= newest.last_updated_ms
        if is_later and other.table_uuid != newest.table_uuid:
            raise _several_histories(folder, [latest, name])


def _several_histories(folder: Folder, rivals: list[str]) -> InputError:
    return InputError(
        f"the Iceberg table {folder.url} has several histories ({listing(rivals, 2)}). Give the "
        "current metadata file, or data.catalog and data.table."
    )


def _metadata(location: str) -> Any:
    from pyiceberg.serializers import FromInputFile

    from daskshap.tables.iceberg.storage import OurStorage

    return FromInputFile.table_metadata(OurStorage({}).new_input(location))


@contextmanager
def _pyiceberg(table: str) -> Iterator[None]:
    """The library's errors become ours."""
    if find_spec("pyiceberg") is None:
        raise InputError(f"{table} is an Iceberg table. Install the extra `iceberg`.")
    try:
        yield
    except (DaskshapError, MemoryError):
        raise
    except Exception as error:
        if is_storage_fault(error) and not isinstance(error, FileNotFoundError):
            raise
        reason = re.sub(r": http\S+$", "", first_line(error))
        raise InputError(
            f"PyIceberg cannot read the Iceberg table {table}, or it is not whole: {reason}. Check "
            "its name, or read it with Spark and use daskshap.explain."
        ) from None
