"""Where things are in an output folder."""

import hashlib
import json
import os
import posixpath
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from daskshap.config.job import anchored
from daskshap.errors import refuse_credentials
from daskshap.storage import Folder

MANIFEST = "manifest.json"
REPORT = "report.html"
INCIDENTS = "incidents.json"
VALUES = "values"
STATE = "_state"
MARK = f"{STATE}/daskshap"
LOCK = f"{STATE}/lock"
RUN = f"{STATE}/run"  # the records of the last finished run
PARTS = f"{STATE}/pieces"  # each part's summary and index
NOTIFIED = f"{STATE}/notified"
STATUS = f"{STATE}/status"  # what the last run, and any that is under way, say of themselves
DAMAGED = f"{STATE}/damaged"  # values that no run can make again, for their owner to look at
OLD_LOGS = f"{STATE}/delta-logs"  # of `values/`, from when it was a Delta table
# These hold the files of a run under way.
STAGED = f"{STATE}/staged"
SCRATCH = f"{STATE}/copies"
BROADCASTS = f"{STATE}/parcels"
DRAFTS = f"{STATE}/unfinished"

_VALUES_FILE = re.compile(r"(?:^|[/\\])part-[0-9a-f]{32}-[0-9a-f]{6}\.parquet$")


def output_folder(path: str | os.PathLike[str]) -> Folder:
    refuse_credentials(os.fspath(path))
    return Folder(anchored(os.fspath(path), Path.cwd()).rstrip("/"), DRAFTS)


def default_name(folder: Folder) -> str:
    """Of a job."""
    return posixpath.basename(folder.url)


def report_url(folder: Folder) -> str:
    return f"{folder.url}/{REPORT}"


def values_name(key: str, columns: pa.Schema, folder: str) -> str:
    """Below `values/`. Its last part is unique."""
    return f"{folder}part-{digest(key, folder)}{ending_for(columns)}"


def ending_for(columns: pa.Schema) -> str:
    """Of a file of values: a hash of the columns that may change from run to run."""
    return f"-{digest([(field.name, str(field.type)) for field in columns])[:6]}.parquet"


def is_values_name(name: str) -> bool:
    """Others' files may lie beside ours."""
    return bool(_VALUES_FILE.search(name))


def staged_name(name: str) -> str:
    return f"{STAGED}/{posixpath.basename(name)}"


def summary_name(key: str) -> str:
    return f"{PARTS}/{key}"


def index_name(key: str) -> str:
    return f"{PARTS}/{key}.index"


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
