"""How two models differ on some rows, in a form that merges."""

from __future__ import annotations

import base64
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.comparing.contest import Contest
from daskshap.comparing.top_rows import Reason, TopRow, best_of
from daskshap.config.sections import By, columns_in
from daskshap.errors import TableError, listing
from daskshap.kernels.changes import SUMS
from daskshap.store import summaries
from daskshap.store.seals import sealed, unsealed

# The series are the features' attributions, and then these two.
FEATURES = slice(0, -2)
BASE = -2
OUTPUT = -1

_BY_SEGMENT = ("rows", "weights", "losses", "sums")
_MOST_SEGMENTS = 100_000
_MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Changes:
    by: By
    segments: list[str]  # in order of name, and so with all rows first
    rows: Array  # (segments,)
    weights: Array
    losses: Array  # (segments, sums), which are a contest's
    sums: Array  # (segments, outputs, series, sums)
    top: list[list[TopRow]]  # of each output
    unseen: list[Counter[str]]  # for each model, the rows with a new label in each feature
    contest: Contest | None  # if there are labels

    def merged(self, other: Changes) -> Changes:
        segments = sorted({*self.segments, *other.segments})
        check_size(self.by, len(segments), *self.sums.shape[1:3])
        place = {segment: at for at, segment in enumerate(segments)}
        totals = {}
        for name in _BY_SEGMENT:
            mine, theirs = getattr(self, name), getattr(other, name)
            totals[name] = np.zeros((len(segments), *mine.shape[1:]), mine.dtype)
            totals[name][[place[segment] for segment in self.segments]] += mine
            totals[name][[place[segment] for segment in other.segments]] += theirs
        contest = self.contest and other.contest and self.contest.merged(other.contest)
        top = [best_of(own + theirs) for own, theirs in zip(self.top, other.top, strict=True)]
        unseen = [own + theirs for own, theirs in zip(self.unseen, other.unseen, strict=True)]
        return Changes(self.by, segments, **totals, top=top, unseen=unseen, contest=contest)


def merge(parts: Iterable[Changes | None]) -> Changes | None:
    """None stands for no rows."""
    whole = None
    for part in filter(None, parts):
        whole = part if whole is None else whole.merged(part)
    return whole


def encode(changes: Changes) -> bytes:
    """As JSON, with the ids of the top rows in Arrow's format, which keeps their types."""
    ids, sink = [row.ids for rows in changes.top for row in rows], pa.BufferOutputStream()
    table = pa.Table.from_pylist(ids)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    sides = changes.contest.sides if changes.contest else []
    record = vars(changes) | {
        **{name: getattr(changes, name).tolist() for name in ("rows", "weights", "losses")},
        "contest": [base64.b64encode(summaries.encode(x, True)).decode() for x in sides],
        "sums": base64.b64encode(np.ascontiguousarray(changes.sums)).decode(),
        "shape": changes.sums.shape,
        "top": [[row._replace(ids={}) for row in rows] for rows in changes.top],
        "ids": base64.b64encode(sink.getvalue()).decode(),
    }
    return sealed(json.dumps(record).encode())


def decode(stored: bytes) -> Changes:
    with unsealed(stored) as (content, _):
        record = json.loads(content)
        ids = iter(pa.ipc.open_stream(base64.b64decode(record["ids"])).read_all().to_pylist())

    def top_row(order: Any, _: Any, *numbers: Any) -> TopRow:
        old, new, base_change, reasons = numbers
        own = [Reason(*each) for each in reasons]
        return TopRow(tuple(order), next(ids, {}), old, new, base_change, own)

    sides = [summaries.decode(base64.b64decode(each)) for each in record["contest"]]
    return Changes(
        by=record["by"],
        segments=record["segments"],
        rows=np.array(record["rows"]),
        weights=np.array(record["weights"]),
        losses=np.array(record["losses"]),
        contest=Contest(sides) if sides else None,
        sums=np.frombuffer(base64.b64decode(record["sums"])).reshape(record["shape"]),
        top=[[top_row(*row) for row in rows] for rows in record["top"]],
        unseen=list(map(Counter, record["unseen"])),
    )


def check_size(by: By, segments: int, outputs: int, series: int) -> None:
    """`segments` counts that of all rows, which is always allowed."""
    most = min(_MOST_SEGMENTS, _MOST_BYTES // (8 * len(SUMS) * outputs * series))
    if segments - 1 > most:
        raise TableError(
            f"by = {listing(columns_in(by))} makes at least {segments - 1:,} segments, and the "
            f"limit for these models is {most:,}. Use columns with fewer values, and put ids in "
            "`keep`."
        )
