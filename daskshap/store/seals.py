"""A record's first line says which release and format wrote it, and has its checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from daskshap import __version__
from daskshap.store.migrations import FORMAT_VERSION
from daskshap.store.migrations.to_2 import is_unsealed

_START = b"daskshap "


class DamagedError(Exception):
    """A stored record is not what was written."""


def sealed(content: bytes) -> bytes:
    seal = {"format_version": FORMAT_VERSION, "release": __version__, "sha256": checksum(content)}
    return _START + json.dumps(seal).encode() + b"\n" + content


@contextmanager
def unsealed(stored: bytes) -> Iterator[tuple[bytes, int]]:
    """The content and its format version. A failure to parse them counts as damage."""
    try:
        if is_unsealed(stored):
            yield stored, 1  # which had no seals
            return
        line, _, content = stored.partition(b"\n")
        seal = json.loads(line.removeprefix(_START))
        if seal["sha256"] != checksum(content):
            raise DamagedError
        yield content, seal["format_version"]
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise DamagedError from error


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
