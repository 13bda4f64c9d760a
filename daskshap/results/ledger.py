"""Where things are in an output folder, and which of them make up the last finished run."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from daskshap.errors import InputError
from daskshap.results.manifest import FORMAT_VERSION
from daskshap.tables.storage import Folder

MANIFEST = "manifest.json"
MARK = "_state/daskshap"
PIECES = "_state/pieces"
STAGED = "_state/staged"


@dataclass(frozen=True)
class Stored:
    """A finished piece: some consecutive rows of one input file."""

    key: str
    file: str
    rows: int
    values: str | None  # below `values/`


@dataclass(frozen=True)
class Ledger:
    pieces: list[Stored] = field(default_factory=list)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # what inspecting each one found
    types: str | None = None  # of the kept columns

    @classmethod
    def read(cls, folder: Folder, manifest: dict[str, Any]) -> Ledger:
        stored = json.loads(read_state(folder, manifest["state"]["ledger"]))
        return cls([Stored(**each) for each in stored["pieces"]], stored["files"], stored["types"])

    def encoded(self) -> bytes:
        return json.dumps(vars(self), default=vars).encode()


def read_manifest(folder: Folder) -> dict[str, Any] | None:
    if not folder.exists(MANIFEST):
        return None
    try:
        manifest = dict(json.loads(folder.read(MANIFEST)))
        version, _ = int(manifest["format_version"]), manifest["state"]
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder.url}/{MANIFEST} is damaged or not daskshap's. "
            "If the folder is ours, delete that file and run the job again."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder.url} has format version {version}, which is newer than this daskshap. "
            "Upgrade it."
        )
    return manifest


def read_state(folder: Folder, name: str) -> bytes:
    try:
        return folder.read(name)
    except FileNotFoundError:
        raise InputError(
            f"{folder.url} has lost {name}. Copy the whole folder, `_state` included, or run the "
            "job again with --overwrite."
        ) from None
