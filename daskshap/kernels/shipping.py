"""Carry machine code to processes that lack it, such as a fresh worker's.

This goes through the private parts of Numba's cache, which has no other way in or out.
"""

import os
import pickle
import platform
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

import llvmlite
import numba
import numpy
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

_CACHES: list["_Cache"] = []
_RECEIVED: dict[tuple[str, str], bytes] = {}  # by kernel and signature


class _Cache:
    """A kernel's own cache on disk, if it has one, and behind that what was received."""

    def __init__(self, kernel: Any) -> None:
        self.name = f"{kernel.__module__}.{kernel.__qualname__}"  # with the hash of the sources
        self.saved = 0
        self._own = kernel._cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if code := _RECEIVED.get((self.name, str(signature))):
            context.refresh()
            return CompileResult._rebuild(context, *pickle.loads(code))
        return self._own.load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._own.save_overload(signature, result)
        self.saved += 1

    def stored(self) -> dict[tuple[str, str], bytes]:
        files: Any = getattr(self._own, "_cache_file", None)
        found = {}
        for (signature, processor, _), name in files._load_index().items() if files else ():
            with suppress(OSError), open(files._data_path(name), "rb") as file:
                if processor == _processor():
                    found[self.name, str(signature)] = file.read()
        return found


def shippable(kernel: Any) -> Any:
    kernel._cache = _Cache(kernel)
    _CACHES.append(kernel._cache)
    return kernel


def compilations() -> int:
    """In this process, so far."""
    return sum(cache.saved for cache in _CACHES)


def machine_code() -> tuple[Any, bytes]:
    """All that has been compiled on this machine, after what another must have to run it."""
    return _platform(), _packed(len(_CACHES), compilations())


def receive(made_on: Any, packed: bytes) -> None:
    """Only from the driver, since it is code. Where it does not fit, kernels compile as usual."""
    if made_on == _platform():
        _RECEIVED.update(pickle.loads(zlib.decompress(packed)))


@lru_cache(1)
def _packed(*_: int) -> bytes:
    stored = {key: code for cache in _CACHES for key, code in cache.stored().items()}
    return zlib.compress(pickle.dumps(stored), 1)


def _processor() -> Any:
    return cpu_target.target_context.codegen().magic_tuple()


def _platform() -> Any:
    versions = [each.__version__ for each in (numba, llvmlite, numpy)]
    python = platform.python_version_tuple()[:2]
    return _processor(), python, versions, os.environ.get("NUMBA_BOUNDSCHECK")
