"""A cluster runs one task per core, so threads within a task only compete."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import pyarrow
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding them takes longer than a small task


class _Limits:
    """They hold for the whole process, so the last task to end gives the old ones back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks = 0
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._undo.callback(pyarrow.set_cpu_count, pyarrow.cpu_count())
                pyarrow.set_cpu_count(1)
                self._undo.enter_context(_libraries().select(user_api="blas").limit(limits=1))
            self._tasks += 1
        try:
            with _libraries().select(user_api="openmp").limit(limits=1):  # for this thread alone
                yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._undo.close()


one_thread = _Limits().held
