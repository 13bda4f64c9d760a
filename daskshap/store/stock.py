"""The files of parts that an output folder really has, and whether they are whole."""

import ntpath
from contextlib import suppress
from typing import NamedTuple

import pyarrow.parquet as pq

from daskshap.errors import InputError
from daskshap.storage import Folder
from daskshap.store import names
from daskshap.store.records import Part
from daskshap.store.seals import DamagedError, unsealed
from daskshap.tables.files import size_and_date, stamp
from daskshap.tables.formats import watched


class Stocked(NamedTuple):
    name: str
    stamp: str  # size and date, which a move or a careful copy keeps

    @property
    def size(self) -> int:
        return int(self.stamp.split()[0])


# By `last_name`: a file may still be staged, and a system may spell a folder otherwise than we did.
Stock = dict[str, Stocked]


def last_name(name: str) -> str:
    return ntpath.basename(name)


def stock_of(folder: Folder) -> Stock:
    found = {}
    for parent in (names.PARTS, names.STAGED, names.VALUES):
        for below, info in folder.listing(parent).items():
            if parent == names.PARTS or names.is_values_name(below):
                name = f"{parent}/{below}"
                own = " ".join(size_and_date(stamp(folder, name, info)))
                found[last_name(name)] = Stocked(name, own)
    return found


def files_of(part: Part) -> list[str]:
    """The last names of those that it should have."""
    values = [each.name for each in part.values if each.state == "own"]
    return [last_name(name) for name in (part.summary, part.index, *values) if name]


def lines_in(folder: Folder, name: str) -> int | None:
    """Reads a file of values through. None if it is damaged, which failing storage is not."""
    with (
        suppress(InputError, FileNotFoundError),
        folder.open(name) as file,
        watched(file, "Parquet") as source,
    ):
        return sum(map(len, pq.ParquetFile(source, page_checksum_verification=True).iter_batches()))
    return None


def is_whole(folder: Folder, name: str) -> bool:
    if names.is_values_name(name):
        return lines_in(folder, name) is not None
    with suppress(DamagedError, FileNotFoundError), unsealed(folder.read(name)) as (content, _):
        return bool(content)
    return False
