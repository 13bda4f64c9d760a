"""The name that annotations use for NumPy arrays, and ways to make batches."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # docstrings give the shapes
Item = TypeVar("Item")


def slices(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def even_size(count: int, most: int) -> int:
    """A batch size that leaves no small last batch, on which kernels are slow."""
    size = math.ceil(count / math.ceil(count / most)) if count else most
    return min(most, math.ceil(size / 2048) * 2048)  # which fills the kernels' widest vectors


def packed(items: Iterable[Item], size: Callable[[Item], float], most: float) -> list[list[Item]]:
    """Consecutive items in groups of at most a size, or alone."""
    groups: list[list[Item]] = []
    total = 0.0
    for item in items:
        if not groups or total + size(item) > most:
            groups.append([])
            total = 0.0
        groups[-1].append(item)
        total += size(item)
    return groups
