"""What the reader of every file format does: find a job's columns, and stream them in batches."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from daskshap.arrays import slices
from daskshap.config.sections import Dialect
from daskshap.models.schema import Schema, find_columns
from daskshap.tables import text
from daskshap.tables.files import DataFile

SCAN_ROWS = 65_536
_UNTYPED = ("any", "open", "kept", "segment")


@dataclass(frozen=True)
class Need:
    """What the job wants of a column."""

    role: text.Role
    purpose: str  # for the message if it is missing


Needs = dict[str, Need]


def feature_needs(schema: Schema, columns: Collection[str]) -> Needs:
    roles: dict[str, text.Role] = {"number": "number", "label": "label", "open": "open"}
    own = {each.name: roles.get(each.kind, "any") for each in schema.features}
    names = schema.stored_as(columns)
    return {name: Need(own.get(name, "any"), "the model's feature") for name in names}


class Reader(ABC):
    """Columns come out under the names in `needs`, whatever their case or place in the file."""

    groups: list[int]  # rows of each part that can be read without reading those before it
    own: list[str]  # its columns, but for partition keys

    def __init__(self, file: DataFile, dialect: Dialect, readings: text.Readings) -> None:
        self.file = file
        self.dialect = dialect
        self.readings = readings  # of the columns that arrive as text

    @property
    def columns(self) -> list[str]:
        return self.own + [name for name in self.file.partition if name not in self.own]

    def locate(self, needs: Needs) -> dict[str, str]:
        """The file's own name for each column."""
        names = self.columns
        found: dict[str, int] = {}
        for purpose in dict.fromkeys(need.purpose for need in needs.values()):
            wanted = [name for name, need in needs.items() if need.purpose == purpose]
            found |= dict(zip(wanted, find_columns(wanted, names, purpose), strict=True))
        return {name: names[found[name]] for name in needs}

    def learn(self, needs: Needs) -> None:
        """Settle `groups` and `readings`."""
        for name, own in self.locate(needs).items() if sum(self.groups) else ():
            if own not in self.own:
                self.readings[name] = key_reading(self.file, own, needs[name].role, self.dialect)

    def batches(
        self, needs: Needs, size: int = SCAN_ROWS, start: int = 0, stop: int | None = None
    ) -> Iterator[pa.Table]:
        if not needs:  # a table without columns has no length
            for each in slices((sum(self.groups) if stop is None else stop) - start, size):
                yield pa.table({"": pa.nulls(each.stop - each.start)})
            return
        located = self.locate(needs)
        stored = list(dict.fromkeys(own for own in located.values() if own in self.own))
        at, batches = self._stored(stored or self.own[:1], size, start)
        for whole in batches:
            batch = whole[max(start - at, 0) : None if stop is None else stop - at]
            if len(batch):
                yield pa.table({name: self._column(batch, name, located[name]) for name in needs})
            at += len(whole)
            if stop is not None and at >= stop:
                return

    def type_of(self, name: str, own: str) -> pa.DataType:
        return text.constant(None, self.readings[name]).type

    def _column(self, batch: pa.RecordBatch, name: str, own: str) -> pa.Array:
        if own not in self.own:
            value = text.constant(self.file.partition.get(own), self.readings[name])
            return pa.repeat(value, len(batch))
        return text.converted(batch[own], self.readings[name])

    @abstractmethod
    def _stored(
        self, columns: list[str], size: int, start: int
    ) -> tuple[int, Iterator[pa.RecordBatch]]:
        """The number of some row at or before `start`, and batches from that row on."""


def common_readings(
    files: dict[str, text.Readings], needs: Needs, known_text: Iterable[str] = ()
) -> dict[str, text.Readings]:
    """Each file's readings, made to agree: where the job names no type, text in one is text in all.

    Files may still spell numbers and times differently.
    """
    kinds: dict[str, set[str]]
    kinds = {name: set() for name, need in needs.items() if need.role in _UNTYPED}
    for name, reading in {pair for each in files.values() for pair in each.items()}:
        if name in kinds and reading != "null":
            kinds[name].add("number" if reading in ("integer", ".", ",") else reading)
    textual = {name for name, found in kinds.items() if "text" in found or len(found) > 1}
    textual |= kinds.keys() & known_text
    return {
        file: {name: "text" if name in textual else reading for name, reading in own.items()}
        for file, own in files.items()
    }


def key_reading(file: DataFile, key: str, role: text.Role, dialect: Dialect) -> str:
    if role in _UNTYPED and file.is_text(key):
        return "text"
    time_format = None if file.is_sequential else dialect.time_format
    return text.reading_of(key, (file.partition.get(key),), role, time_format)
