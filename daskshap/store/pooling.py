"""Take in what others have done to a Delta output. `OPTIMIZE` pools our files into new ones."""

from urllib.parse import unquote

from daskshap.errors import InputError
from daskshap.retries import retried
from daskshap.storage import Folder
from daskshap.store.delta import opened_table, values_folder
from daskshap.store.names import is_values_name
from daskshap.store.records import Ledger, Part, ValuesRecord
from daskshap.tables.delta import added_files
from daskshap.tables.partitions import partition_of

_UNDO = "RESTORE the table to a version that a run of daskshap wrote, or use --overwrite."


@retried
def taken_in(folder: Folder, ledger: Ledger) -> Ledger:
    """The ledger, with the files that the log lists now. It refuses if rows have come or gone."""
    table = opened_table(folder) if ledger.is_delta and ledger.parts else None
    if table is None:
        return ledger
    url, listed = values_folder(folder).url, added_files(table).to_pylist()
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    if mapping != "none" or any(each.get("deletion_vector") for each in listed):
        what = "column mapping" if mapping != "none" else "deleted rows"
        raise InputError(f"another program has given the output {url} {what}. {_UNDO}")
    outputs = len(ledger.models[-1].layout["outputs"])
    rows = {unquote(each["path"]): (each["num_records"] or 0) // outputs for each in listed}
    foreign = [ValuesRecord(name=x, rows=rows[x]) for x in sorted(rows) if not is_values_name(x)]
    # Files of ours that the ledger lacks are from a run that died as it committed.
    if {each.name for each in foreign} <= {each.name for each in ledger.pooled}:
        return ledger
    parts = [_pooled_unless(part, set(rows)) for part in ledger.parts]
    found = ledger.model_copy(update={"parts": parts, "pooled": foreign})
    ours, theirs = (sum(x.rows for x in files) for files in (found.values("pooled"), foreign))
    if ours != theirs:
        raise InputError(
            f"another program has changed the rows of the output {url}: its files hold "
            f"{theirs:,} rows in place of {ours:,}. {_UNDO}"
        )
    if {len(partition_of(x.name)) for x in foreign} != {len(table.metadata().partition_columns)}:
        raise InputError(f"another program has moved files of {url} out of their folders. {_UNDO}")
    return found


def _pooled_unless(part: Part, listed: set[str]) -> Part:
    values = [
        each.model_copy(update={"state": "own" if each.name in listed else "pooled"})
        if each.state != "lost"
        else each
        for each in part.values
    ]
    return part.model_copy(update={"values": values})
