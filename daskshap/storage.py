"""A folder on any fsspec file system, whose files appear whole or not at all."""

import errno
import os
import posixpath
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskshap.errors import InputError, RunError, first_line, refuse_credentials

_EXTRAS = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gcs",
    "gcs": "gcs",
    "abfs": "azure",
    "abfss": "azure",
    "az": "azure",
}
_COPY_SECONDS = 600


@dataclass(frozen=True)
class Folder:
    url: str
    drafts: str = ""  # the subfolder for files that are being written

    @property
    def fs(self) -> Any:
        return file_system(self.url)[0]

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def path(self, name: str = "") -> str:
        return str(posixpath.join(file_system(self.url)[1], name).rstrip("/") or "/")

    def open(self, name: str, size: int | None = None) -> IO[bytes]:
        """With the file's `size`, a remote one fetches just the ranges that are read."""
        if self.local:
            return open(self.path(name), "rb")
        if size is None or self.url.partition("://")[0] not in _EXTRAS:
            return self.fs.open(self.path(name))
        return self.fs.open(self.path(name), cache_type="none", size=size)

    def read(self, name: str) -> bytes:
        if not self.local:
            return bytes(self.fs.cat_file(self.path(name)))
        with self.open(name) as file:
            return file.read()

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def listing(self, name: str = "") -> dict[str, Any]:
        """Every file below a subfolder, by its name there, with its details."""
        root = self.path(name)
        if self.local:  # unlike fsspec's, this walk follows links and stops at an error
            walk = os.walk(root, onerror=_raise_unless_gone, followlinks=True)
            names = (f"{parent[len(root) :]}/{each}" for parent, _, files in walk for each in files)
            return {name.replace(os.sep, "/").lstrip("/"): None for name in names}
        found = self.fs.find(root, detail=True)
        return {
            path[len(root) + 1 :]: info for path, info in found.items() if not path.endswith("/")
        }

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """An exception inside leaves nothing behind."""
        if not self.local:
            upload = self.fs.open(self.path(name), "wb", autocommit=False)
            try:
                yield upload
            except BaseException:
                upload.discard()
                raise
            upload.close()
            upload.commit()
            return
        draft = posixpath.join(self.drafts, uuid.uuid4().hex)
        try:
            with self._space():
                os.makedirs(self.path(self.drafts), exist_ok=True)
                with open(self.path(draft), "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could leave a done marker empty
                self.move(draft, name)
        finally:
            with suppress(FileNotFoundError):
                os.remove(self.path(draft))

    def write(self, name: str, content: bytes) -> None:
        with self.writing(name) as file:
            file.write(content)

    def create(self, name: str, content: bytes) -> None:
        """Of several who try this, all but one get a FileExistsError."""
        if not self.local:
            self.fs.pipe_file(self.path(name), content, mode="create")
            return
        os.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)
        with self._space(), open(self.path(name), "xb") as file:
            file.write(content)

    def move(self, name: str, to: str) -> None:
        if self.local:
            os.makedirs(posixpath.dirname(self.path(to)), exist_ok=True)
            os.replace(self.path(name), self.path(to))
        else:
            self._copy(name, to)
            self.fs.rm_file(self.path(name))

    def _copy(self, name: str, to: str) -> None:
        """Azure answers before a copy has ended, and until then shows an empty file."""
        size, deadline = self.fs.size(self.path(name)), time.monotonic() + _COPY_SECONDS
        self.fs.cp_file(self.path(name), self.path(to))
        while not self.exists(to) or self.fs.size(self.path(to)) != size:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the copy to {self.url}/{to} did not end")
            time.sleep(0.2)

    def remove(self, name: str) -> None:
        """Also the folders that this leaves empty."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))
        with suppress(OSError):
            while self.local and "/" in (name := posixpath.dirname(name)):
                os.rmdir(self.path(name))

    @contextmanager
    def _space(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RunError(
                f"the disk that holds {self.url} is full ({error.strerror}). Free some space and "
                "run again; finished work is kept."
            ) from None


def write_page(path: str | os.PathLike[str], page: str) -> str:
    """To a place of the user's choice, which it returns."""
    path = os.fspath(path)
    refuse_credentials(path)
    try:
        Folder(path).fs.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        Folder(path).fs.pipe_file(path, page.encode())
    except OSError as error:
        reason = error.strerror or first_line(error)
        raise InputError(f"cannot write {path}: {reason}. Choose another place.") from None
    return path


def file_system(url: str) -> tuple[Any, str]:
    if "://" not in url:  # fsspec would read `::` in a name as a chain of file systems
        return LocalFileSystem(), url.replace(os.sep, "/")
    try:
        fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        extra = _EXTRAS.get(url.partition("://")[0])
        fix = f"Install the extra `{extra}`" if extra else first_line(error)
        raise InputError(f"cannot open {url}. {fix}.") from None
    except (ValueError, OSError) as error:
        raise InputError(f"cannot open {url}: {first_line(error)}.") from None
    return fs, path


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
