"""Which pieces are already in the output folder, and whole."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from daskshap.arrays import packed
from daskshap.engines.broadcast import Broadcast
from daskshap.pipeline.opening import OpenRun
from daskshap.pipeline.prepared import FILE_SECONDS, TASK_SECONDS, PreparedJob


@dataclass(frozen=True)
class StoredPieces:
    summaries: set[str]  # by key, like the next two
    values: dict[str, str]  # the file: one with today's types, if there are two
    done: set[str]  # with all their files whole
    stamps: dict[str, str]  # of the whole files


def find_pieces(
    run: OpenRun, files: dict[str, str], keys: Collection[str], kept: pa.Schema
) -> StoredPieces:
    """A file is read through only if it is not as the last run left it."""
    staging, known = run.prepared.staging, run.history.ledger.stamps
    key_of = {name: key for name in files if (key := staging.key_of(name) or "") in keys}
    doubtful = {name: files[name] for name in key_of if known.get(name) != files[name]}
    damaged = {name for name, rows in count_rows(run, doubtful).items() if rows is None}
    whole = {name: key for name, key in key_of.items() if name not in damaged}
    summaries, values = set(), {}
    for name, key in whole.items():
        if name == staging.piece_name(key):
            summaries.add(key)
        elif key not in values or staging.has_types(name, kept):
            values[key] = name
    stamps = {name: files[name] for name in whole}
    done = summaries - {key_of[name] for name in damaged}
    done = done & values.keys() if run.prepared.stores_values else done
    return StoredPieces(summaries, values, done, stamps)


def count_rows(run: OpenRun, files: dict[str, str]) -> dict[str, int | None]:
    """None for a damaged file. `files` has their stamps, which start with the size."""

    def seconds(name: str) -> float:
        return FILE_SECONDS / 3 + int(files[name].split()[0]) / 5e8

    groups = packed(list(files), seconds, TASK_SECONDS)
    found = run.engine.gather(partial(_rows, run.shared), groups, sum(map(seconds, files)))
    return dict(zip(files, (rows for group in found for rows in group), strict=True))


def _rows(shared: Broadcast[PreparedJob], names: list[str]) -> list[int | None]:
    job = shared.open()
    return [job.staging.rows_in(name, job.layout) for name in names]
