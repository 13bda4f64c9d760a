"""A run holds its folder by a note that it is alive, which it keeps renewing.

To take over from a run whose note has expired, another creates a ticket named after it. Only one
can, and the ticket stays: so a stalled run that wakes finds it, and stops.
"""

import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
from pydantic import BaseModel, ValidationError

from daskshap.errors import RunError
from daskshap.retries import retried
from daskshap.storage import Folder
from daskshap.store.heartbeat import Heartbeat
from daskshap.store.names import LOCK
from daskshap.store.seals import checksum

LEASE_SECONDS = 120


class Note(BaseModel):
    run: str
    host: str = ""
    pid: int = 0
    renewed: float = 0

    @property
    def expired(self) -> bool:
        dead = self.host == socket.gethostname() and not psutil.pid_exists(self.pid)
        return dead or time.time() - self.renewed >= LEASE_SECONDS


class Claim(Note):
    lock: str = ""  # which the run holds for as long as it lives

    @property
    def ticket(self) -> str:
        return f"{LOCK}-after-{self.run}"


class Lease:
    def __init__(self, folder: Folder, lock: str = "") -> None:
        self.folder = folder
        self.own = Claim(
            run=uuid.uuid4().hex, host=socket.gethostname(), pid=os.getpid(), lock=lock
        )
        self.lost = False

    @retried
    def take(self) -> None:
        seen = self._read(LOCK)
        holder = self._successor(seen)
        if holder and holder.run == self.own.run:  # an earlier try got through after all
            return
        if holder and not self._has_ended(holder):
            wait = f" If it has died, its claim ends within {LEASE_SECONDS} seconds."
            raise busy(self.folder, wait)
        try:
            self._write(holder.ticket if holder else LOCK, "create")
        except FileExistsError:
            raise busy(self.folder) from None
        if holder and self._read(LOCK) != seen:  # it was alive after all
            raise busy(self.folder)

    def renew(self) -> None:
        """Raises if another run has taken over."""
        if self._held():
            self._write(LOCK, "overwrite")
        if not self._held():  # a ticket may have come between the look and the write
            raise busy(self.folder, " It took over while this one was stalled.")

    def give_up(self) -> None:
        if self._held():
            self.folder.remove(LOCK)

    def _has_ended(self, holder: Claim) -> bool:
        lost_its_lock = bool(holder.lock) and holder.lock == self.own.lock
        return lost_its_lock or holder.expired

    def _held(self) -> bool:
        holder = self._successor(self._read(LOCK))
        self.lost |= holder is None or holder.run != self.own.run
        return not self.lost

    def _successor(self, note: Claim | None) -> Claim | None:
        """The last of the runs that took over from one another."""
        while note and (after := self._read(note.ticket)):
            note = after
        return note

    def _read(self, name: str) -> Claim | None:
        try:
            content = self.folder.read(name)
        except FileNotFoundError:
            return None
        try:
            return Claim.model_validate_json(content)
        except ValidationError:  # a damaged note counts as an expired one
            return Claim(run=checksum(name.encode() + content)[:32])

    def _write(self, name: str, mode: str) -> None:
        note = self.own.model_copy(update={"renewed": time.time()})
        content = note.model_dump_json().encode()
        if mode == "create":
            self.folder.create(name, content)
        else:
            self.folder.write(name, content)


@contextmanager
def leased(folder: Folder, lock: str, heartbeat: Heartbeat) -> Iterator[Callable[[], None]]:
    lease = Lease(folder, lock)

    def confirm() -> None:
        with heartbeat.turn:
            lease.renew()

    lease.take()
    confirm()
    try:
        with heartbeat.repeating(lease.renew, LEASE_SECONDS / 6):
            yield confirm
    finally:
        with suppress(Exception):  # then it expires
            lease.give_up()


def busy(folder: Folder, detail: str = "") -> RunError:
    return RunError(f"another run is writing to {folder.url}. Wait until it ends.{detail}")
