"""Work out the incidents, the tables and the report, and make the run the finished one."""

from collections.abc import Callable
from typing import Any

from daskshap.logs import Laps, log
from daskshap.reducers.versions import Versions
from daskshap.report.page import page
from daskshap.report.plot_data import PlotData
from daskshap.results.description import describe, time_of
from daskshap.results.stored import Results
from daskshap.results.summarised import monitor_of
from daskshap.runs.history import History
from daskshap.runs.manifest import models_and_labels
from daskshap.scan.setup import Setup
from daskshap.store import names
from daskshap.store.commit import Commit, as_json
from daskshap.store.reading import FinishedRun
from daskshap.store.records import Ledger, RunRecord


def commit_run(
    setup: Setup,
    history: History,
    ledger: Ledger,
    versions: Versions,
    record: RunRecord,
    laps: Laps,
    confirm_claim: Callable[[], None],
) -> Results:
    origin = {key: ledger.models[-1].description[key] for key in ("model_file", "model_software")}
    manifest = describe(setup.task, versions.whole) | record.model_dump() | origin
    manifest |= models_and_labels(ledger, versions) | {"timings": laps.so_far() | record.timings}
    monitor = monitor_of(versions, record.drift, history.memory, time_of(manifest))
    data = PlotData.of(versions, manifest, monitor)
    tables = versions.results() | {"metrics": data.metrics}
    tables |= {"drift": None if monitor is None else monitor.table}
    files = {
        f"{name}.parquet": None if table is None else table.to_parquet(index=False)
        for name, table in tables.items()
    }
    files[names.INCIDENTS] = (
        as_json([each.as_json() for each in monitor.incidents]) if monitor else None
    )
    files[names.REPORT] = page(data).encode()
    laps.end("report")

    def timings() -> dict[str, Any]:
        laps.end("commit")
        return laps.so_far() | record.timings

    memory = monitor.memory if monitor else None
    commit = Commit(manifest, history.before, ledger, versions, memory, files)
    manifest = commit.write(setup.folder, confirm_claim, timings)
    for skipped in record.inputs.skipped:
        log.warning(f"Skipped {skipped['reason']}")
    return Results(FinishedRun(setup.folder, manifest), ledger, versions, monitor)
