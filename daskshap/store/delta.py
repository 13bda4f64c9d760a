"""Keep a Delta log in `values/`, so that other programs see each run whole or not at all."""

import json
import re
import time
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.storage import Folder
from daskshap.store.names import VALUES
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


def commit_values(folder: Folder, ledger: Ledger, outputs: int) -> None:
    """Make the log list the ledger's files. Whatever an earlier run left, that is one commit."""
    files, values = values_files(folder, ledger), Folder(f"{folder.url}/{VALUES}")
    found = values.listing()
    keys = [ledger.spelling.get(key, key) for key in files[0].keys]
    with deltalake(values) as library:
        schema = library.Schema.from_arrow(_schema(files[0], ledger))
        adds = {
            each.path: each for each in (_add(library, x, values, found, outputs) for x in files)
        }
        table = _opened(library, folder, values)
        if table is None or (table.schema(), table.metadata().partition_columns) != (schema, keys):
            create = library.transaction.create_table_with_add_actions
            create(values.url, schema, list(adds.values()), "overwrite", keys)
            return
        listed = added_files(table)
        paths = map(unquote, listed["path"].to_pylist())
        sizes = dict(zip(paths, listed["size_bytes"].to_pylist(), strict=True))
        actions = [add for path, add in adds.items() if sizes.get(path) != add.size]
        remove = library.transaction.RemoveAction
        actions += [remove(path, True, _now(), sizes[path]) for path in sizes.keys() - adds.keys()]
        if actions:
            table.create_write_transaction(actions, "append", schema, keys)


def remove_log(folder: Folder) -> None:
    for name in sorted(folder.listing(f"{VALUES}/{LOG}"), reverse=True):
        folder.remove(f"{VALUES}/{LOG}/{name}")


def _opened(library: Any, folder: Folder, values: Folder) -> Any:
    if not values.listing(LOG):
        return None
    try:
        table = library.DeltaTable(values.url)
        added_files(table)
    except library.exceptions.DeltaError as error:
        if "object store" in str(error).lower():
            raise OSError(str(error)) from None
        log.warning(f"The Delta log of {values.url} is damaged; the run starts a new one.")
        remove_log(folder)
        return None
    return table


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
