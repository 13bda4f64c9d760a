"""A folder whose changes go elsewhere and are thrown away, for dry runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import IO

from daskshap.storage import Folder


@dataclass(frozen=True, kw_only=True)
class Overlay(Folder):
    changes: Folder

    def open(self, name: str, size: int | None = None) -> IO[bytes]:
        return self.changes.open(name) if self.changes.exists(name) else super().open(name, size)

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        read = self.changes.read if self.changes.exists(name) else super().read
        return read(name, start, end)

    def write(self, name: str, content: bytes) -> None:
        self.changes.write(name, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        with self.changes.writing(name) as file:
            yield file


@contextmanager
def overlaid(folder: Folder) -> Iterator[Folder]:
    with TemporaryDirectory() as scratch:
        yield Overlay(folder.url, folder.drafts, changes=Folder(scratch))
