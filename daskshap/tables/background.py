"""Read a background from files, sampling it on the way."""

import numpy as np
import pyarrow as pa

from daskshap.config.sections import Dialect
from daskshap.errors import InputError, naming
from daskshap.explainers.background import lowest
from daskshap.tables.files import Table
from daskshap.tables.formats import open_reader
from daskshap.tables.reader import Needs, common_readings
from daskshap.tables.types import plain

MOST_CELLS = 200_000_000


def read_background(
    table: Table, needs: Needs, dialect: Dialect, size: int | None, seed: int
) -> tuple[pa.Table, int]:
    """The rows, or a uniform sample of `size` of them, and how many there were."""
    readings, offered = {}, 0
    for file in table.files:
        with naming(str(file)), open_reader(file, dialect) as reader:
            reader.learn(needs)
        if sum(reader.groups):
            readings[file.name] = reader.readings
        offered += sum(reader.groups)
        if size is None and offered * len(needs) > MOST_CELLS:
            raise InputError(
                f"the background has over {MOST_CELLS:,} cells. Set explainer.background_rows."
            )
    readings = common_readings(readings, needs)
    parts, draws, random = [], np.empty(0), np.random.default_rng(seed)
    for file in (file for file in table.files if file.name in readings):
        with naming(str(file)), open_reader(file, dialect, readings[file.name]) as reader:
            for batch in reader.batches(needs):
                parts.append(batch)
                if size is not None:
                    draws = np.r_[draws, random.random(len(batch))]
                    chosen = lowest(draws, size)
                    parts, draws = [_joined(parts).take(chosen)], draws[chosen]
    if not parts:
        raise InputError(f"the background {table.files[0]} has no rows. Give at least one.")
    return _joined(parts), offered


def _joined(parts: list[pa.Table]) -> pa.Table:
    if any(part.schema != parts[0].schema for part in parts):
        parts = [
            part.cast(pa.schema((each.name, plain(each.type)) for each in part.schema))
            for part in parts
        ]
    try:
        return pa.concat_tables(parts, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"the background's files disagree: {error}. Store it as one type."
        ) from None
