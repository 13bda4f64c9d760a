"""The files of a Delta table's current version."""

from urllib.parse import unquote

import pyarrow as pa

from daskshap.errors import InputError, first_line, listing
from daskshap.storage import Folder
from daskshap.tables.files import DataFile, Table, stamp
from daskshap.tables.types import plain

# Features under which a file's rows and column names are still the table's.
_HONOURED = {"timestampNtz", "TimestampWithoutTimezone", "v2Checkpoint", "vacuumProtocolCheck"}


def delta_table(folder: Folder) -> Table:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{folder.url} is a Delta table. Install the extra `delta` to read it."
        ) from None
    try:
        table = DeltaTable(folder.url)
        features = set(table.protocol().reader_features or ()) - _HONOURED - {"columnMapping"}
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if features:
            raise InputError(
                f"the Delta table {folder.url} uses {listing(sorted(features))}, which daskshap "
                "cannot honour. Drop that feature, or read the table with Spark and use "
                "daskshap.explain."
            )
        added = pa.table(table.get_add_actions(flatten=True))
    except DeltaError as error:
        raise InputError(
            f"cannot read the Delta table {folder.url}: {first_line(error)}."
        ) from None
    if not len(added):
        raise InputError(f"the Delta table {folder.url} has no rows. Write some, and run again.")
    keys = {
        key: added[f"partition.{key}"].cast(pa.string()).to_pylist()
        for key in table.metadata().partition_columns
    }
    columns = {field.name: plain(field.type) for field in pa.schema(table.schema().to_arrow())}
    found, files = folder.listing(), []
    for at, name in enumerate(map(unquote, added["path"].to_pylist())):
        if name not in found:
            raise InputError(
                f"the Delta table {folder.url} lists {name}, which is not in its folder."
            )
        partition = {key: values[at] for key, values in keys.items()}
        files.append(DataFile(folder, name, stamp(folder, name, found[name]), partition, columns))
    return Table(sorted(files, key=lambda file: file.name), version=table.version())
