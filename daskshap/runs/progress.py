"""Keep a run's status in its output folder. A failure to do so never fails the run."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from daskshap.errors import STOPPED, DaskshapError, first_line
from daskshap.logs import log
from daskshap.storage import Folder
from daskshap.store.heartbeat import Heartbeat
from daskshap.store.status import Status, forget_earlier, write

_BEAT_SECONDS = 5
_LOG_LINES = 200


@contextmanager
def reporting(folder: Folder, heartbeat: Heartbeat) -> Iterator[Status]:
    """The caller keeps the status up to date, and the heartbeat stores it every few seconds."""
    status = Status(
        run=uuid.uuid4().hex, host=socket.gethostname(), pid=os.getpid(), started=time.time()
    )

    def beat() -> None:
        status.renewed = time.time()
        with suppress(Exception):
            write(folder, status)

    beat()
    try:
        with heartbeat.repeating(beat, _BEAT_SECONDS), _copying_messages(status):
            yield status
        status.outcome = "finished"
    except BaseException as error:
        status.outcome, status.error = "failed", _described(error)
        raise
    finally:
        beat()
        with suppress(Exception):
            forget_earlier(folder, status)


@contextmanager
def _copying_messages(status: Status) -> Iterator[None]:
    """With a filter, since a handler would count as the host program's."""
    own_thread = threading.get_ident()  # other threads may have other runs

    def copy(record: logging.LogRecord) -> bool:
        if threading.get_ident() == own_thread:
            status.log = [*status.log, (record.created, record.getMessage())][-_LOG_LINES:]
        return True

    log.addFilter(copy)
    try:
        yield
    finally:
        log.removeFilter(copy)


def _described(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return STOPPED
    if isinstance(error, DaskshapError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}."
