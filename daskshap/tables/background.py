"""Read a background from files, sampling it on the way."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from daskshap.errors import InputError, naming
from daskshap.explainers.background import lowest
from daskshap.job import Dialect
from daskshap.tables.listing import Table
from daskshap.tables.reader import Need, open_reader
from daskshap.tables.types import plain

MOST_CELLS = 200_000_000


def read_background(
    table: Table, needs: dict[str, Need], dialect: Dialect, size: int | None, seed: int
) -> tuple[pa.Table, int]:
    """The rows, or a uniform sample of `size` of them, and how many there were."""
    parts, draws, offered = [], np.empty(0), 0
    random = np.random.default_rng(seed)
    for file in table.files:
        with naming(str(file)), open_reader(file, dialect) as reader:
            reader.learn(needs)
            if size is None and (offered + sum(reader.groups)) * len(needs) > MOST_CELLS:
                raise InputError(
                    f"the background has over {MOST_CELLS:,} cells. Set explainer.background_rows."
                )
            for batch in reader.batches(needs) if sum(reader.groups) else ():
                parts.append(batch)
                offered += len(batch)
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
