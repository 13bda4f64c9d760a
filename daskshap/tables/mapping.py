"""Find a table's columns in one of its files, which may be older than their names and types."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from daskshap.errors import TableError
from daskshap.tables.files import DataFile
from daskshap.tables.types import plain

_WITHOUT_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
_ID = b"PARQUET:field_id"


class ColumnMapping:
    """A file of a table without a schema is read as it is, but for some `casts`."""

    def __init__(self, file: DataFile, schema: pa.Schema, casts: dict[str, pa.DataType]) -> None:
        self._declared, self._schema = file.declared, schema
        self.stored = (
            self._find() if file.declared else dict(zip(schema.names, schema.names, strict=True))
        )
        absent = [name for name in file.declared if name not in self.stored]
        self.names = (
            [*self.stored, *(x for x in absent if x not in file.partition)]
            if file.declared
            else schema.names
        )
        # Arrow can neither filter nor pick from views, which deltalake and Polars write.
        casts = casts | {x.name: _WITHOUT_VIEWS[x.type] for x in schema if x.type in _WITHOUT_VIEWS}
        self._casts = {name: casts[own] for name, own in self.stored.items() if own in casts}
        for name, own in self.stored.items() if file.declared else ():
            if kind := _conversion(schema.field(own).type, file.declared[name].type):
                self._casts[name] = kind

    def check(self, names: Iterable[str]) -> None:
        for name in (name for name in names if name in self._declared):
            column = self._declared[name]
            if column.unreadable:
                raise TableError(
                    f"the job needs the column {name!r}, but daskshap cannot read "
                    f"{column.unreadable} values. Store what it needs in a column of its own."
                )
            if _nested_names(self.type_of(name)) != _nested_names(column.type):
                raise TableError(
                    f"the job needs the column {name!r}, but daskshap cannot follow its nested "
                    "fields' renaming. Store what it needs in a column of its own."
                )

    def type_of(self, name: str) -> pa.DataType:
        if name not in self.stored:
            return self._declared[name].type
        return self._casts.get(name) or self._schema.field(self.stored[name]).type

    def column(self, batch: pa.RecordBatch, name: str) -> pa.Array:
        if name not in self.stored:
            declared = self._declared[name]
            return pa.repeat(pa.scalar(declared.default, declared.type), len(batch))
        column = batch[self.stored[name]]
        return column.cast(self._casts[name]) if name in self._casts else column

    def _find(self) -> dict[str, str]:
        """Each column's name in the file, if it is there."""
        ids = {int(x.metadata[_ID]): x.name for x in self._schema if _ID in (x.metadata or {})}
        by_name = {name.casefold(): name for name in self._schema.names}
        by_name |= {name: name for name in self._schema.names}
        found = {}
        for name, column in self._declared.items():
            if ids and column.id is not None:
                matches = [ids.get(column.id)]
            else:
                matches = [by_name.get(x, by_name.get(x.casefold())) for x in column.stored]
            if own := next(filter(None, matches), None):
                found[name] = own
        return found


def _conversion(stored: pa.DataType, declared: pa.DataType) -> pa.DataType | None:
    """To a type that has been widened since, or a time's zone, which is for the table to say."""
    if pa.types.is_timestamp(stored) and pa.types.is_timestamp(declared):
        return pa.timestamp(stored.unit, declared.tz)
    if _has_gained_fields(stored, declared):
        return declared  # Arrow matches fields by name, and fills the others with nulls
    simple = (
        pa.types.is_primitive(declared) or pa.types.is_decimal(declared) or declared == pa.string()
    )
    return declared if simple and plain(stored) != declared else None


def _has_gained_fields(stored: pa.DataType, declared: pa.DataType) -> bool:
    def is_among(old: list[Any], new: list[Any]) -> bool:
        later = iter(new)  # in the same order, since fields that swap places may have swapped names
        return all(any(x == name and is_among(inner, y) for x, y in later) for name, inner in old)

    old, new = _nested_names(stored), _nested_names(declared)
    return bool(old) and old != new and is_among(old, new)


def _nested_names(kind: pa.DataType) -> list[Any]:
    if pa.types.is_struct(kind):
        return [(field.name, _nested_names(field.type)) for field in kind]
    if pa.types.is_map(kind):
        return _nested_names(kind.item_type)
    return _nested_names(kind.value_type) if kind.num_fields else []
