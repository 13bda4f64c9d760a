"""One type for a kept column, whatever types the input files give it."""

import base64
from collections.abc import Iterable

import pyarrow as pa

from daskshap.errors import TableError, first_line
from daskshap.times import NO_TIME, instants


def plain(kind: pa.DataType) -> pa.DataType:
    """Without the choices that differ between writers and mean nothing to a reader."""
    if pa.types.is_dictionary(kind):
        return plain(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_timestamp(kind) and kind.unit == "s":  # Parquet has none
        return pa.timestamp("ms", kind.tz)
    return kind


def unified(schemas: Iterable[pa.Schema], time: str | None, zone: str) -> pa.Schema:
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for field in schema:
            kinds.setdefault(field.name, []).append(field.type)
    fields = []
    for name, each in kinds.items():
        try:
            alone = [pa.schema([(name, kind)]) for kind in each]
            kind = pa.unify_schemas(alone, promote_options="permissive")[0].type
        except pa.ArrowException:
            kind = pa.timestamp("us", zone) if name == time else pa.string()
        fields.append((name, kind))
    return pa.schema(fields)


def conformed(table: pa.Table, schema: pa.Schema, time: str | None, zone: str) -> pa.Table:
    for field in schema:
        column = table[field.name]
        if column.type == field.type:
            continue
        if field.name == time and getattr(field.type, "tz", None):
            times = instants(column, field.name, zone)
            column = pa.array(times, pa.timestamp("us", "UTC"), mask=times == NO_TIME)
        try:
            column = column.cast(field.type, safe=field.name != time)
        except pa.ArrowException as error:
            raise TableError(
                f"the kept column {field.name!r} is {column.type} here but {field.type} in other "
                f"files, and cannot be converted ({first_line(error)}). Store it as one type; "
                "pandas writes integers as floats once one is missing."
            ) from None
        table = table.set_column(table.schema.get_field_index(field.name), field.name, column)
    return table


def respelt(table: pa.Table, names: dict[str, str]) -> pa.Table:
    return table.rename_columns([names.get(name, name) for name in table.column_names])


def as_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
