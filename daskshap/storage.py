"""A folder on any fsspec file system, whose files appear whole or not at all.

Each request is tried again after a fault of storage. Whoever reads from an open file must do that
for the whole task.
"""

import errno
import io
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskshap.errors import InputError, RunError, first_line, refuse_credentials
from daskshap.retries import retried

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
_FETCHED_WHOLE = 2**23  # bytes, which take about as long as a few requests

_request = partial(retried, answers=(FileNotFoundError,))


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

    @property
    def is_object_store(self) -> bool:
        return self.url.partition("://")[0] in _EXTRAS

    def path(self, name: str = "") -> str:
        return str(posixpath.join(file_system(self.url)[1], name).rstrip("/") or "/")

    def open(self, name: str, size: int | None = None) -> IO[bytes]:
        """With the file's `size`, a large remote one fetches just the ranges that are read."""
        if self.local:
            return open(self.path(name), "rb")
        if size is None or not self.is_object_store:
            return self.fs.open(self.path(name))
        if size <= _FETCHED_WHOLE:
            return io.BytesIO(self.read(name))
        return self.fs.open(self.path(name), cache_type="none", size=size)

    @_request
    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        return bytes(self.fs.cat_file(self.path(name), start=start, end=end))

    @_request
    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    @_request
    def is_file(self, name: str = "") -> bool:
        return bool(self.fs.isfile(self.path(name)))

    @_request
    def is_folder(self) -> bool:
        return bool(self.fs.isdir(self.path()))

    @_request
    def children(self, name: str = "") -> set[str]:
        """The names of the files and folders that lie directly in a subfolder."""
        paths = {path.rstrip("/") for path in self.fs.ls(self.path(name), detail=False)}
        return set(map(posixpath.basename, paths - {self.path(name)}))

    @_request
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
            with TemporaryDirectory() as scratch:
                with self._space(scratch), open(spool := Path(scratch, "upload"), "wb") as file:
                    yield file
                self._upload(spool, name)
            return
        draft = posixpath.join(self.drafts, uuid.uuid4().hex)
        try:
            with self._space(self.url):
                os.makedirs(self.path(self.drafts), exist_ok=True)
                with open(self.path(draft), "wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())  # or a power cut could leave a done marker empty
                self.move(draft, name)
        finally:
            with suppress(FileNotFoundError):
                os.remove(self.path(draft))

    @retried
    def write(self, name: str, content: bytes) -> None:
        if self.is_object_store:
            self.fs.pipe_file(self.path(name), content)
            return
        with self.writing(name) as file:
            file.write(content)

    @retried
    def _upload(self, spool: Path, name: str) -> None:
        if self.is_object_store:  # where an upload shows only once it is whole
            self.fs.put_file(str(spool), self.path(name))
            return
        upload = self.fs.open(self.path(name), "wb", autocommit=False)
        with suppress(ValueError):  # fsspec would hold on to it for good
            self.fs.transaction.files.remove(upload)
        with open(spool, "rb") as file:
            shutil.copyfileobj(file, upload)
        upload.close()
        upload.commit()

    def create(self, name: str, content: bytes) -> None:
        """Of several who try this, all but one get a FileExistsError."""
        if not self.local:
            self.fs.pipe_file(self.path(name), content, mode="create")
            return
        os.makedirs(posixpath.dirname(self.path(name)), exist_ok=True)
        with self._space(self.url), open(self.path(name), "xb") as file:
            file.write(content)

    def move(self, name: str, to: str) -> None:
        if self.local:
            self._rename(name, to)
        else:
            self._copy(name, to)
            self.remove(name)

    @retried
    def _rename(self, name: str, to: str) -> None:
        with self._space(self.url):
            os.makedirs(posixpath.dirname(self.path(to)), exist_ok=True)
            os.replace(self.path(name), self.path(to))

    @retried
    def _copy(self, name: str, to: str) -> None:
        """Azure answers before a copy has ended, and until then shows an empty file."""
        deadline = time.monotonic() + _COPY_SECONDS
        self.fs.cp_file(self.path(name), self.path(to))
        while self.fs.size(self.path(to)) != self.fs.size(self.path(name)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the copy to {self.url}/{to} did not end")
            time.sleep(0.2)

    @retried
    def remove(self, name: str) -> None:
        """Also the folders that this leaves empty."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))
        with suppress(OSError):
            while self.local and "/" in (name := posixpath.dirname(name)):
                os.rmdir(self.path(name))

    @contextmanager
    def _space(self, place: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RunError(
                f"the disk that holds {place} is full ({error.strerror}). Free some space and "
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
