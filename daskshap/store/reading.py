"""Read the last finished run of an output folder."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from daskshap.errors import InputError
from daskshap.reducers.summary import Summary
from daskshap.storage import Folder
from daskshap.store.migrations import FORMAT_VERSION, migrated
from daskshap.store.names import MANIFEST, digest
from daskshap.store.records import Ledger, RunRecord, State
from daskshap.store.seals import DamagedError, unsealed
from daskshap.store.summaries import decode


@dataclass(frozen=True)
class FinishedRun:
    folder: Folder
    manifest: dict[str, Any]

    @classmethod
    def find(cls, folder: Folder) -> FinishedRun | None:
        if not folder.exists(MANIFEST):
            return None
        stored = folder.read(MANIFEST)
        try:
            return cls(folder, _manifest(folder, stored))
        except DamagedError:
            raise InputError(
                f"{folder.url}/{MANIFEST} is damaged or not daskshap's. "
                "If the folder is ours, delete that file and run the job again."
            ) from None

    @property
    def state(self) -> State:
        return State(**self.manifest["state"])

    def ledger(self) -> Ledger:
        return self._record(self.state.ledger, _ledger)

    def summary(self) -> Summary:
        return self._record(self.state.summary, decode)

    def reference(self) -> Summary | None:
        return self._record(self.state.reference, decode) if self.state.reference else None

    def _record(self, name: str, parse: Any) -> Any:
        try:
            return parse(self.folder.read(name))
        except (FileNotFoundError, DamagedError):
            raise InputError(
                f"{self.folder.url} has lost {name}. Copy the whole folder, `_state` included, or "
                "run the job again with --overwrite."
            ) from None


def read_whole(folder: Folder) -> tuple[FinishedRun, Ledger, Summary, Summary | None]:
    """The run, its ledger, its summary and that of its drift reference."""
    run = FinishedRun.find(folder)
    if run is None:
        raise InputError(f"{folder.url} holds no finished run. Check the path, or run the job.")
    try:
        return run, run.ledger(), run.summary(), run.reference()
    except InputError:
        if FinishedRun.find(folder) == run:
            raise
    return read_whole(folder)  # a run committed, and cleared the old records, while we were reading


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
    raise InputError(
        f"{folder.url} has format version {version}, which is newer than this daskshap. Upgrade it."
    )


def _ledger(stored: bytes) -> Ledger:
    with unsealed(stored) as (content, version):
        return Ledger(**migrated("ledger", json.loads(content), version))
