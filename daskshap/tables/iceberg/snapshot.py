"""The files of a loaded Iceberg table, with their columns and their deleted rows."""

from datetime import UTC, datetime, timedelta
from functools import partial, reduce
from typing import IO, Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import expressions, types
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.table import StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from daskshap.arrays import Array
from daskshap.config.sections import DataSection
from daskshap.errors import InputError
from daskshap.storage import Folder
from daskshap.tables.files import (
    NEVER_CHANGES,
    Column,
    DataFile,
    Table,
    fingerprint,
    is_remote,
    placed,
)
from daskshap.tables.iceberg.storage import OurStorage
from daskshap.tables.types import plain
from daskshap.times import Period, is_open

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def static_table(metadata: Any, location: str, storage: OurStorage) -> StaticTable:
    return StaticTable(("static", location), metadata, location, storage, NoopCatalog("static"))


def current_files(table: Any, data: DataSection | None, period: Period | None) -> Table:
    tasks, home = list(table.scan().plan_files()), Folder(table.location().rstrip("/"))
    if not tasks:
        raise InputError(f"the Iceberg table {home.url} has no rows. Write some, and run again.")
    within = _within(table.schema(), data, period) if data and period else None
    wanted = tasks if within is None else table.scan(within).plan_files()
    in_period = {task.file.file_path for task in wanted}
    columns, files = _columns(table), []
    view = fingerprint(columns)
    for task in tasks:
        path = task.file.file_path
        deletes = sorted((each.file_path, each.file_format) for each in task.delete_files)
        _refuse_other_formats(home, [(path, task.file.file_format), *deletes])
        # A catalog may have given its client an endpoint or credentials that ours lacks.
        theirs = is_remote(path) and not isinstance(table.io, OurStorage)
        files.append(
            DataFile(
                *placed(home, path),
                f"{task.file.file_size_in_bytes} {NEVER_CHANGES}",
                declared=_with_partition_values(columns, table, task.file),
                deleted=partial(_deleted, table.io, path, deletes) if deletes else None,
                view=fingerprint(view, deletes),
                opener=partial(_open, table.io, path) if theirs else None,
                outside=path not in in_period,
            )
        )
    files.sort(key=lambda file: file.name)
    version = {"iceberg_snapshot": table.current_snapshot().snapshot_id}
    return Table(files, has_log=True, version=version)


def _columns(table: Any) -> dict[str, Column]:
    """A file that was added as it was has no ids, and the table lists the names that it may use."""
    mapping = table.name_mapping()
    names = {each.field_id: tuple(each.names) for each in mapping or ()}
    columns = {}
    for field in table.schema().fields:
        kind = plain(schema_to_pyarrow(field.field_type, include_field_ids=False))
        stored = names.get(field.field_id, ()) if mapping else (field.name,)
        columns[field.name] = Column(kind, stored, field.field_id, field.initial_default)
    return columns


def _with_partition_values(columns: dict[str, Column], table: Any, file: Any) -> dict[str, Column]:
    """A file that came from a Hive table lacks the columns that it is partitioned by."""
    values = {}
    for at, field in enumerate(table.specs()[file.spec_id].fields):
        name = table.schema().find_column_name(field.source_id)
        lacking = field.source_id not in (file.value_counts or {})
        if isinstance(field.transform, IdentityTransform) and name in columns and lacking:
            values[name] = columns[name]._replace(default=file.partition[at])
    return columns | values if values else columns


def _refuse_other_formats(home: Folder, files: list[tuple[str, FileFormat]]) -> None:
    for path, kind in files:
        if kind not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise InputError(
                f"the Iceberg table {home.url} has {kind.value} files, such as {path}. daskshap "
                "reads only Parquet. Rewrite them, or read the table with Spark."
            )


def _within(schema: Any, data: DataSection, period: Period) -> Any:
    """A filter that every row of the period passes, by which PyIceberg leaves out files."""
    kind = next((each.field_type for each in schema.fields if each.name == data.time), None)
    if not isinstance(kind, types.TimestamptzType | types.TimestampType | types.DateType):
        return None
    zoned, zone = isinstance(kind, types.TimestamptzType), ZoneInfo(data.timezone)
    # When the clocks change, their order is not quite that of the instants.
    slack = timedelta(hours=0 if zoned or data.timezone == "UTC" else 1)
    tests: tuple[Any, ...] = (expressions.GreaterThanOrEqual, expressions.LessThanOrEqual)
    limits: list[Any] = [expressions.AlwaysTrue()]
    for test, edge, sign in zip(tests, period, (-1, 1), strict=True):
        if not is_open(edge):
            moment = _EPOCH + timedelta(microseconds=edge - (sign > 0))  # the end is excluded
            moment = moment if zoned else moment.astimezone(zone).replace(tzinfo=None)
            limit = moment.date() if isinstance(kind, types.DateType) else moment + sign * slack
            limits.append(test(data.time, limit.isoformat()))
    return reduce(expressions.And, limits)


def _open(storage: Any, path: str) -> IO[bytes]:
    return storage.new_input(path).open()


def _deleted(storage: Any, path: str, deletes: list[tuple[str, FileFormat]]) -> Array:
    positions = [np.empty(0, np.int64)]
    for location, kind in deletes:
        with _open(storage, location) as file:
            content = file.read()
        if kind == FileFormat.PUFFIN:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(content))
            positions += [
                x.to_vector().to_numpy() for x in vectors if x.referenced_data_file == path
            ]
        else:
            own = [("file_path", "=", path)]
            rows = pq.read_table(pa.py_buffer(content), columns=["pos"], filters=own)
            positions.append(rows["pos"].to_numpy())
    return np.unique(np.concatenate(positions).astype(np.int64))
