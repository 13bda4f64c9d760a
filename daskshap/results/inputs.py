"""The inputs of stored rows. A folder keeps none, so they come from the input table."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskshap.arrays import Array
from daskshap.config.sections import Dialect
from daskshap.errors import DaskshapError
from daskshap.reducers.layout import Layout
from daskshap.storage import Folder
from daskshap.store.index import read_index
from daskshap.store.records import FileRecord, Ledger, Origin, Part, ValuesRecord
from daskshap.store.seals import DamagedError
from daskshap.tables.files import size_and_date
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need
from daskshap.tables.types import conformed

Inputs = dict[str, Any]  # empty where the table has lost them


class InputFinder:
    """Of the stored rows whose kept column has a value."""

    def __init__(self, path: str, folder: Folder, ledger: Ledger, key: str, value: pa.Scalar):
        self._path, self._folder, self._ledger = path, folder, ledger
        self._key, self._value = key, value

    def of(self, part: Part, values: ValuesRecord, places: Array, layout: Layout) -> list[Inputs]:
        """For the rows at these places in one of the part's files."""
        with suppress(DaskshapError, DamagedError, OSError, KeyError):
            if part.index:
                return self._by_index(part, values, places, layout)
            if part.origin:
                found = list(self._search(part.homes[0].name, part.origin, layout).values())
                return found if len(found) == len(places) else [{}] * len(places)
        return [{}] * len(places)

    def _by_index(
        self, part: Part, values: ValuesRecord, places: Array, layout: Layout
    ) -> list[Inputs]:
        index = read_index(self._folder, str(part.index))
        rows = index.filter(pc.equal(index["folder"].cast(pa.string()), values.folder)).take(places)
        homes, lines = rows["home"].to_pylist(), rows["line"].to_pylist()
        files = {x.home: (name, x) for name, x in self._ledger.files.items() if x.home in homes}
        found = {home: self._search(name, record, layout) for home, (name, record) in files.items()}
        return [found.get(home, {}).get(line, {}) for home, line in zip(homes, lines, strict=True)]

    def _search(self, name: str, record: FileRecord | Origin, layout: Layout) -> dict[int, Inputs]:
        """By line, unless the file has changed. A copy has another stamp, but its size and date."""
        file = {each.name: each for each in list_table(self._path).files}.get(name)
        if file is None or size_and_date(record.stamp) != size_and_date(file.stamp):
            return {}
        needs = dict.fromkeys([*layout.features, self._key], Need("any", "the column"))
        found: dict[int, Inputs] = {}
        done = 0
        kind = pa.schema([(self._key, self._value.type)])
        dialect = Dialect.model_validate_json(record.dialect)
        with open_reader(file, dialect, record.readings) as reader:
            for rows in reader.batches(needs):
                keys = conformed(rows, kind, layout.time, layout.timezone)[self._key]
                lines = np.flatnonzero(pc.equal(keys, self._value).fill_null(False))
                found |= dict(
                    zip((done + lines).tolist(), rows.take(lines).to_pylist(), strict=True)
                )
                done += len(rows)
        return found
