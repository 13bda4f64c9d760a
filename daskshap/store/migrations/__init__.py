"""Records of older formats are brought up to date as they are read, one version at a time."""

from typing import Any

from daskshap.store.migrations import to_2, to_3

_STEPS = [to_2.migrate, to_3.migrate]

FORMAT_VERSION = 1 + len(_STEPS)


def migrated(kind: str, record: dict[str, Any], version: int) -> dict[str, Any]:
    """`kind` is manifest, ledger or summary."""
    for step in _STEPS[version - 1 :]:
        record = step(kind, record)
    return record
