"""The folder that `daskshap compare` writes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from daskshap.comparing.comparison import Comparison
from daskshap.comparing.page import page
from daskshap.config.job import Job
from daskshap.errors import InputError, listing
from daskshap.storage import Folder
from daskshap.store.heartbeat import Heartbeat
from daskshap.store.lock import claimed, may_exist
from daskshap.store.names import BROADCASTS, DRAFTS, MARK, PARTS, REPORT, SCRATCH, output_folder
from daskshap.tables.listing import reaches

DESCRIPTION = "comparison.json"
WORK = "_comparison"  # the lock, and what workers need while the command runs

_TABLES = {
    "importance.parquet": Comparison.importance,
    "outputs.parquet": Comparison.outputs,
    "split.parquet": Comparison.split,
    "segments.parquet": Comparison.segments,
    "segment_importance.parquet": lambda found: found.importance(by_segment=True),
    "rows.parquet": Comparison.rows,
}
_OF_LABELS = {
    "losses.parquet": Comparison.losses,
    "metrics.parquet": Comparison.metrics,
    "slices.parquet": Comparison.slices,
}


def comparison_folder(path: str) -> Folder:
    return Folder(output_folder(path).url, f"{WORK}/{DRAFTS}")


def work_folder(folder: Folder) -> Folder:
    return output_folder(f"{folder.url}/{WORK}")


def check_folder(folder: Folder, jobs: list[Job]) -> None:
    inputs = [path for job in jobs for path in (job.data.path, job.explainer.background) if path]
    if inside := [path for path in inputs if reaches(path, folder)]:
        raise InputError(
            f"the output folder {folder.url} and the input {inside[0]} lie one inside the other. "
            "Choose an output folder elsewhere."
        )
    if folder.is_file():
        raise InputError(f"the output {folder.url} is a file. Choose a new or empty folder.")
    if foreign := _foreign(folder):
        raise InputError(
            f"the output folder {folder.url} holds {listing(foreign, 3)}, which no comparison "
            "wrote. Choose a new or empty folder."
        )


def _foreign(folder: Folder) -> list[str]:
    names = folder.children() if may_exist(folder) else set()
    # Without the mark, a report.html is someone else's.
    ours = (
        {REPORT, DESCRIPTION, *_TABLES, *_OF_LABELS} if work_folder(folder).exists(MARK) else set()
    )
    return sorted(names - ours - {WORK})


@contextmanager
def holding(folder: Folder) -> Iterator[None]:
    """One comparison at a time, which leaves no copy of a model or of the input behind."""
    work = work_folder(folder)

    def clear(*parents: str) -> None:
        for parent in parents:
            for name in work.listing(parent):
                work.remove(f"{parent}/{name}")

    with Heartbeat() as heartbeat, claimed(work, heartbeat):
        try:
            yield
            clear(PARTS)  # after a failure, they let the next comparison go on
        finally:
            clear(BROADCASTS, SCRATCH, DRAFTS)


def write(folder: Folder, comparison: Comparison, data: dict[str, object], with_rows: bool) -> None:
    """The description goes first and comes back last, so with it the files are of one run."""
    tables = _TABLES | _OF_LABELS if comparison.description["verdict"] else _TABLES
    files = {name: table(comparison).to_parquet(index=False) for name, table in tables.items()}
    files[REPORT] = page(comparison._findings(), with_rows).encode()
    files[DESCRIPTION] = json.dumps(comparison.description | {"data": data}, indent=1).encode()
    for name in (DESCRIPTION, *_OF_LABELS):
        folder.remove(name)
    for name, content in files.items():
        folder.write(name, content)
