"""The name that annotations use for NumPy arrays, and two ways to make batches."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # docstrings give the shapes
Item = TypeVar("Item")


def slices(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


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
