"""The files of a Delta table's current version."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from daskshap.errors import InputError, TableError, first_line, listing
from daskshap.storage import Folder
from daskshap.tables.delta.deletions import DeletionVectors
from daskshap.tables.files import Column, DataFile, Table, fingerprint, placed, stamp
from daskshap.tables.types import plain

LOG = "_delta_log"

_HONOURED = {
    *("columnMapping", "deletionVectors", "timestampNtz", "TimestampWithoutTimezone"),
    *("typeWidening", "v2Checkpoint", "vacuumProtocolCheck"),
    *("variantShredding", "variantType"),  # as long as the job needs no such column
}
_VECTOR = "deletion_vector"
_NO_VECTORS = (
    "deltalake cannot open a table that has a column of one of Spark's own types, such as a "
    "vector. Store it as an array, with pyspark.ml.functions.vector_to_array, or read the table "
    "with Spark and use daskshap.explain."
)


def is_delta(folder: Folder) -> bool:
    return folder.exists(LOG)


@contextmanager
def deltalake(folder: Folder) -> Iterator[Any]:
    """The library, with its errors as ours."""
    try:
        import deltalake as library
    except ImportError:
        raise InputError(f"{folder.url} is a Delta table. Install the extra `delta`.") from None
    try:
        yield library
    except library.exceptions.DeltaError as error:
        reason = _NO_VECTORS if "'udt'" in str(error) else f"{first_line(error)}."
        raise TableError(f"cannot use the Delta table {folder.url}: {reason}") from None


def delta_table(folder: Folder) -> Table:
    with deltalake(folder) as library:
        table = library.DeltaTable(folder.url)
        features = table.protocol().reader_features or ()
        if unknown := [x for x in features if x.removesuffix("-preview") not in _HONOURED]:
            raise InputError(
                f"the Delta table {folder.url} uses {listing(sorted(unknown))}, which daskshap "
                "cannot honour. Drop that feature, or read the table with Spark and use "
                "daskshap.explain."
            )
        added, columns = added_files(table), _columns(table)
    if not len(added):
        raise InputError(f"the Delta table {folder.url} has no rows. Write some, and run again.")
    keys = {
        key: pc.struct_field(added["partition"], [key]).cast(pa.string()).to_pylist()
        for key in table.metadata().partition_columns
    }
    vectors = DeletionVectors(partial(_read_vectors, folder, table))
    described = added[_VECTOR].to_pylist() if _VECTOR in added.column_names else [None] * len(added)
    found, view, files = folder.listing(), fingerprint(columns), []
    for at, (path, vector) in enumerate(zip(added["path"].to_pylist(), described, strict=True)):
        home, name = file_at(folder, path)
        if name not in found and not (home != folder and home.exists(name)):
            raise InputError(
                f"the Delta table {folder.url} lists {name}, which is gone. Repair the table."
            )
        partition = {key: values[at] for key, values in keys.items()}
        deleted = vectors.of(name, vector["cardinality"]) if vector else None
        own = (columns, deleted, fingerprint(view, vector))
        files.append(DataFile(home, name, stamp(home, name, found.get(name)), partition, *own))
    files.sort(key=lambda file: file.name)
    return Table(files, has_log=True, version={"delta_version": table.version()})


def file_at(folder: Folder, path: str) -> tuple[Folder, str]:
    """A clone gives its source's files by their whole paths."""
    return placed(folder, unquote(path)) if re.match(r"\w+:/|/", path) else (folder, unquote(path))


def added_files(table: Any) -> pa.Table:
    """Not flattened: the library fails at that if only some files have a deletion vector."""
    return pa.table(table.get_add_actions(flatten=False))


def _columns(table: Any) -> dict[str, Column]:
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    described = json.loads(table.schema().to_json())["fields"]
    columns = {}
    for field, typed in zip(described, pa.schema(table.schema().to_arrow()), strict=True):
        mapping = field["metadata"] if mode != "none" else {}
        columns[typed.name] = Column(
            plain(typed.type),
            (mapping.get("delta.columnMapping.physicalName", typed.name),),
            mapping.get("delta.columnMapping.id") if mode == "id" else None,
            unreadable="variant" if _has_variant(field["type"]) else "",
        )
    return columns


def _has_variant(kind: Any) -> bool:
    if isinstance(kind, str):
        return kind == "variant"
    inner = [kind[key] for key in ("elementType", "valueType") if key in kind]
    return any(map(_has_variant, [*inner, *(each["type"] for each in kind.get("fields", []))]))


def _read_vectors(folder: Folder, table: Any) -> pa.Table:
    with deltalake(folder):
        return pa.table(table.deletion_vectors())
