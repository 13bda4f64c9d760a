"""Carry a large object to each worker once."""

from __future__ import annotations

import atexit
import io
import pickle
import threading
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import cloudpickle

from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, RunError, first_line
from daskshap.kernels import shipping
from daskshap.storage import Folder
from daskshap.store.names import BROADCASTS
from daskshap.store.seals import checksum

Content = TypeVar("Content")

_KEPT = 4
_OPENED: dict[str, Any] = {}
_OPENING = threading.RLock()
atexit.register(_OPENED.clear)  # a model must be freed while its library is still loaded


@dataclass(frozen=True)
class Broadcast(Generic[Content]):
    """Either holds its pickle, or names a file that any worker, however late, can fetch."""

    digest: str
    pickled: bytes | None = field(repr=False)
    folder: Folder | None = None
    code: UserCode = field(default_factory=UserCode, repr=False)

    @classmethod
    def of(
        cls,
        content: Content,
        folder: Folder | None = None,
        code: UserCode | None = None,
        with_kernels: bool = True,
    ) -> Broadcast[Content]:
        """Workers that share this machine's cache can do without the compiled kernels."""
        try:
            # Apart and first, since to load the content may already run a kernel.
            pickled = pickle.dumps(shipping.machine_code() if with_kernels else None)
            pickled += cloudpickle.dumps(content)
        except (pickle.PickleError, TypeError) as error:
            raise InputError(
                f"the model cannot be sent to workers ({first_line(error)}). "
                "Make it a function in a module that they can import."
            ) from None
        digest = checksum(pickled)
        broadcast = cls(digest, None if folder else pickled, folder, code or UserCode())
        if folder:
            folder.write(broadcast.name, pickled)
        with _OPENING:
            broadcast._keep(content)
        return broadcast

    @property
    def name(self) -> str:
        return f"{BROADCASTS}/{self.digest}"

    def open(self) -> Content:
        with _OPENING:
            if self.digest not in _OPENED:
                self._keep(self._loaded())
            content: Content = _OPENED[self.digest]
            return content

    def _loaded(self) -> Any:
        pickled = self.pickled or b""
        if self.folder:
            pickled = self.folder.read(self.name)
        # The digest came with the task, so only what the driver wrote is ever unpickled.
        if checksum(pickled) != self.digest:
            raise RunError("the model in the output folder changed during the run. Run again.")
        stream = io.BytesIO(pickled)
        if kernels := pickle.load(stream):
            shipping.receive(*kernels)
        self.code.refresh()
        content = pickle.load(stream)
        self.code.check()
        return content

    def _keep(self, content: Content) -> None:
        _OPENED[self.digest] = content
        while len(_OPENED) > _KEPT:
            del _OPENED[next(iter(_OPENED))]
