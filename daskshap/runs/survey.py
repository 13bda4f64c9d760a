"""Find the input files whose rows the folder may not have taken in, and inspect them."""

from dataclasses import dataclass, replace

from daskshap.runs.rules import Rules
from daskshap.scan.inspection import (
    Records,
    asked_of,
    check_labels,
    home_of,
    inspect,
    may_reach,
)
from daskshap.scan.setup import FILE_SECONDS, Setup
from daskshap.scan.shards import Faults
from daskshap.scan.workers import Workers
from daskshap.store.records import FileRecord, Ledger
from daskshap.tables.files import DataFile, Table


@dataclass(frozen=True)
class Survey:
    records: Records  # of the files as they are now
    due: set[str]  # those whose rows are to be gone through
    fresh: set[str]  # of them, those that have rows which no run has seen
    skipped: Faults
    unseen: Records  # the old records of changed files that lie beyond `--only`

    def without(self, faults: Faults) -> "Survey":
        records = {name: each for name, each in self.records.items() if name not in faults}
        skipped = self.skipped | faults
        return replace(self, records=records, due=self.due - faults.keys(), skipped=skipped)

    def with_changed(self, names: set[str]) -> "Survey":
        return replace(self, due=self.due | names, fresh=self.fresh | names)


def survey(workers: Workers, table: Table, ledger: Ledger, rules: Rules) -> Survey:
    setup, known = workers.setup, ledger.files
    same = {
        file.name: known[file.name]
        for file in table.files
        if file.name in known and known[file.name].home == home_of(setup, file)
    }
    settled = {name for name, record in same.items() if record.is_settled(rules.scope)}
    damaged = {
        home.id for part in ledger.parts if part.lost for home in part.homes if home.has_rows
    }
    spared = {
        name
        for name in settled
        if not (same[name].extent(rules.scope) and (rules.overwrite or same[name].home in damaged))
    }
    scope = rules.scope if rules.only else setup.period
    files = [
        file
        for file in table.files
        if file.name not in spared or not _still_holds(setup, same[file.name])
        if file.name in same or may_reach(setup, file, scope)
    ]
    _get_ready(workers, files, [file for file in files if file.name not in same])
    found, errors = inspect(workers, files, {name: same[name].labels for name in spared})
    # A fault in a file that is known to lie elsewhere is not for a backfill to report.
    elsewhere = {
        x for x in errors if rules.only and x in known and not known[x].extent(rules.scope)
    }
    skipped = {x: setup.reason_to_skip(errors[x]) for x in errors if x not in elsewhere}
    spared -= {name for name in spared & found.keys() if found[name].labels != same[name].labels}
    for name in spared & found.keys():
        taken_in = same[name].model_dump(include={"settled", "as_text"})
        found[name] = found[name].model_copy(update=taken_in)
    records = {name: each for name, each in (same | found).items() if name not in errors}
    due = {name for name in records.keys() - spared if records[name].extent(rules.scope)}
    unseen = ({file.name for file in table.files} & known.keys()) - records.keys() - skipped.keys()
    return Survey(records, due, due - settled, skipped, {x: known[x] for x in unseen if rules.only})


def _still_holds(setup: Setup, record: FileRecord) -> bool:
    lies_outside = setup.period is not None and record.extent(setup.period) is None
    view = setup.models[setup.version]
    is_as_asked = record.asked == asked_of(setup, record.span)
    return is_as_asked or (lies_outside and view.layout.window == view.stored_layout.window)


def _get_ready(workers: Workers, files: list[DataFile], new: list[DataFile]) -> None:
    setup = workers.setup
    # Rows are not yet counted, but sizes hint at how much there is to explain.
    likely_rows = sum(file.size for file in new) / (8 * len(setup.needs))
    workers.engine.expect(FILE_SECONDS * len(new) + likely_rows * setup.row_seconds)
    if setup.labels and files:
        check_labels(workers)
