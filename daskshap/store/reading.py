"""Read the last finished run of an output folder."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from daskshap.errors import InputError
from daskshap.reducers.summary import Summary
from daskshap.storage import Folder
from daskshap.store.migrations import FORMAT_VERSION, migrated
from daskshap.store.names import MANIFEST, RUN, digest
from daskshap.store.records import Ledger, RunRecord, State
from daskshap.store.seals import DamagedError, unsealed
from daskshap.store.summaries import decode

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class FinishedRun:
    folder: Folder
    manifest: dict[str, Any]

    @classmethod
    def find(cls, folder: Folder) -> FinishedRun | None:
        if not folder.exists(MANIFEST):
            return None
        if run := cls.if_whole(folder):
            return run
        raise InputError(
            f"{folder.url}/{MANIFEST} is damaged or not daskshap's. "
            "If the folder is ours, run the job again to repair it."
        )

    @classmethod
    def if_whole(cls, folder: Folder) -> FinishedRun | None:
        manifest = _if_whole(folder, MANIFEST, lambda stored: _manifest(folder, stored))
        return cls(folder, manifest) if manifest else None

    @property
    def state(self) -> State:
        return State(**self.manifest["state"])

    def ledger(self) -> Ledger | None:
        """Like the summaries, None if it is damaged or gone."""
        name = self.state.ledger
        return _read_ledger(self.folder, name) or _read_ledger(self.folder, spare(name))

    def summary(self) -> Summary | None:
        return _if_whole(self.folder, self.state.summary, decode)

    def reference(self) -> Summary | None:
        name = self.state.reference
        return _if_whole(self.folder, name, decode) if name else None


def spare(ledger: str) -> str:
    """The ledger is stored twice, since nothing else says which rows are retained."""
    return f"{ledger}-spare"


def latest_ledger(folder: Folder) -> Ledger | None:
    """For a folder that has lost its manifest."""
    names = [f"{RUN}/{name}" for name in folder.listing(RUN) if name.startswith("ledger-")]
    whole = filter(None, (_read_ledger(folder, name) for name in names))
    return max(whole, key=lambda ledger: ledger.serial, default=None)


def stored_settings(folder: Folder) -> dict[str, Any]:
    """Those of the last finished run, if there is one."""
    if run := FinishedRun.if_whole(folder):
        return dict(run.manifest["settings"])
    ledger = latest_ledger(folder)
    return (ledger and ledger.settings) or {}


def read_whole(folder: Folder) -> tuple[FinishedRun, Ledger, Summary, Summary | None]:
    """The run, its ledger, its summary and that of its drift reference."""
    run = FinishedRun.find(folder)
    if run is None:
        raise InputError(f"{folder.url} holds no finished run. Check the path, or run the job.")
    state, ledger, summary, reference = run.state, run.ledger(), run.summary(), run.reference()
    if ledger and summary and (reference or not state.reference):
        return run, ledger, summary, reference
    if FinishedRun.find(folder) != run:
        return read_whole(folder)  # a run committed, and cleared the old records, as we read
    lost = state.ledger if not ledger else state.summary if not summary else state.reference
    raise InputError(
        f"{folder.url} has lost {lost}. Copy the whole folder, `_state` included, or run the job "
        "again to repair it."
    )


def manifest_checksum(manifest: dict[str, Any]) -> str:
    return digest(manifest | {"state": manifest["state"] | {"checksum": None}})


def _manifest(folder: Folder, stored: bytes) -> dict[str, Any]:
    """Users read it as plain JSON, so its version and checksum are among its keys."""
    with unsealed(stored) as (content, _):
        manifest = dict(json.loads(content))
        version = int(manifest["format_version"])
        if version <= FORMAT_VERSION:
            if State(**manifest["state"]).checksum not in (None, manifest_checksum(manifest)):
                raise DamagedError
            manifest = migrated("manifest", manifest, version)
            RunRecord(**{key: manifest[key] for key in RunRecord.model_fields})
            return manifest
    raise _too_new(folder, version)


def _read_ledger(folder: Folder, name: str) -> Ledger | None:
    def parse(stored: bytes) -> Ledger:
        with unsealed(stored) as (content, version):
            if version <= FORMAT_VERSION:
                return Ledger(**migrated("ledger", json.loads(content), version))
        raise _too_new(folder, version)

    return _if_whole(folder, name, parse)


def _if_whole(folder: Folder, name: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
    with suppress(FileNotFoundError, DamagedError):
        return parse(folder.read(name))
    return None


def _too_new(folder: Folder, version: int) -> InputError:
    return InputError(
        f"{folder.url} has format version {version}, which is newer than this daskshap. Upgrade it."
    )
