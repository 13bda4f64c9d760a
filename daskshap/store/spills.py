"""Hand records from some tasks to others through the output folder, and not through the driver."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.storage import Folder
from daskshap.store.names import SCRATCH

_CARRIED_BYTES = 2**12  # so few travel with their address


class Spill(NamedTuple):
    """Where the records for one task lie."""

    name: str
    start: int
    end: int
    content: bytes | None = None


Spills = dict[int, list[Spill]]  # by the number of the task that is to read them


def spill(folder: Folder, records: Array, tasks: Array) -> Spills:
    """One file, in which each task's records lie together."""
    order = tasks.argsort(kind="stable")
    content = records.take(order).tobytes()  # which copies whole records, unlike an index
    numbers, firsts = np.unique(tasks[order], return_index=True)
    edges = [*(firsts * records.itemsize).tolist(), len(content)]
    name = f"{SCRATCH}/{uuid.uuid4().hex}"
    if is_large := len(content) > _CARRIED_BYTES:
        folder.write(name, content)
    return {
        number: [Spill(name, start, end, None if is_large else content[start:end])]
        for number, start, end in zip(numbers.tolist(), edges, edges[1:], strict=False)
    }


def joined(several: Iterable[Spills]) -> Spills:
    whole: Spills = defaultdict(list)
    for spills in several:
        for number, own in spills.items():
            whole[number] += own
    return dict(whole)


def unspill(folder: Folder, spills: Iterable[Spill], kind: np.dtype) -> Array:
    blocks = (each.content or folder.read(each.name, each.start, each.end) for each in spills)
    return np.frombuffer(bytearray().join(blocks), kind)
