"""See which of the stored parts are whole, and make each fit to be matched."""

from dataclasses import dataclass

from daskshap.runs.indexing import with_indexes
from daskshap.scan.setup import FILE_SECONDS, Setup
from daskshap.scan.workers import Workers
from daskshap.store.index import described, read_index
from daskshap.store.records import Ledger, Part
from daskshap.store.stock import Stock, Stocked, files_of, is_whole, last_name, stock_of
from daskshap.tables.files import Table


@dataclass(frozen=True)
class Holdings:
    ledger: Ledger  # in which every part has an index, and lost values are marked
    without_summary: set[str]  # the keys of such parts
    stock: Stock


def take_stock(workers: Workers, table: Table, ledger: Ledger) -> Holdings:
    """A file is read through only if it is not as the last run left it."""
    stock = stock_of(workers.setup.folder)
    names = {name for part in ledger.parts for name in files_of(part)}
    names.update(last_name(each.name) for each in ledger.values("lost"))
    found = {name: stock[name] for name in sorted(names & stock.keys())}
    doubtful = {name: each for name, each in found.items() if ledger.stamps.get(name) != each.stamp}
    checks = workers.each(_is_whole, list(doubtful.values()), _checking_seconds)
    damaged = {name for name, is_good in zip(doubtful, checks, strict=True) if not is_good}
    stamps = {name: each.stamp for name, each in found.items() if name not in damaged}
    parts = [_as_found(part, stamps) for part in ledger.parts]
    without_summary = {part.key for part in parts if last_name(part.summary) not in stamps}
    parts, without_summary = with_indexes(workers, table, parts, without_summary, ledger.spelling)
    view = workers.setup.models[workers.setup.version]
    stored_windows = {each.stored_layout.window for each in workers.setup.models.values()}
    if stored_windows != {view.layout.window}:
        parts = workers.each(_in_new_windows, parts, lambda part: FILE_SECONDS + part.rows / 5e6)
    ledger = ledger.model_copy(update={"parts": parts, "stamps": stamps})
    return Holdings(ledger, without_summary, stock)


def _is_whole(setup: Setup, file: Stocked) -> bool:
    return is_whole(setup.folder, file.name)


def _checking_seconds(file: Stocked) -> float:
    return FILE_SECONDS / 3 + file.size / 5e8


def _as_found(part: Part, whole: dict[str, str]) -> Part:
    """Lost values may also have been restored."""
    if not part.lost and all(name in whole for name in files_of(part)):
        return part
    values = [
        each.model_copy(update={"state": "own" if last_name(each.name) in whole else "lost"})
        if each.state != "pooled"
        else each
        for each in part.values
    ]
    index = part.index if last_name(part.index or "") in whole else None
    return part.model_copy(update={"values": values, "index": index})


def _in_new_windows(setup: Setup, part: Part) -> Part:
    names = {home.id: home.name for home in part.homes}
    return described(part, read_index(setup.folder, str(part.index)), setup.layout, names)
