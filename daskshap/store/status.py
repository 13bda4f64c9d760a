"""What runs say of themselves, for those who watch from another machine.

Each run has a file of its own, so one that is refused the folder cannot hide the one that holds it.
"""

from contextlib import suppress
from typing import Literal

from daskshap.storage import Folder
from daskshap.store.lease import Note
from daskshap.store.names import MARK, STATUS
from daskshap.store.seals import DamagedError, sealed, unsealed


class Status(Note):
    started: float
    outcome: Literal["finished", "failed"] | None = None
    step: str = "opening"
    rows_explained: int = 0
    rows_to_explain: int | None = None  # known once the run has a plan
    error: str | None = None
    log: list[tuple[float, str]] = []  # the last messages, with their times

    @property
    def state(self) -> str:
        return self.outcome or ("lost" if self.expired else "running")


def write(folder: Folder, status: Status) -> None:
    """Only into a folder that a run has made ours."""
    if folder.exists(MARK):
        folder.write(f"{STATUS}/{status.run}", sealed(status.model_dump_json().encode()))


def latest(folder: Folder) -> Status | None:
    """The oldest run that is under way, since it holds the folder; or else the last to end."""
    found = [each for each in _stored(folder).values() if each]
    if running := [each for each in found if each.state == "running"]:
        return min(running, key=lambda each: each.started)
    return max(found, key=lambda each: each.renewed, default=None)


def forget_earlier(folder: Folder, own: Status) -> None:
    for name, status in _stored(folder).items():
        if name != own.run and not (status and status.state == "running"):
            folder.remove(f"{STATUS}/{name}")


def _stored(folder: Folder) -> dict[str, Status | None]:
    """None for a damaged file."""
    found: dict[str, Status | None] = dict.fromkeys(folder.listing(STATUS))
    for name in found:
        with (
            suppress(DamagedError, FileNotFoundError),
            unsealed(folder.read(f"{STATUS}/{name}")) as (content, _),
        ):
            found[name] = Status.model_validate_json(content)
    return found
