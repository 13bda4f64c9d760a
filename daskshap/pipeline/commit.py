"""Make a run the folder's finished one. Writing the manifest is the one step that switches."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from daskshap.engines.engine import retried
from daskshap.reducers.encoding import encode
from daskshap.report.page import page
from daskshap.results.findings import Findings
from daskshap.results.ledger import MANIFEST, PIECES, STAGED, Ledger
from daskshap.tables.storage import UNFINISHED, Folder

_OUR_VALUES = re.compile(r"(^|/)part-[0-9a-f]{32}-[0-9a-f]{6}\.parquet$")


def exports(findings: Findings) -> dict[str, bytes | None]:
    """The files at the top of the folder; None for one that this job does not make."""
    layout = findings._summary.layout
    tables = {
        "importance.parquet": findings.importance(),
        "windows.parquet": findings.windows(),
        "interactions.parquet": None if layout.pairs is None else findings.interactions(),
        "drift.parquet": findings.drift() if findings.manifest["drift"] else None,
    }
    files = {
        name: None if table is None else table.to_parquet(index=False)
        for name, table in tables.items()
    }
    return files | {"report.html": page(findings._subject()).encode()}


def commit(
    folder: Folder, findings: Findings, ledger: Ledger, files: dict[str, bytes | None]
) -> None:
    state = findings.manifest["state"]
    contents = {"ledger": ledger.encoded(), "summary": encode(findings._summary, with_layout=True)}
    if findings._other:
        contents["reference"] = encode(findings._other, with_layout=True)
    for role, content in contents.items():
        state[role] = f"_state/run/{role}-{hashlib.sha256(content).hexdigest()[:32]}"
        retried(folder.write, state[role], content)

    staged = retried(folder.listing, STAGED)
    wanted = {each.values for each in ledger.pieces if each.values}
    arriving = [name for name in sorted(wanted) if posixpath.basename(name) in staged]
    _each(
        folder,
        lambda name: folder.move(f"{STAGED}/{posixpath.basename(name)}", f"values/{name}"),
        arriving,
    )
    for name, export in files.items():
        if export is not None:
            retried(folder.write, name, export)
    retried(
        folder.write, MANIFEST, json.dumps(findings.manifest, indent=2, ensure_ascii=False).encode()
    )

    # Until here the last run was whole. If we die now, the next run finds the same leftovers.
    needed = {f"{PIECES}/{each.key}" for each in ledger.pieces} | {state[role] for role in contents}
    old = [
        f"values/{name}"
        for name in retried(folder.listing, "values")
        if _OUR_VALUES.search(name) and name not in wanted
    ]
    old += [name for name, export in files.items() if export is None]
    for parent in (PIECES, STAGED, UNFINISHED, "_state/merges", "_state/parcels", "_state/run"):
        old += {f"{parent}/{name}" for name in retried(folder.listing, parent)} - needed
    _each(folder, folder.remove, old)


def _each(folder: Folder, step: Callable[[str], Any], names: Iterable[str]) -> None:
    """On an object store every step is a round trip, so many go at once."""
    with ThreadPoolExecutor(1 if folder.local else 32) as pool:
        list(pool.map(partial(retried, step), names))
