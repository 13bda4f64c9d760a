"""Stop a run whose plan would harm the folder, or would fail only after the work."""

from collections import Counter

import numpy as np

from daskshap.config.job import Job, reference_of
from daskshap.errors import InputError, listing
from daskshap.logs import counted
from daskshap.monitoring.references import in_period
from daskshap.reducers.summary import check_size
from daskshap.runs.history import History
from daskshap.runs.planning import Plan
from daskshap.runs.rules import Rules
from daskshap.runs.stocktaking import Holdings
from daskshap.scan.setup import Setup
from daskshap.scan.shards import require_rows
from daskshap.store import names
from daskshap.store.stock import files_of, lines_in
from daskshap.tables.files import Table
from daskshap.tables.partitions import partition_of
from daskshap.times import NO_TIME


def check_plan(job: Job, setup: Setup, table: Table, plan: Plan, rules: Rules) -> None:
    require_rows(setup, plan.rows, plan.rows_waiting, plan.skipped, rules.only)
    _require_most_rows(plan, rules)
    _require_same_partitions(table, plan, rules)
    cells: dict[int, int] = {}  # of each window; too few where several files share one
    for record in plan.ledger.files.values():
        for window in record.windows:
            cells[window.start] = max(window.cells, cells.get(window.start, 0))
    cells = dict.fromkeys(plan.ledger.by_window("rows"), 1) | {x: n for x, n in cells.items() if n}
    check_size(setup.layout, max(len(cells), 1), sum(cells.values()))
    reference = reference_of(job)
    if reference and (reference.start or reference.end) and not rules.only:
        starts = np.array(sorted(cells.keys() - {NO_TIME}), np.int64)
        in_period(starts, reference, setup.layout)


def discarded_rows(
    setup: Setup, history: History, holdings: Holdings, plan: Plan, rules: Rules
) -> tuple[int, str | None]:
    """The stored rows that go without having been matched, and a warning of that."""
    url = setup.folder.url
    if history.is_discarded:
        rows = _not_in_table(setup, history, plan)
        what = (
            f"{url} holds {counted(rows, 'stored row')} that the table no longer has, and that "
            "cannot stand beside the results of this job."
        )
        may_go = rules.retain is not None or rules.mirrors
        fix = "Choose another folder, or add --no-retain to drop them."
    elif history.stored is None:
        rows, files = _without_ledger(setup, holdings, plan)
        what = (
            f"{url} has lost its ledger, and holds {counted(rows, 'row')} that no run can account "
            f"for: {listing(files, 3)}."
        )
        may_go = rules.overwrite or (
            rules.mirrors and not rules.only and plan.ledger.columns is None
        )
        fix = "Restore `_state/run`, or copy them and use --overwrite."
    else:
        return 0, None
    if rows and not may_go:
        raise InputError(f"{what} {fix}")
    return (
        rows,
        f"{what} The run drops them. To keep them, stop it and copy them." if rows else None,
    )


def _not_in_table(setup: Setup, history: History, plan: Plan) -> int:
    """By counts, since the rows of another job cannot be matched."""
    before, settings = history.before, ("time", "timezone", "window")
    stored = before.by_window("rows")
    layout = before.models[-1].layout if before.models else {}
    if not stored or any(layout.get(key) != getattr(setup.layout, key) for key in settings):
        return before.retained
    in_table: Counter[int] = Counter()
    for record in plan.ledger.files.values():
        in_table.update({each.start: each.rows + each.unlabelled for each in record.windows})
    return ((stored - in_table) | before.by_window("absent")).total()


def _without_ledger(setup: Setup, holdings: Holdings, plan: Plan) -> tuple[int, list[str]]:
    resumed = {name for part in plan.finished for name in files_of(part)}
    stocked = (each.name for name, each in holdings.stock.items() if name not in resumed)
    files = sorted(name for name in stocked if name.startswith(f"{names.VALUES}/"))
    lines = sum(lines_in(setup.folder, name) or 0 for name in files)
    return lines // len(setup.layout.outputs), files


def _require_most_rows(plan: Plan, rules: Rules) -> None:
    """A job without a time column follows its table, but not one that may be half there."""
    follows = rules.retain is None and not rules.has_time and not rules.overwrite
    if follows and 2 * plan.rows < plan.ledger.rows:
        raise InputError(
            f"the table has {counted(plan.rows, 'row')}, and the results have "
            f"{plan.ledger.rows:,}. Over half would go, so nothing has changed. If that is right, "
            "run once with --no-retain. To keep them, set output.retain = true. Or restore the "
            "missing files."
        )


def _require_same_partitions(table: Table, plan: Plan, rules: Rules) -> None:
    """All values must lie in folders of the same keys."""
    ledger, keys = plan.ledger, list(table.files[0].partition)
    stored = next((list(partition_of(x.name)) for part in ledger.parts for x in part.values), keys)
    if stored == keys:
        return
    what = f"the stored rows are partitioned otherwise ({stored}) than the table is now ({keys})"
    if rules.only or plan.rows_retained:
        raise InputError(
            f"{what}, and it no longer has them all. Choose another folder, or run with "
            "--no-retain, and without --only, to drop those."
        )
    if ledger.is_delta and not rules.overwrite:
        raise InputError(
            f"{what}, and a Delta table cannot follow that. Choose another folder, or use "
            "--overwrite, which replaces the table."
        )
