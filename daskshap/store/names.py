"""Where things are in an output folder."""

import hashlib
import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from daskshap.errors import refuse_credentials
from daskshap.config.job import anchored
from daskshap.storage import Folder

MANIFEST = "manifest.json"
REPORT = "report.html"
INCIDENTS = "incidents.json"
VALUES = "values"
STATE = "_state"
MARK = f"{STATE}/daskshap"
LOCK = f"{STATE}/lock"
RUN = f"{STATE}/run"  # the records of the last finished run
PIECES = f"{STATE}/pieces"  # each finished piece's summary
UNREPORTED = f"{STATE}/unreported"
NOTIFIED = f"{STATE}/notified"
STATUS = f"{STATE}/status"  # what the last run, and any that is under way, say of themselves
DAMAGED = f"{STATE}/damaged"  # values that no run can make again, for their owner to look at
# These hold the files of a run under way.
STAGED = f"{STATE}/staged"
MERGES = f"{STATE}/merges"
COPIES = f"{STATE}/copies"
BROADCASTS = f"{STATE}/parcels"
DRAFTS = f"{STATE}/unfinished"

_VALUES_FILE = re.compile(r"(?:^|[/\\])part-([0-9a-f]{32})-[0-9a-f]{6}\.parquet$")


def output_folder(path: str | os.PathLike[str]) -> Folder:
    refuse_credentials(os.fspath(path))
    return Folder(anchored(os.fspath(path), Path.cwd()).rstrip("/"), DRAFTS)


def report_url(folder: Folder) -> str:
    return f"{folder.url}/{REPORT}"


def values_name(key: str, columns: pa.Schema, partition_path: str = "") -> str:
    """Below `values/`. It ends in a hash of the columns that may change from run to run."""
    types = digest([(field.name, str(field.type)) for field in columns])[:6]
    return posixpath.join(partition_path, f"part-{key}-{types}.parquet")


def key_of(name: str) -> str | None:
    """The piece whose values a file holds; None for a file that is not ours."""
    found = _VALUES_FILE.search(name)
    return found[1] if found else None


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
