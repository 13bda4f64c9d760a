"""Deletion vectors. The library reads all of a table's at once, so we ask only if one is needed."""

import posixpath
import zlib
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import TableError


class DeletionVectors:
    def __init__(self, read: Callable[[], pa.Table]) -> None:
        self._read = read

    def of(self, name: str, count: int) -> Callable[[], Array]:
        return _Deleted(partial(self._packed, name, count))

    def _packed(self, name: str, count: int) -> bytes:
        """One bit for each row, compressed."""
        for path, kept in self._by_last_name.get(posixpath.basename(name), []):
            deleted = ~kept.values.to_numpy(zero_copy_only=False)
            if path.endswith(f"/{name}") and deleted.sum() == count:
                return zlib.compress(np.packbits(deleted).tobytes(), 1)
        raise TableError(
            f"the deletion vector of {name} is not as the table's log describes it. Repair the "
            "table, or rewrite the file with REORG TABLE ... APPLY (PURGE)."
        )

    @cached_property
    def _by_last_name(self) -> dict[str, list[tuple[str, Any]]]:
        found: dict[str, list[tuple[str, Any]]] = {}
        for url, kept in zip(*self._read().columns, strict=True):
            path = unquote(url.as_py())
            found.setdefault(posixpath.basename(path), []).append((path, kept))
        return found


class _Deleted:
    """It travels to a worker as its bits, so that the worker need not read the table's log."""

    def __init__(self, packed: Callable[[], bytes]) -> None:
        self._packed = packed

    def __call__(self) -> Array:
        return _positions(self._packed())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_positions, self._packed())


def _positions(packed: bytes) -> Array:
    return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)))
