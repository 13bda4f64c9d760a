"""A digest of Python objects that we cannot read as a form: their fitted state, and their code.

A pickle would not do. Its bytes differ between an object and its loaded copy, they hold counters
and caches, and they name a function without saying what it does.
"""

import dis
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from daskshap.models.model import Identity

# Their code is known by their versions.
_KNOWN = {*sys.stdlib_module_names, "catboost", "lightgbm", "sklearn", "xgboost"}
_KNOWN |= {"daskshap", "imblearn", "mlflow", "numpy", "pandas", "scipy"}
# Attributes that say how a model was trained or is run, not what it predicts.
_INCIDENTAL = re.compile(r"n_jobs|verbose|memory|cv_results_|\w+_time_|_stop_words_id|_sklearn_\w+")
_SCALARS = (type(None), bool, int, float, str, bytes, np.generic, np.dtype)
_STORES = ("STORE_GLOBAL", "STORE_DEREF")


def identity_of(*things: Any, complete: bool = True) -> Identity:
    walk = _Walk()
    digest = walk.digest(things)
    return Identity(digest, frozenset(walk.packages), complete)


class _Walk:
    def __init__(self) -> None:
        self.packages: set[str] = set()
        self._digests: dict[int, tuple[Any, str]] = {}  # with the thing, so that its id stays

    def digest(self, thing: Any) -> str:
        if isinstance(thing, _SCALARS):
            return repr(thing.item() if isinstance(thing, np.generic) else thing)
        if isinstance(thing, np.ndarray) and thing.dtype.kind in "biufM":
            return f"{thing.shape}{hashlib.sha256(thing.tobytes()).hexdigest()}"
        if id(thing) not in self._digests:
            self._digests[id(thing)] = (thing, "itself")
            inside = [self.digest(each) for each in self._contents(thing)]
            if isinstance(thing, dict | set | frozenset):
                inside.sort()
            self._digests[id(thing)] = (thing, hashlib.sha256(repr(inside).encode()).hexdigest())
        return self._digests[id(thing)][1]

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, list | tuple | set | frozenset):
            return thing
        if isinstance(thing, dict):
            return thing.items()
        if isinstance(thing, np.ndarray):
            return thing.tolist() if thing.ndim else [thing.item()]
        if sparse.issparse(thing):
            cells = thing.tocoo()
            return cells.data, cells.row.astype(np.int64), cells.col.astype(np.int64)
        if isinstance(thing, partial):
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, MethodType):
            return thing.__func__, thing.__self__
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, FunctionType | type) and self._is_known(thing):
            return [thing.__qualname__]
        if isinstance(thing, FunctionType):
            return thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_used_by(thing)
        if isinstance(thing, type):
            return *thing.__bases__, {k: v for k, v in vars(thing).items() if _is_fixed(k, v)}
        if isinstance(thing, np.ufunc | ModuleType):
            return [thing.__name__]
        return type(thing), _state(thing)

    def _is_known(self, code: FunctionType | type) -> bool:
        package = (code.__module__ or "").partition(".")[0]
        self.packages.add(package)
        return package in _KNOWN


def _state(thing: Any) -> dict[str, Any]:
    """Only scikit-learn has a rule for which attributes are settings or were learnt."""
    if not any(kind.__module__.startswith("sklearn.") for kind in type(thing).__mro__):
        return {}
    state = getattr(thing, "__dict__", {})
    names = [name for name in state if not _INCIDENTAL.fullmatch(name)]
    if type(thing).__module__.partition(".")[0] not in _KNOWN:
        settings = getattr(type(thing).__init__, "__code__", None)
        arguments = settings.co_varnames if settings else ()
        names = [name for name in names if name in arguments or name.endswith("_")]
    return {name: state[name] for name in names}


def _used_by(function: FunctionType) -> Iterator[Any]:
    """The code and the constants that it refers to. Those of an installed package are left out."""
    if re.search(r"(site|dist)-packages", function.__code__.co_filename):
        return
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet filled
            found[name] = cell.cell_contents
    steps = (step for code in codes for step in dis.get_instructions(code))
    assigned = {step.argval for step in steps if step.opname in _STORES}  # as a counter is
    for name, value in found.items():
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _KNOWN:
            members = vars(value)
            yield from (members[x] for x in names if x in members and _is_fixed(x, members[x]))
        elif name not in assigned and _is_fixed(name, value):
            yield value


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_fixed(name: str, value: Any) -> bool:
    """A list or a dict may be a log or a cache, and a path changes when a program moves."""
    if isinstance(value, FunctionType):
        return True
    is_path = isinstance(value, str) and os.path.isabs(value)
    return not (name.startswith("__") or is_path or isinstance(value, list | dict | set))
