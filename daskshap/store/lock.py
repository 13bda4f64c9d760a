"""One run at a time in an output folder, which must be ours."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import filelock
import psutil

from daskshap.errors import InputError, RunError, first_line, listing
from daskshap.storage import Folder
from daskshap.store.names import LOCK, MARK, STATE

LEASE_SECONDS = 120


def check_ours(folder: Folder) -> None:
    if folder.exists(MARK) or not folder.exists(""):
        return
    if folder.fs.isfile(folder.path()):
        raise InputError(f"the output {folder.url} is a file. Choose a new or empty folder.")
    names = {name.rstrip("/") for name in folder.fs.ls(folder.path(), detail=False)}
    names.discard(folder.path())
    # A run that is killed as it starts may leave nothing but its lock.
    ours = {folder.path(STATE)} if set(folder.listing(STATE)) <= {"lock"} else set()
    if foreign := sorted(os.path.basename(name) for name in names - ours):
        raise InputError(
            f"the output folder {folder.url} holds {listing(foreign, 3)}, which daskshap did not "
            "write. Choose a new or empty folder."
        )


@contextmanager
def claimed(folder: Folder) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the claim has since been lost."""
    with _locked(folder) if folder.local else _leased(folder) as confirm:
        if not folder.exists(MARK):
            folder.fs.pipe_file(folder.path(MARK), b"daskshap keeps its state here.\n")
        yield confirm


@contextmanager
def _locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """The system frees this lock when its process dies."""
    try:
        held = filelock.FileLock(folder.path(LOCK), blocking=False).acquire()
    except filelock.Timeout:
        raise _busy(folder, "") from None
    except OSError as error:
        raise InputError(
            f"cannot write to {folder.url}: {first_line(error)}. Choose another folder."
        ) from None
    with held:
        yield lambda: None


@contextmanager
def _leased(folder: Folder) -> Iterator[Callable[[], None]]:
    """Object stores have no locks, so a run keeps renewing a note that it is alive."""
    own = {"run": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}

    def holder() -> Any:
        with suppress(FileNotFoundError):
            return json.loads(folder.read(LOCK))

    def renew(mode: str = "overwrite") -> None:
        folder.fs.pipe_file(
            folder.path(LOCK), json.dumps(own | {"renewed": time.time()}).encode(), mode=mode
        )

    def confirm() -> None:
        if (holder() or {}).get("run") != own["run"]:
            raise _busy(folder, " It took over while this one was stalled.")

    def keep_alive() -> None:
        while not finished.wait(LEASE_SECONDS / 6):
            with suppress(OSError, RunError):
                confirm()
                renew()

    if other := holder():
        dead = other["host"] == own["host"] and not psutil.pid_exists(other["pid"])
        if not dead and time.time() - other["renewed"] < LEASE_SECONDS:
            raise _busy(folder, f" If it has died, its claim ends within {LEASE_SECONDS} seconds.")
        folder.remove(LOCK)
    try:
        renew("create")
    except FileExistsError:
        raise _busy(folder, "") from None
    finished = threading.Event()
    threading.Thread(target=keep_alive, daemon=True).start()
    try:
        yield confirm
    finally:
        finished.set()
        with suppress(OSError, RunError):
            confirm()
            folder.remove(LOCK)


def _busy(folder: Folder, detail: str) -> RunError:
    return RunError(f"another run is writing to {folder.url}. Wait until it ends.{detail}")
