"""Find the new parts that an earlier run finished, but did not commit."""

from contextlib import suppress
from functools import partial

from daskshap.runs.stocktaking import Holdings
from daskshap.scan.pieces import Piece
from daskshap.scan.setup import FILE_SECONDS, Setup
from daskshap.scan.workers import Workers
from daskshap.store.index import part_in, read_index
from daskshap.store.names import digest
from daskshap.store.records import Ledger, Part
from daskshap.store.seals import DamagedError
from daskshap.store.stock import files_of, is_whole


def run_key(setup: Setup, ledger: Ledger) -> str:
    """Covers all that a new part depends on, besides its rows."""
    model, reasoner = ledger.models[-1], setup.task.reasoner
    form = [ledger.types, ledger.columns, ledger.spelling, reasoner and reasoner.texts]
    return digest(ledger.serial, model.version, model.settings, model.layout, form)


def piece_key(setup: Setup, run: str, piece: Piece) -> str:
    return digest(run, piece.key(setup))


def finished_parts(
    workers: Workers, holdings: Holdings, ledger: Ledger, pieces: list[Piece]
) -> tuple[list[Part], list[Piece]]:
    """Those whose pieces are all still wanted, and the other pieces."""
    known = {name for part in ledger.parts for name in files_of(part)}
    indexes = [
        x.name
        for name, x in holdings.stock.items()
        if name.endswith(".index") and name not in known
    ]
    if not (indexes and pieces):
        return [], pieces
    run = run_key(workers.setup, ledger)
    wanted = {piece_key(workers.setup, run, piece): piece for piece in pieces}
    found = workers.each(_part, sorted(indexes), lambda _: FILE_SECONDS)
    stocked = [x for x in found if x and x.pieces and set(files_of(x)) <= holdings.stock.keys()]
    names = [[holdings.stock[name].name for name in files_of(part)] for part in stocked]
    whole = workers.each(_are_whole, names, lambda _: 10 * FILE_SECONDS)
    finished = []
    for part, is_usable in zip(stocked, whole, strict=True):
        if is_usable and all(key in wanted for key in part.pieces):
            finished.append(part)
            for key in part.pieces:
                del wanted[key]
    return finished, list(wanted.values())


def _part(setup: Setup, name: str) -> Part | None:
    with suppress(DamagedError, FileNotFoundError):
        return part_in(read_index(setup.folder, name))
    return None


def _are_whole(setup: Setup, names: list[str]) -> bool:
    return all(map(partial(is_whole, setup.folder), names))
