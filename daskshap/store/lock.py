"""One run at a time in an output folder, which must be ours."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from daskshap.errors import InputError, RefusalError, first_line, listing
from daskshap.storage import Folder
from daskshap.store.heartbeat import Heartbeat
from daskshap.store.lease import busy, leased
from daskshap.store.names import DRAFTS, LOCK, MARK, PARTS, RUN, STATE
from daskshap.store.reading import FinishedRun

_BOOT = Path("/proc/sys/kernel/random/boot_id")  # the same in all containers of one machine


def check_ours(folder: Folder) -> None:
    if folder.exists(MARK) or not may_exist(folder):
        return
    if folder.is_file():
        raise InputError(f"the output {folder.url} is a file. Choose a new or empty folder.")
    if folder.listing(RUN) or folder.listing(PARTS) or FinishedRun.if_whole(folder):
        return  # it has only lost its mark
    # A run that is killed as it starts may leave nothing but its lock, and a draft of that.
    early = (LOCK, DRAFTS)
    only_lock = all(f"{STATE}/{name}".startswith(early) for name in folder.listing(STATE))
    ours = {STATE} if only_lock else set()
    if foreign := sorted(folder.children() - ours):
        raise InputError(
            f"the output folder {folder.url} holds {listing(foreign, 3)}, which daskshap did not "
            "write. Choose a new or empty folder."
        )


def may_exist(folder: Folder) -> bool:
    """Credentials for `out/*` do not reach `out` itself, but may list what is below it."""
    with suppress(RefusalError):
        return folder.exists("")
    # Clients look at `out` itself once they find nothing below it.
    with suppress(RefusalError, FileNotFoundError):
        return bool(folder.children())
    return False


@contextmanager
def claimed(folder: Folder, heartbeat: Heartbeat) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the claim has since been lost."""
    new = not folder.exists(MARK)
    if folder.local:
        _make_writable(folder)
    elif new:
        _check_abilities(folder)
    with _locked_on_this_machine(folder) as lock, leased(folder, lock, heartbeat) as confirm:
        if new:
            folder.write(MARK, b"daskshap keeps its state here.\n")
        yield confirm


def _check_abilities(folder: Folder) -> None:
    """Not every file system of fsspec's can hold a file back until it is whole."""
    trial = f"{LOCK}-trial-{uuid.uuid4().hex}"
    try:
        folder.write(trial, b"trial")
        folder.move(trial, f"{trial}-moved")
    except (AttributeError, NotImplementedError, TypeError) as error:
        raise InputError(
            f"{folder.url} cannot be the output: its file system cannot publish a file in one step "
            f"({first_line(error)}). Use a mounted folder, S3, GCS or Azure."
        ) from None
    finally:
        for name in (trial, f"{trial}-moved"):
            with suppress(Exception):
                folder.remove(name)


def _make_writable(folder: Folder) -> None:
    try:
        os.makedirs(folder.path(STATE), exist_ok=True)
        TemporaryFile(prefix="lock", dir=folder.path(STATE)).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder.url}: {first_line(error)}. Choose another folder."
        ) from None


@contextmanager
def _locked_on_this_machine(folder: Folder) -> Iterator[str]:
    """Gives the name of the lock that it holds, or nothing where there are no locks.

    Some mounts grant a lock on every machine at once, so the lease is what keeps runs apart. But
    a lock ends with its process, and so spares a run the wait for the lease of one that died here.
    """
    if not folder.local or not _BOOT.exists():
        yield ""
        return
    own, other = (os.open(folder.path(STATE), os.O_RDONLY) for _ in range(2))
    try:
        if _is_taken(own):
            raise busy(folder)
        locks_hold = _is_taken(other)
        yield f"{_BOOT.read_text().strip()} {os.fstat(own).st_dev}" if locks_hold else ""
    finally:
        for descriptor in (own, other):
            _unlock(descriptor)


def _is_taken(descriptor: int) -> bool:
    """If not, it is ours now, as far as the file system has locks."""
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _unlock(descriptor: int) -> None:
    """Closing alone would leave the lock with any process that the model has forked."""
    import fcntl

    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
