"""The user's own modules, as they are now: a long-lived process may hold older ones."""

from __future__ import annotations

import importlib
import inspect
import os
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from daskshap.errors import RunError

_NEVER_FORGOTTEN = ("__main__", "__mp_main__", "daskshap")
_SOURCES: dict[str, str] = {}  # of the modules that earlier runs in this process imported


@dataclass(frozen=True)
class UserCode:
    folder: str | None = None  # where to look first
    module: str = ""
    source: str = ""  # of that module, on the driver

    @classmethod
    def load(cls, folder: str | None, name: str) -> tuple[UserCode, ModuleType]:
        """On the driver, whose program may have set a module up, only an edit loads it anew."""
        code = cls(folder, name)
        code._extend_path()
        loaded = code._loaded()
        if any(_SOURCES.get(each, source) != source for each, source in loaded.items()):
            _forget(loaded)
        module = importlib.import_module(name)
        _SOURCES.update(code._loaded())
        return cls(folder, name, _source(name)), module

    def refresh(self) -> None:
        """On a worker. An unchanged module may still read new weights when it is imported."""
        self._extend_path()
        _forget(self._loaded())

    def check(self) -> None:
        """On a worker, once the model is loaded."""
        own = "" if self.module in _NEVER_FORGOTTEN else _source(self.module)
        if own and self.source and own != self.source:
            raise RunError(
                f"the worker on {socket.gethostname()} has another version of the module "
                f"{self.module} than the driver. Put the driver's there."
            )
        _SOURCES.update(self._loaded())

    def _extend_path(self) -> None:
        if self.folder and self.folder not in sys.path:
            sys.path.insert(0, self.folder)

    def _loaded(self) -> dict[str, str]:
        """The source of the model's module and of those beside it, as their files are now."""
        if not self.module or self.module in _NEVER_FORGOTTEN:
            return {}
        homes = {Path(self.folder or os.devnull), _home(self.module)}
        homes = {each for each in homes if each and not _is_installed(each)}
        names = [name for name in list(sys.modules) if _home(name) in homes]
        sources = {name: _source(name) for name in names}
        # A library cannot safely be imported twice, so an installed module goes only if edited.
        if _SOURCES.get(self.module) != (source := _source(self.module)) and source:
            if self.module in _SOURCES:
                sources[self.module] = source
            _SOURCES.setdefault(self.module, source)
        return sources


def _home(name: str) -> Path | None:
    """The folder on the import path through which a loaded Python module was found."""
    module = sys.modules.get(name)
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not file or not file.endswith(".py") or name.partition(".")[0] in _NEVER_FORGOTTEN:
        return None
    depth = name.count(".") + file.endswith("__init__.py")
    return Path(os.path.normpath(os.path.join(os.path.dirname(file), *[".."] * depth)))


def _is_installed(home: Path) -> bool:
    return home.name in ("site-packages", "dist-packages") or home == Path(os.__file__).parent


def _source(name: str) -> str:
    with suppress(KeyError, OSError, TypeError):
        return inspect.getsource(sys.modules[name])
    return ""


def _forget(modules: dict[str, str]) -> None:
    for name in modules:
        # Python trusts compiled code after an edit that keeps the size and the second.
        with suppress(OSError, TypeError):
            os.remove(vars(sys.modules.pop(name)).get("__cached__", ""))
    importlib.invalidate_caches()
