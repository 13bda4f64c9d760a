"""What a Delta table's log says became of the rows of the files that it removed."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from daskshap.storage import Folder
from daskshap.tables.files import Fate, placed

LOG = "_delta_log"


def file_at(folder: Folder, path: str) -> tuple[Folder, str]:
    """A clone gives its source's files by their whole paths."""
    return placed(folder, unquote(path)) if re.match(r"\w+:/|/", path) else (folder, unquote(path))


def fates(folder: Folder, version: int, since: int) -> dict[str, Fate]:
    """A file is left out if the commit that removed it has been cleaned up."""
    found: dict[str, Fate] = {}
    origins: dict[str, set[str]] = defaultdict(set)  # of the files that took in moved rows
    for number in range(since + 1, version + 1):
        actions = _actions(folder, number)
        operation = next((x.get("operation") for x in actions["commitInfo"]), None)
        # An update may move rows to any partition. A delete only copies the rows that stay.
        # A restore takes back what was loaded, even if it adds nothing.
        updates = operation == "RESTORE" or (bool(actions["add"]) and operation != "DELETE")
        for removal in actions["remove"]:
            name = file_at(folder, removal["path"])[1]
            if removal["dataChange"] and updates:
                found |= dict.fromkeys([name, *origins[name]], "replaced")
                continue
            heirs = [add["path"] for add in actions["add"] if _may_inherit(add, removal)]
            found[name] = "moved" if heirs or not removal["dataChange"] else "expired"
            for heir in heirs:
                origins[file_at(folder, heir)[1]] |= {name, *origins[name]}
    return found


def _actions(folder: Folder, version: int) -> dict[str, list[Any]]:
    actions = defaultdict(list)
    with suppress(FileNotFoundError):
        for line in filter(bytes.strip, folder.read(f"{LOG}/{version:020}.json").splitlines()):
            for kind, action in json.loads(line).items():
                actions[kind].append(action)
    return actions


def _may_inherit(add: dict[str, Any], removal: dict[str, Any]) -> bool:
    return removal.get("partitionValues") in (None, add["partitionValues"])
