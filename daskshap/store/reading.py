"""Read the last finished run of an output folder."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from daskshap.errors import InputError
from daskshap.monitoring.memory import Memory
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions
from daskshap.storage import Folder
from daskshap.store import memories
from daskshap.store.migrations import FORMAT_VERSION, migrated
from daskshap.store.migrations.to_2 import first_model
from daskshap.store.names import MANIFEST, RUN, digest
from daskshap.store.records import Ledger, ModelRecord, RunRecord, State
from daskshap.store.seals import DamagedError, unsealed
from daskshap.store.summaries import decode, stored_layout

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
        ledger = _read_ledger(self.folder, name) or _read_ledger(self.folder, spare(name))
        if ledger and not ledger.models and (own := self.summary(self.state.versions[0].summary)):
            model = ModelRecord(**first_model(self.manifest, stored_layout(own.layout)))
            return ledger.model_copy(update={"models": [model]})
        return ledger

    def summary(self, name: str | None) -> Summary | None:
        return _if_whole(self.folder, name, decode) if name else None

    def memory(self) -> Memory | None:
        name = self.state.monitor
        return _if_whole(self.folder, name, memories.decode) if name else None

    def versions(self) -> list[Version]:
        """Those whose summary is whole. A damaged reference is left out."""
        found = []
        for state in self.state.versions:
            if (summary := self.summary(state.summary)) is None:
                continue
            version = Version(state.number, summary)
            reference = self.summary(state.reference)
            if reference or not state.reference:
                sampled = dict(state.sampled)
                version = Version(state.number, summary, reference, state.table, sampled)
            found.append(version)
        return found


def spare(ledger: str) -> str:
    """The ledger is stored twice, since nothing else says which rows are retained."""
    return f"{ledger}-spare"


def latest_ledger(folder: Folder) -> Ledger | None:
    """For a folder that has lost its manifest."""
    names = [f"{RUN}/{name}" for name in folder.listing(RUN) if name.startswith("ledger-")]
    whole = filter(None, (_read_ledger(folder, name) for name in names))
    return max(whole, key=lambda ledger: ledger.serial, default=None)


def read_whole(folder: Folder) -> tuple[FinishedRun, Ledger, Versions]:
    run = FinishedRun.find(folder)
    if run is None:
        raise InputError(f"{folder.url} holds no finished run. Check the path, or run the job.")
    state, ledger, versions = run.state, run.ledger(), run.versions()
    whole = len(versions) + sum(each.reference is not None for each in versions)
    if ledger and whole == len(state.summaries):
        return run, ledger, ledger.with_summaries(versions)
    if FinishedRun.find(folder) != run:
        return read_whole(folder)  # a run committed, and cleared the old records, as we read
    lost = next(x for x in state.summaries if not run.summary(x)) if ledger else state.ledger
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
            if manifest["state"].get("checksum") not in (None, manifest_checksum(manifest)):
                raise DamagedError
            manifest = migrated("manifest", manifest, version)
            State(**manifest["state"])
            RunRecord(**{key: manifest[key] for key in RunRecord.model_fields.keys() & manifest})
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
