"""All Numba compile options, and the key of its cache."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from daskshap.kernels.shipping import shippable

Function = TypeVar("Function", bound=Callable[..., Any])

# NaN marks missing values, so the fast-math flags that assume there is none stay off.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()[:12]


def compiled(function: Function) -> Function:
    """Compile an entry point on first use, and keep the machine code on disk."""
    # Numba watches only the file that defines a function. The name is part of its cache key,
    # so this makes a change to an imported helper count too.
    function.__qualname__ += f"_{_SOURCES}"
    try:
        kernel = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        kernel = numba.njit(**_OPTIONS)(function)
    return cast(Function, shippable(kernel))


def inlined(function: Function) -> Function:
    """Compile a helper into its callers. It cannot allocate, and so counts no references."""
    bare: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS | bare)(function))
