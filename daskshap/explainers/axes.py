"""Index an attribution's axes by position or by name, one axis at a time."""

from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.errors import InputError, listing
from daskshap.models.schema import place_of

ROW, FEATURE, PARTNER, OUTPUT = AXES = ("row", "feature", "partner", "output")


def keys_by_axis(key: Any, axes: tuple[str, ...]) -> dict[str, Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    dots = next((at for at, each in enumerate(keys) if each is ...), len(keys))
    before, after = keys[:dots], keys[dots + 1 :]
    spare = len(axes) - len(before) - len(after)
    if spare < 0:
        raise IndexError(f"too many indices for an attribution with the axes {listing(axes)}.")
    return dict(zip(axes, [*before, *[slice(None)] * spare, *after], strict=True))


def places(key: Any, size: int, names: list[str] | None, what: str) -> Array:
    """A key's positions. They have no dimension if it picks one, and so removes the axis."""
    if not isinstance(key, slice):
        key = np.asarray(key)
        if key.dtype.kind in "UO" or not key.size:
            known = names or []
            key = np.reshape(
                [_place(each, known, what) for each in key.ravel().tolist()], key.shape
            )
            key = key.astype(np.intp)
    found = np.asarray(np.arange(size)[key])
    if found.ndim > 1:
        raise IndexError(f"choose {what}s with a number, a name, a slice, a list or a mask.")
    return found


def _place(name: Any, known: list[str], what: str) -> int:
    if not known:
        raise InputError(f"rows have no names. For a feature, write attribution[:, {name!r}].")
    return place_of(str(name), known, what)
