"""One run at a time in an output folder, which must be ours."""

import errno
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import filelock

from daskshap.errors import InputError, RunError, first_line, listing
from daskshap.retries import is_refusal, retried
from daskshap.storage import Folder
from daskshap.store.lease import busy, leased
from daskshap.store.names import LOCK, MARK, PIECES, RUN, STATE
from daskshap.store.reading import FinishedRun


def check_ours(folder: Folder) -> None:
    if folder.exists(MARK) or not may_exist(folder):
        return
    if folder.fs.isfile(folder.path()):
        raise InputError(f"the output {folder.url} is a file. Choose a new or empty folder.")
    if folder.listing(RUN) or folder.listing(PIECES) or FinishedRun.if_whole(folder):
        return  # it has only lost its mark
    names = {name.rstrip("/") for name in folder.fs.ls(folder.path(), detail=False)}
    names.discard(folder.path())
    # A run that is killed as it starts may leave nothing but its lock.
    only_lock = all(name.startswith("lock") for name in folder.listing(STATE))
    ours = {folder.path(STATE)} if only_lock else set()
    if foreign := sorted(os.path.basename(name) for name in names - ours):
        raise InputError(
            f"the output folder {folder.url} holds {listing(foreign, 3)}, which daskshap did not "
            "write. Choose a new or empty folder."
        )


def may_exist(folder: Folder) -> bool:
    """Credentials for `out/*` do not reach `out` itself, but may list what is below it."""
    try:
        return folder.exists("")
    except Exception as error:
        if not is_refusal(error):
            raise
    try:
        return bool(folder.fs.ls(folder.path()))
    except Exception as error:  # clients look at `out` itself once they find nothing below it
        if not (is_refusal(error) or isinstance(error, FileNotFoundError)):
            raise
    return False


@contextmanager
def claimed(folder: Folder) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the claim has since been lost."""
    new = not retried(folder.exists, MARK)
    if new and not folder.local:
        retried(_check_abilities, folder)
    with _locked(folder) if folder.local and _has_locks(folder) else leased(folder) as confirm:
        if new:
            retried(folder.fs.pipe_file, folder.path(MARK), b"daskshap keeps its state here.\n")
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


def _has_locks(folder: Folder) -> bool:
    """Some network and FUSE file systems have none, and get a lease instead."""
    try:
        os.makedirs(folder.path(STATE), exist_ok=True)
        with suppress(ImportError), TemporaryFile(prefix="lock", dir=folder.path(STATE)) as trial:
            import fcntl

            fcntl.flock(trial, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
    return True


@contextmanager
def _locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """The system frees this lock when its process dies."""
    try:
        held = filelock.FileLock(folder.path(LOCK), blocking=False).acquire()
    except filelock.Timeout:
        raise busy(folder) from None
    except OSError as error:
        raise InputError(
            f"cannot write to {folder.url}: {first_line(error)}. Choose another folder."
        ) from None
    inode = os.stat(folder.path(LOCK)).st_ino

    def confirm() -> None:
        with suppress(FileNotFoundError):
            if os.stat(folder.path(LOCK)).st_ino == inode:
                return
        raise RunError(
            f"{folder.url}/{LOCK} was removed during the run, so another may be writing there. "
            "Run again; finished work is kept."
        )

    with held:
        yield confirm
