"""Give stored rows back what their files of values leave out."""

from dataclasses import replace

import pyarrow as pa

from daskshap.arrays import Array
from daskshap.models.binding import bind
from daskshap.models.rows import Rows
from daskshap.models.targets import bind_offsets
from daskshap.models.vectors import unpacked
from daskshap.reducers.cells import times_of
from daskshap.runs.sighting import keys_of
from daskshap.scan.setup import Setup
from daskshap.tables import text
from daskshap.tables.partitions import partition_of


def with_partition(setup: Setup, values: pa.Table, folder: str) -> pa.Table:
    """With the kept columns that are keys of the partition, which only its folder's name has."""
    for key, value in partition_of(folder).items():
        if key in setup.data.copied and key not in values.column_names:
            reading = text.reading_of(key, (value,), setup.needs[key].role, setup.data.time_format)
            values = values.append_column(
                key, pa.repeat(text.constant(value, reading), len(values))
            )
    return values


def keys_in(setup: Setup, values: pa.Table) -> tuple[Array, Array]:
    """The time and the key of each line."""
    times = times_of(values, setup.layout, len(values))
    return times, keys_of(setup, values, times)


def bound(setup: Setup, version: int, inputs: pa.Table, targets: Array) -> Rows:
    """As that version of the model took them."""
    schema, game = setup.models[version].schema, setup.task.method.game
    rows = bind(unpacked(inputs, schema), schema)
    if version == setup.version and game.options.offset:
        offsets = bind_offsets(inputs, game.options.offset) - game.model.offset_replaces
        rows = replace(rows, offset=offsets)
    return replace(rows, target=targets) if setup.needs_labels else rows
