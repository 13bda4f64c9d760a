"""Which incidents each destination has been told of."""

import uuid

from pydantic import Field

from daskshap.storage import Folder
from daskshap.store.names import NOTIFIED
from daskshap.store.records import Record
from daskshap.store.seals import DamagedError, sealed, unsealed


class Told(Record):
    """An incident that was open, or ended, while notifications were on."""

    feature: str  # or "the table"
    kind: str = "break"
    page: str = Field(default_factory=lambda: f"daskshap-{uuid.uuid4().hex}")  # its key at pagers
    opened: list[str] = []  # the destinations that know, by the hashes of their URLs
    ended: list[str] = []
    closed: bool = False  # whether all know of its end


class Notified(Record):
    incidents: dict[str, Told] = {}  # by id
    through: int | None = None  # the latest window so far
    salt: str = Field(default_factory=lambda: uuid.uuid4().hex)


def read(folder: Folder) -> Notified:
    """If the record is lost, open incidents are told again, which is better than never."""
    try:
        with unsealed(folder.read(NOTIFIED)) as (content, _):
            return Notified.model_validate_json(content)
    except (FileNotFoundError, DamagedError):
        return Notified()


def write(folder: Folder, notified: Notified) -> None:
    folder.write(NOTIFIED, sealed(notified.model_dump_json().encode()))
