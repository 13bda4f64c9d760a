"""A folder's last or running job, as `daskshap status` shows it."""

import json
import time
from datetime import UTC, datetime

from daskshap.errors import InputError
from daskshap.logs import counted, duration
from daskshap.storage import Folder
from daskshap.store.names import MANIFEST, report_url
from daskshap.store.status import Status, latest


def status_of(folder: Folder) -> Status:
    if status := latest(folder):
        return status
    if folder.exists(MANIFEST):
        raise InputError(
            f"{folder.url} has results, but its last run kept no status. The next run will."
        )
    raise InputError(
        f"no run has begun in {folder.url}. Give a job's output folder. If the job was submitted, "
        "it is still queued, or it failed before it wrote anything: see the submission's log."
    )


def as_text(status: Status, folder: Folder) -> str:
    took, ago = duration(status.renewed - status.started), time.time() - status.renewed
    when = f"{_clock(status.renewed)}, {duration(max(ago, 0))} ago"
    headline = {
        "running": f"Running: {status.step}, {took} after it started. Last heard of at {when}.",
        "finished": f"Finished at {when}. It took {took}.",
        "failed": f"Failed while {status.step}, at {when}.\nError: {status.error}",
        "lost": f"Lost while {status.step}. Last heard of at {when}.\n"
        "It was killed, or cut off from the folder. Run again; finished work is kept.",
    }
    lines = [headline[status.state], f"Driver: process {status.pid} on {status.host}"]
    if total := status.rows_to_explain:
        done = status.rows_explained
        lines.append(f"Explained: {done:,} of {counted(total, 'new row')} ({100 * done // total}%)")
    if status.state == "finished":
        lines.append(f"Report: {report_url(folder)}")
    if status.log:
        lines += ["", "Log:", *(f"  {_clock(at)}  {message}" for at, message in status.log)]
    return "\n".join(lines)


def as_json(status: Status) -> str:
    plain = {"host", "pid", "step", "rows_explained", "rows_to_explain", "error"}
    return json.dumps(
        {
            "state": status.state,
            "started": _instant(status.started).isoformat(),
            "updated": _instant(status.renewed).isoformat(),
            **status.model_dump(include=plain),
            "log": [{"time": _instant(at).isoformat(), "message": x} for at, x in status.log],
        }
    )


def _instant(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def _clock(seconds: float) -> str:
    return f"{_instant(seconds).astimezone():%Y-%m-%d %H:%M:%S %Z}"
