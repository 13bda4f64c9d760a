"""The inputs of stored rows. A folder keeps none, so they come from the input table."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from daskshap.errors import DaskshapError
from daskshap.reducers.layout import Layout
from daskshap.config.sections import Dialect
from daskshap.store.records import FileRecord
from daskshap.tables.files import size_and_date
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need
from daskshap.tables.types import conformed


def inputs_of(
    path: str, name: str, record: FileRecord, layout: Layout, key: str, value: pa.Scalar
) -> list[dict[str, Any]]:
    """The features of a file's rows whose kept column has the value, unless it has changed."""
    needs = dict.fromkeys([*layout.features, key], Need("any", "the column"))
    with suppress(DaskshapError, OSError, KeyError):
        file = {each.name: each for each in list_table(path).files}[name]
        # A copy has another stamp, but the same size and date. A migrated record has no stamp.
        if record.stamp and size_and_date(record.stamp) != size_and_date(file.stamp):
            return []
        found, kind = [], pa.schema([(key, value.type)])
        with open_reader(
            file, Dialect.model_validate_json(record.dialect), record.readings
        ) as reader:
            for rows in reader.batches(needs):
                keys = conformed(rows, kind, layout.time, layout.timezone)[key]
                found += rows.filter(pc.equal(keys, value)).to_pylist()
        return found
    return []
