"""The files of an Iceberg table's current snapshot, through PyIceberg."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from daskshap.errors import DaskshapError, InputError, first_line, listing
from daskshap.logs import log
from daskshap.retries import is_storage_fault
from daskshap.sections import DataSection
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
    names = map(posixpath.basename, folder.fs.ls(folder.path("metadata"), detail=False))
    found = (re.match(METADATA_NAME, name) for name in names)
    return {f"metadata/{each[0]}": int(each[1] or each[2]) for each in found if each}


def table_at(url: str, data: DataSection | None, period: Period | None) -> Table:
    """By its folder, or by a metadata file."""
    with _pyiceberg(url):
        from pyiceberg.serializers import FromInputFile

        from daskshap.tables.iceberg.snapshot import current_files, static_table
        from daskshap.tables.iceberg.storage import OurStorage

        location = url if is_metadata_file(url) else _latest(Folder(url.rstrip("/")))
        storage = OurStorage({})
        metadata = FromInputFile.table_metadata(storage.new_input(location))
        return current_files(static_table(metadata, location, storage), data, period)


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
        raise InputError(
            f"the Iceberg table {folder.url} has several histories ({listing(rivals, 2)}). Give "
            "the current metadata file, or data.catalog and data.table."
        )
    log.info(f"Reading the Iceberg table {folder.url} as of {latest[0]}.")
    return f"{folder.url}/{latest[0]}"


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
