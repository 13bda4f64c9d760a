"""One run at a time in an output folder, which must be ours."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import filelock

from daskshap.errors import InputError, RunError, first_line, listing
from daskshap.storage import Folder
from daskshap.store.lease import busy, leased
from daskshap.store.names import LOCK, MARK, PIECES, RUN, STATE
from daskshap.store.reading import FinishedRun


def check_ours(folder: Folder) -> None:
    if folder.exists(MARK) or not folder.exists(""):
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


@contextmanager
def claimed(folder: Folder) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the claim has since been lost."""
    with _locked(folder) if folder.local else leased(folder) as confirm:
        if not folder.exists(MARK):
            folder.fs.pipe_file(folder.path(MARK), b"daskshap keeps its state here.\n")
        yield confirm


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
