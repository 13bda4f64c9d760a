"""Make a run the folder's finished one. Writing the manifest is the one step that switches."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from daskshap.errors import DaskshapError, InputError
from daskshap.monitoring.memory import Memory
from daskshap.reducers.versions import Versions
from daskshap.storage import Folder
from daskshap.store import memories, names
from daskshap.store.delta import commit_values, set_log_aside
from daskshap.store.reading import manifest_checksum, spare
from daskshap.store.records import Ledger, State, VersionState
from daskshap.store.seals import checksum, sealed
from daskshap.store.stock import files_of, last_name, stock_of
from daskshap.store.summaries import encode

_SCRATCH = (names.STAGED, names.SCRATCH, names.BROADCASTS, names.DRAFTS)


@dataclass(frozen=True)
class Commit:
    manifest: dict[str, Any]  # without its state
    before: Ledger
    ledger: Ledger
    versions: Versions
    memory: Memory | None
    files: dict[str, bytes | None]  # for users to read; None for one that this job does not make

    def write(
        self, folder: Folder, confirm_claim: Callable[[], None], timings: Callable[[], Any]
    ) -> dict[str, Any]:
        """Returns the whole manifest. A disk that is full fails it before any change."""
        confirm_claim()
        shown = {name: content for name, content in self.files.items() if content is not None}
        for name, content in shown.items():
            folder.write(names.staged_name(name), content)
        # A rename keeps a file's stamp, but an object store's copy has a new one.
        state = self._records(folder) if folder.local else None
        confirm_claim()
        self._publish_values(folder, confirm_claim)
        state = state or self._records(folder)
        _for_each(folder, lambda name: folder.move(names.staged_name(name), name), shown)
        manifest = self.manifest | {"timings": timings(), "state": state.model_dump()}
        manifest["state"]["checksum"] = manifest_checksum(manifest)
        confirm_claim()
        folder.write(names.MANIFEST, as_json(manifest))
        # Until here the last run was whole. If we die now, the next run finds the same leftovers.
        leftovers = self._leftovers(folder, state)
        confirm_claim()
        self._clear(folder, leftovers)
        return manifest

    def _records(self, folder: Folder) -> State:
        def stored(role: str, content: bytes) -> str:
            name = f"{names.RUN}/{role}-{checksum(content)[:32]}"
            folder.write(name, content)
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
        ledger = self.ledger.model_copy(update={"stamps": self._stamps(folder)})
        content = sealed(ledger.model_dump_json().encode())
        name = stored("ledger", content)
        folder.write(spare(name), content)
        monitor = self.memory and stored("monitor", memories.encode(self.memory))
        return State(ledger=name, versions=versions, monitor=monitor)

    def _stamps(self, folder: Folder) -> dict[str, str]:
        """A file that changed since the plan keeps its old one, so that the next run checks it."""
        known, own = self.ledger.stamps, self._own_files()
        found = stock_of(folder) if own - known.keys() else {}
        stamps = {name: each.stamp for name, each in found.items()} | known
        return {name: stamps[name] for name in sorted(own & stamps.keys())}

    def _own_files(self) -> set[str]:
        return {name for part in self.ledger.parts for name in files_of(part)}

    def _publish_values(self, folder: Folder, confirm_claim: Callable[[], None]) -> None:
        """After a failure they are staged again, or plain readers would see some rows twice."""
        staged, moved = folder.listing(names.STAGED), []

        def publish(name: str) -> None:
            folder.move(names.staged_name(name), f"{names.VALUES}/{name}")
            moved.append(name)

        def take_back() -> None:
            with suppress(DaskshapError):
                for name in moved:
                    folder.move(f"{names.VALUES}/{name}", names.staged_name(name))

        new = [each.name for each in self.ledger.values("own") if last_name(each.name) in staged]
        try:
            _for_each(folder, publish, new)
        except DaskshapError:
            take_back()
            raise
        confirm_claim()
        if self.ledger.is_delta:
            try:
                commit_values(folder, self.ledger, len(self.versions.whole.layout.outputs))
            except InputError:  # after a fault of storage, the log may list them all the same
                take_back()
                raise
        elif self.before.is_delta:
            set_log_aside(folder)

    def _leftovers(self, folder: Folder, state: State) -> list[str]:
        def files(parent: str) -> list[str]:
            return [f"{parent}/{name}" for name in folder.listing(parent)]

        once_pooled = {last_name(each.name) for each in self.before.pooled}
        ours = [
            name
            for name in files(names.VALUES)
            if names.is_values_name(name) or last_name(name) in once_pooled
        ]
        ours += [name for name, content in self.files.items() if content is None]
        ours += [name for parent in (names.PARTS, names.RUN) for name in files(parent)]
        needed = [state.ledger, spare(state.ledger), *state.summaries, *self._own_files()]
        needed += [each.name for each in self.ledger.pooled]
        needed += [state.monitor] if state.monitor else []
        staying = set(map(last_name, needed))
        scratch = [name for parent in _SCRATCH for name in files(parent)]
        return [name for name in ours if last_name(name) not in staying] + scratch

    def _clear(self, folder: Folder, leftovers: list[str]) -> None:
        lost = {last_name(each.name) for each in self.ledger.values("lost")}

        def clear(name: str) -> None:
            if name.startswith(names.VALUES) and last_name(name) in lost:
                folder.move(name, f"{names.DAMAGED}/{last_name(name)}")
            folder.remove(name)

        _for_each(folder, clear, leftovers)


def as_json(record: Any) -> bytes:
    return json.dumps(record, indent=2, ensure_ascii=False).encode()


def _for_each(folder: Folder, step: Callable[[str], Any], files: Iterable[str]) -> None:
    """On an object store every step is a round trip, so many go at once."""
    with ThreadPoolExecutor(1 if folder.local else 32) as pool:
        list(pool.map(step, files))
