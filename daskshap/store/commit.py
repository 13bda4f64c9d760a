"""Make a run the folder's finished one. Writing the manifest is the one step that switches."""

import json
import posixpath
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from daskshap.reducers.summary import Summary
from daskshap.storage import Folder, retried
from daskshap.store import names
from daskshap.store.reading import manifest_checksum
from daskshap.store.records import Ledger, State
from daskshap.store.seals import checksum, sealed
from daskshap.store.summaries import encode

_SCRATCH = (names.STAGED, names.MERGES, names.COPIES, names.BROADCASTS, names.DRAFTS)


@dataclass(frozen=True)
class Commit:
    manifest: dict[str, Any]  # without its state
    generation: int
    ledger: Ledger
    summary: Summary
    reference: Summary | None
    tables: dict[str, pd.DataFrame | None]  # None for one that this job does not make
    report: str

    def write(self, folder: Folder) -> dict[str, Any]:
        """Returns the whole manifest."""
        state = self._write_records(folder)
        manifest = self.manifest | {"state": state.model_dump()}
        manifest["state"]["checksum"] = manifest_checksum(manifest)
        self._move_values(folder)
        for name, table in self.tables.items():
            if table is not None:
                retried(folder.write, f"{name}.parquet", table.to_parquet(index=False))
        retried(folder.write, names.REPORT, self.report.encode())
        content = json.dumps(manifest, indent=2, ensure_ascii=False).encode()
        retried(folder.write, names.MANIFEST, content)
        # Until here the last run was whole. If we die now, the next run finds the same leftovers.
        _for_each(folder, folder.remove, retried(self._leftovers, folder, state))
        return manifest

    def _write_records(self, folder: Folder) -> State:
        contents = {"ledger": sealed(self.ledger.model_dump_json().encode())}
        contents["summary"] = encode(self.summary, with_layout=True)
        if self.reference is not None:
            contents["reference"] = encode(self.reference, with_layout=True)
        stored = {}
        for role, content in contents.items():
            stored[role] = f"{names.RUN}/{role}-{checksum(content)[:32]}"
            retried(folder.write, stored[role], content)
        return State(generation=self.generation, **stored)

    def _move_values(self, folder: Folder) -> None:
        def move(name: str) -> None:
            folder.move(f"{names.STAGED}/{posixpath.basename(name)}", f"{names.VALUES}/{name}")

        staged = retried(folder.listing, names.STAGED)
        wanted = [piece.values for piece in self.ledger.pieces if piece.values]
        _for_each(folder, move, [name for name in wanted if posixpath.basename(name) in staged])

    def _leftovers(self, folder: Folder, state: State) -> list[str]:
        def files(parent: str) -> list[str]:
            return [f"{parent}/{name}" for name in folder.listing(parent)]

        ours = [name for name in files(names.VALUES) if names.key_of(name)]
        ours += [f"{name}.parquet" for name, table in self.tables.items() if table is None]
        ours += [name for parent in (names.PIECES, names.RUN, *_SCRATCH) for name in files(parent)]
        needed = {state.ledger, state.summary, state.reference}
        for piece in self.ledger.pieces:
            needed |= {f"{names.PIECES}/{piece.key}", f"{names.VALUES}/{piece.values}"}
        return [name for name in ours if name not in needed]


def _for_each(folder: Folder, step: Callable[[str], Any], files: Iterable[str]) -> None:
    """On an object store every step is a round trip, so many go at once."""
    with ThreadPoolExecutor(1 if folder.local else 32) as pool:
        list(pool.map(partial(retried, step), files))
