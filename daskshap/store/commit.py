"""Make a run the folder's finished one. Writing the manifest is the one step that switches."""

import json
import ntpath
import posixpath
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from daskshap.reducers.versions import Versions
from daskshap.retries import retried
from daskshap.storage import Folder
from daskshap.store import names, unreported
from daskshap.store.delta import commit_values
from daskshap.store.reading import manifest_checksum, spare
from daskshap.store.records import Ledger, State, VersionState
from daskshap.store.seals import checksum, sealed
from daskshap.store.staging import Staging
from daskshap.store.summaries import encode

_SCRATCH = (names.STAGED, names.MERGES, names.COPIES, names.BROADCASTS, names.DRAFTS)


@dataclass(frozen=True)
class Commit:
    manifest: dict[str, Any]  # without its state
    ledger: Ledger
    versions: Versions
    tables: dict[str, pd.DataFrame | None]  # None for one that this job does not make
    incidents: list[dict[str, Any]] | None  # likewise
    report: str
    without_summary: Collection[str]  # retained pieces that have lost theirs

    def write(
        self, folder: Folder, confirm_claim: Callable[[], None], timings: Callable[[], Any]
    ) -> dict[str, Any]:
        """Returns the whole manifest."""
        retried(confirm_claim)
        retried(unreported.write, folder, self.manifest["last_run"]["windows"])
        self._move_values(folder)
        if self.ledger.is_delta:
            retried(confirm_claim)
            retried(commit_values, folder, self.ledger, len(self.versions.whole.layout.outputs))
        state = self._write_records(folder)
        for name, table in self.tables.items():
            if table is not None:
                retried(folder.write, f"{name}.parquet", table.to_parquet(index=False))
        if self.incidents is not None:
            retried(folder.write, names.INCIDENTS, _as_json(self.incidents))
        retried(folder.write, names.REPORT, self.report.encode())
        manifest = self.manifest | {"timings": timings(), "state": state.model_dump()}
        manifest["state"]["checksum"] = manifest_checksum(manifest)
        content = _as_json(manifest)
        retried(confirm_claim)
        retried(folder.write, names.MANIFEST, content)
        # Until here the last run was whole. If we die now, the next run finds the same leftovers.
        leftovers = retried(self._leftovers, folder, state)
        retried(confirm_claim)
        _for_each(folder, partial(self._clear, folder), leftovers)
        return manifest

    def _write_records(self, folder: Folder) -> State:
        # A file that changed since the plan keeps its old stamp, so that the next run checks it.
        stamps = retried(Staging(folder).stamps, self._own_files() - self.ledger.stamps.keys())
        ledger = self.ledger.model_copy(update={"stamps": self.ledger.stamps | stamps})

        def stored(role: str, content: bytes) -> str:
            name = f"{names.RUN}/{role}-{checksum(content)[:32]}"
            retried(folder.write, name, content)
            return name

        versions = [
            VersionState(
                number=each.number,
                summary=stored("summary", encode(each.summary, with_layout=True)),
                reference=each.reference and stored("reference", encode(each.reference, True)),
                table=each.table,
                sampled=sorted(each.sampled.items()),
            )
            for each in self.versions.each
        ]
        content = sealed(ledger.model_dump_json().encode())
        name = stored("ledger", content)
        retried(folder.write, spare(name), content)
        return State(generation=ledger.generation, ledger=name, versions=versions)

    def _own_files(self) -> set[str]:
        """Those of the pieces, as far as they are whole."""
        ledger = self.ledger
        files = {f"{names.PIECES}/{each.key}" for each in ledger.pieces}
        files -= {f"{names.PIECES}/{key}" for key in self.without_summary}
        return files | {f"{names.VALUES}/{each.values}" for each in ledger.with_values()}

    def _move_values(self, folder: Folder) -> None:
        def move(name: str) -> None:
            folder.move(f"{names.STAGED}/{posixpath.basename(name)}", f"{names.VALUES}/{name}")

        staged = retried(folder.listing, names.STAGED)
        wanted = [str(piece.values) for piece in self.ledger.with_values()]
        _for_each(folder, move, [name for name in wanted if posixpath.basename(name) in staged])

    def _leftovers(self, folder: Folder, state: State) -> list[str]:
        def files(parent: str) -> list[str]:
            return [f"{parent}/{name}" for name in folder.listing(parent)]

        ours = [name for name in files(names.VALUES) if names.key_of(name)]
        ours += [f"{name}.parquet" for name, table in self.tables.items() if table is None]
        ours += [names.INCIDENTS] if self.incidents is None else []
        ours += [name for parent in (names.PIECES, names.RUN) for name in files(parent)]
        # By the last part alone: a system may spell a folder's name otherwise than we did.
        records = [state.ledger, spare(state.ledger), *state.summaries]
        needed = set(map(ntpath.basename, [*records, *self._own_files()]))
        scratch = [name for parent in _SCRATCH for name in files(parent)]
        return [name for name in ours if ntpath.basename(name) not in needed] + scratch

    def _clear(self, folder: Folder, name: str) -> None:
        if name.startswith(names.VALUES) and names.key_of(name) in self.ledger.lost:
            folder.move(name, f"{names.DAMAGED}/{ntpath.basename(name)}")
        folder.remove(name)


def _as_json(record: Any) -> bytes:
    return json.dumps(record, indent=2, ensure_ascii=False).encode()


def _for_each(folder: Folder, step: Callable[[str], Any], files: Iterable[str]) -> None:
    """On an object store every step is a round trip, so many go at once."""
    with ThreadPoolExecutor(1 if folder.local else 32) as pool:
        list(pool.map(partial(retried, step), files))
