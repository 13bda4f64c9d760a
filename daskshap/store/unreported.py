"""The windows of a run that has committed, but not yet reported its alerts.

If it never does, the next run counts those windows as its own.
"""

import json

from daskshap.storage import Folder
from daskshap.store.names import UNREPORTED
from daskshap.store.seals import DamagedError, sealed, unsealed

Windows = list[str | None]


def write(folder: Folder, windows: Windows) -> None:
    folder.write(UNREPORTED, sealed(json.dumps(windows).encode()))


def read(folder: Folder, if_damaged: Windows) -> Windows:
    if not folder.exists(UNREPORTED):
        return []
    stored = folder.read(UNREPORTED)
    try:
        with unsealed(stored) as (content, _):
            return list(json.loads(content))
    except DamagedError:
        return if_damaged


def clear(folder: Folder) -> None:
    folder.remove(UNREPORTED)
