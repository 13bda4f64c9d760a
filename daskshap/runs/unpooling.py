"""Split the files that others have compacted into the parts' own again, so that rows can change."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.reducers.versions import MODEL_VERSION
from daskshap.runs.matching import NO_TWIN, hashed, paired
from daskshap.runs.stored_rows import keys_in, with_partition
from daskshap.scan.setup import Setup
from daskshap.store.index import read_index
from daskshap.store.names import VALUES, staged_name
from daskshap.store.records import Ledger, ValuesRecord
from daskshap.store.staging import ValuesFormat, writing_tables
from daskshap.tables.hashes import row_hashes
from daskshap.tables.types import conformed, plain, respelt

_PLACE = "\0place"


def unpool(setup: Setup, ledger: Ledger) -> None:
    """Stages each pooled file of ours under its old name. Lines are found by their keys."""
    form, files, wanted = ValuesFormat.of(ledger), ledger.values("pooled"), _wanted(setup, ledger)
    offered = np.concatenate(
        [_line_keys(setup, form, x) for x in _batches(setup, ledger, with_keys=True)]
    )
    places = paired(offered, wanted)
    if len(offered) != len(wanted) or (places == NO_TWIN).any():
        raise _refusal(setup, "another program has changed the kept columns of its rows")
    ends = np.cumsum([each.rows * len(setup.layout.outputs) for each in files])
    with TemporaryDirectory() as scratch:
        done = 0
        for number, table in enumerate(_batches(setup, ledger, with_keys=False)):
            own = places[done : done + len(table)]
            done += len(table)
            table, owners = table.append_column(_PLACE, [own]), ends.searchsorted(own, "right")
            for owner in np.unique(owners).tolist():
                Path(scratch, str(owner)).mkdir(exist_ok=True)
                pq.write_table(
                    table.filter(owners == owner), Path(scratch, str(owner), str(number))
                )
        for owner, values in enumerate(files):
            tables = [pq.read_table(path) for path in Path(scratch, str(owner)).iterdir()]
            table = pa.concat_tables(tables, promote_options="permissive")
            table = table.sort_by(_PLACE).drop_columns(_PLACE)
            table = conformed(table, form.kept, setup.data.time, setup.data.timezone)
            with writing_tables(setup.folder, staged_name(values.name), []) as write:
                write(respelt(table, form.spelling))


def unpooled(ledger: Ledger) -> Ledger:
    def own(values: ValuesRecord) -> ValuesRecord:
        return values.model_copy(update={"state": "own"}) if values.state == "pooled" else values

    parts = [x.model_copy(update={"values": list(map(own, x.values))}) for x in ledger.parts]
    return ledger.model_copy(update={"parts": parts, "pooled": []})


def _wanted(setup: Setup, ledger: Ledger) -> Array:
    """The key of each line of our files, in their order. Two models may have explained one row."""
    keys, versions, contents = [], [], []
    for part in ledger.parts:
        pooled = [each for each in part.values if each.state == "pooled"]
        if not pooled:
            continue
        index = read_index(setup.folder, str(part.index))
        for values in pooled:
            rows = index.filter(pc.equal(index["folder"].cast(pa.string()), values.folder))
            keys.append(np.asarray(rows["key"]))
            versions.append(np.full(len(rows), 0 if ledger.columns is None else part.model))
            contents.append(row_hashes(rows, ["key", "inputs", "target", "folder"]) + part.model)
    key, version = np.concatenate(keys)[:, None], np.concatenate(versions)[:, None]
    lines = _line_key(key, version, np.arange(len(setup.layout.outputs)))
    if len(np.unique(lines[:, 0])) < len(np.unique(np.concatenate(contents))):
        raise _refusal(setup, "its kept columns do not tell the rows apart")
    return lines.ravel()


def _line_keys(setup: Setup, form: ValuesFormat, table: pa.Table) -> Array:
    versions = 0 if form.columns is None else np.asarray(table[MODEL_VERSION])
    outputs: Array | int = 0
    if len(setup.layout.outputs) > 1:
        names = table["output_name"].cast(pa.string())
        outputs = np.asarray(pc.index_in(names, pa.array(setup.layout.outputs)).fill_null(-1))
    return _line_key(keys_in(setup, table)[1], versions, outputs)


def _line_key(key: Array, version: Array | int, output: Array | int) -> Array:
    parts = np.broadcast_arrays(key, version, output)
    keys, versions, outputs = (each.flatten() for each in parts)
    return hashed(hashed(keys, versions), outputs).reshape(parts[0].shape)


def _batches(setup: Setup, ledger: Ledger, with_keys: bool) -> Iterator[pa.Table]:
    original = {stored: name for name, stored in ledger.spelling.items()}
    for values in ledger.pooled:
        with setup.folder.open(f"{VALUES}/{values.name}") as file:
            for batch in pq.ParquetFile(file).iter_batches():
                table = respelt(pa.table(batch), original)
                table = table.cast(pa.schema((x.name, plain(x.type)) for x in table.schema))
                yield with_partition(setup, table, values.folder) if with_keys else table


def _refusal(setup: Setup, why: str) -> InputError:
    return InputError(
        f"stored rows must change, but others have compacted {setup.folder.url}/{VALUES}, and "
        f"{why}. Nothing has changed. RESTORE the table to a version that a run of daskshap wrote, "
        "or choose another folder, and keep an id in data.keep."
    )
