"""Keep a Delta log in `values/`, so that other programs see each run whole or not at all."""

import json
import re
import time
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from daskshap.errors import InputError, first_line
from daskshap.retries import retried
from daskshap.storage import Folder
from daskshap.store.names import OLD_LOGS, VALUES
from daskshap.store.records import Ledger
from daskshap.store.values import ValuesFile, values_files
from daskshap.tables.delta import LOG, added_files, deltalake
from daskshap.tables.files import stamp

_WIDER = {
    pa.null(): pa.string(),
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}


def delta_names(columns: list[str]) -> dict[str, str]:
    """New names for the columns that Delta would refuse. It also ignores case."""
    with deltalake(Folder("the output")):  # without the library, no work should start
        pass
    plain = {name: re.sub(r"[ ,;{}()\n\t=]", "_", name) for name in columns}
    taken, renamed = set(), {}
    # The names that are fine come first, so that they stay.
    for name in sorted(columns, key=lambda name: plain[name] != name):
        new = plain[name]
        while new.casefold() in taken:
            new += "_"
        taken.add(new.casefold())
        renamed[name] = new
    return {name: new for name, new in renamed.items() if new != name}


def delta_types(kept: pa.Schema) -> pa.Schema:
    """The kept columns, in types that Delta has."""
    fields = []
    for field in kept:
        kind = _WIDER.get(field.type, field.type)
        if not _is_in_delta(kind):
            raise InputError(
                f"the kept column {field.name!r} holds {kind} values, which Delta has no type for. "
                "Convert it, or do not keep it."
            )
        fields.append(
            (field.name, pa.timestamp("us", kind.tz) if pa.types.is_timestamp(kind) else kind)
        )
    return pa.schema(fields)


def _is_in_delta(kind: pa.DataType) -> bool:
    if pa.types.is_nested(kind):
        return all(_is_in_delta(kind.field(at).type) for at in range(kind.num_fields))
    too_fine = pa.types.is_timestamp(kind) and kind.unit == "ns"
    no_date = pa.types.is_time(kind) or pa.types.is_duration(kind)
    return not (too_fine or no_date or kind in _WIDER or pa.types.is_decimal256(kind))


@retried
def commit_values(folder: Folder, ledger: Ledger, outputs: int) -> None:
    """Make the log list the ledger's files. Whatever an earlier run left, that is one commit."""
    files, values = values_files(folder, ledger), values_folder(folder)
    found = values.listing()
    keys = [ledger.spelling.get(key, key) for key in files[0].keys]
    table = opened_table(folder)
    with deltalake(values) as library:
        schema = _schema(files[0], ledger)
        adds = [_add(library, file, values, found, outputs) for file in files]
        # Delta cannot partition a table anew. Only `--overwrite` asks for that.
        if table is None or table.metadata().partition_columns != keys:
            create = library.transaction.create_table_with_add_actions
            create(values.url, library.Schema.from_arrow(schema), adds, "overwrite", keys)
        elif _columns(library.Schema.from_arrow(schema)) != _columns(table.schema()):
            _change_columns(library, table, schema, adds)
        elif actions := _differences(library, table, adds):
            table.create_write_transaction(actions, "append", table.schema(), keys)


def values_folder(folder: Folder) -> Folder:
    return Folder(f"{folder.url}/{VALUES}")


def opened_table(folder: Folder) -> Any:
    """None if there is no log."""
    values = values_folder(folder)
    if not values.listing(LOG):
        return None
    with deltalake(values) as library:
        try:
            table = library.DeltaTable(values.url)
            added_files(table)
        except library.exceptions.DeltaError as error:
            if "object store" in str(error).lower():
                raise OSError(str(error)) from None
            raise InputError(
                f"deltalake cannot read the log of the output {values.url}: {first_line(error)}. "
                f"If another program has upgraded the table, upgrade deltalake. If the log is "
                f"damaged, move {LOG} away, and the next run starts a new one."
            ) from None
    return table


def set_log_aside(folder: Folder) -> None:
    """It would go on to list files that are gone."""
    aside = f"{OLD_LOGS}/{_now()}"
    for name in sorted(folder.listing(f"{VALUES}/{LOG}"), reverse=True):
        folder.move(f"{VALUES}/{LOG}/{name}", f"{aside}/{name}")
        folder.remove(f"{VALUES}/{LOG}/{name}")


def _columns(schema: Any) -> list[tuple[str, pa.DataType]]:
    """Without the comments that others may have given them."""
    return [(field.name, field.type) for field in pa.schema(schema.to_arrow())]


def _differences(library: Any, table: Any, adds: list[Any]) -> list[Any]:
    listed = added_files(table)
    paths = map(unquote, listed["path"].to_pylist())
    sizes = dict(zip(paths, listed["size_bytes"].to_pylist(), strict=True))
    gone = sizes.keys() - {add.path for add in adds}
    removals = [library.transaction.RemoveAction(x, True, _now(), sizes[x]) for x in gone]
    return [add for add in adds if sizes.get(add.path) != add.size] + removals


def _change_columns(library: Any, table: Any, schema: pa.Schema, adds: list[Any]) -> None:
    """The table keeps its id, its properties and its comments."""
    notes = {field.name: field.metadata or {} for field in pa.schema(table.schema().to_arrow())}
    commented = pa.schema(field.with_metadata(notes.get(field.name, {})) for field in schema)
    new = library.Schema.from_arrow(commented)
    if "timestamp_ntz" in new.to_json() and "timestamp_ntz" not in table.schema().to_json():
        feature = library.TableFeatures.TimestampWithoutTimezone
        table.alter.add_feature(feature, allow_protocol_versions_increase=True)
    table.create_write_transaction(adds, "overwrite", new, table.metadata().partition_columns)


def _schema(file: ValuesFile, ledger: Ledger) -> pa.Schema:
    def zoned(kind: pa.DataType) -> pa.DataType:
        return pa.timestamp("us", kind.tz and "UTC") if pa.types.is_timestamp(kind) else kind

    own = file.empty().schema
    kinds = (zoned(_WIDER.get(kind, kind)) for kind in own.types)
    return pa.schema(zip((ledger.spelling.get(x, x) for x in own.names), kinds, strict=True))


def _add(
    library: Any, file: ValuesFile, values: Folder, found: dict[str, Any], outputs: int
) -> Any:
    name = file.name.removeprefix(f"{VALUES}/")
    size = int(stamp(values, name, found[name]).split()[0])
    partition = {file.spelling.get(key, key): _spelt(value) for key, value in file.keys.items()}
    statistics = json.dumps({"numRecords": file.rows * outputs})
    return library.transaction.AddAction(name, size, partition, _now(), True, statistics)


def _spelt(value: pa.Scalar) -> str | None:
    return value.cast(pa.string()).as_py()


def _now() -> int:
    return int(time.time() * 1000)
