"""Split the files that others have compacted into the parts' own again, so that rows can change."""

import zlib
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
from daskshap.tables.partitions import partition_of, partition_path
from daskshap.tables.types import conformed, plain, respelt

_PLACE = "\0place"


def unpool(setup: Setup, ledger: Ledger) -> None:
    """Stages each pooled file of ours under its old name. Lines are found by their keys."""
    form, files, wanted = ValuesFormat.of(ledger), ledger.values("pooled"), _wanted(setup, ledger)
    offered = np.concatenate([_offered(setup, ledger, *each) for each in _batches(setup, ledger)])
    places = paired(offered, wanted)
    if len(offered) != len(wanted) or (places == NO_TWIN).any():
        raise _refusal(setup, "another program has changed the kept columns of its rows")
    ends = np.cumsum([each.rows * len(setup.layout.outputs) for each in files])
    with TemporaryDirectory() as scratch:
        done = 0
        for number, (table, _) in enumerate(_batches(setup, ledger)):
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
    """The key of each line of our files, in their order."""
    outputs, keys, contents = np.arange(len(setup.layout.outputs)), [], []
    for part in ledger.parts:
        pooled = [each for each in part.values if each.state == "pooled"]
        if not pooled:
            continue
        index = read_index(setup.folder, str(part.index))
        version = 0 if ledger.columns is None else part.model
        for values in pooled:
            rows = index.filter(pc.equal(index["folder"].cast(pa.string()), values.folder))
            lines = np.asarray(rows["key"]).repeat(len(outputs))
            keys.append(_line_keys(lines, values.folder, version, np.tile(outputs, len(rows))))
            contents.append(row_hashes(rows, ["key", "inputs", "target", "folder"]) + part.model)
    whole = np.concatenate(keys)
    if len(np.unique(whole)) < len(outputs) * len(np.unique(np.concatenate(contents))):
        raise _refusal(setup, "its kept columns do not tell the rows apart")
    return whole


def _offered(setup: Setup, ledger: Ledger, table: pa.Table, folder: str) -> Array:
    """The key of each line of a batch of theirs."""
    keys = keys_in(setup, with_partition(setup, table, folder))[1]
    versions = 0 if ledger.columns is None else np.asarray(table[MODEL_VERSION])
    if len(setup.layout.outputs) == 1:
        return _line_keys(keys, folder, versions, 0)
    names = table["output_name"].cast(pa.string())
    outputs = pc.index_in(names, pa.array(setup.layout.outputs)).fill_null(-1)
    return _line_keys(keys, folder, versions, np.asarray(outputs))


def _line_keys(keys: Array, folder: str, versions: Array | int, outputs: Array | int) -> Array:
    """One row may stand in two partitions, and two models may have explained it."""
    partition = zlib.crc32(partition_path(partition_of(folder)).encode())  # as we spell it
    for each in (partition, versions, outputs):
        keys = hashed(keys, np.full(len(keys), each, np.int64))
    return keys


def _batches(setup: Setup, ledger: Ledger) -> Iterator[tuple[pa.Table, str]]:
    """Each with the folder of its partition."""
    original = {stored: name for name, stored in ledger.spelling.items()}
    for values in ledger.pooled:
        with setup.folder.open(f"{VALUES}/{values.name}") as file:
            for batch in pq.ParquetFile(file).iter_batches():
                table = respelt(pa.table(batch), original)
                table = table.cast(pa.schema((x.name, plain(x.type)) for x in table.schema))
                yield table, values.folder


def _refusal(setup: Setup, why: str) -> InputError:
    return InputError(
        f"stored rows must change, but others have compacted {setup.folder.url}/{VALUES}, and "
        f"{why}. Nothing has changed. RESTORE the table to a version that a run of daskshap wrote, "
        "or choose another folder, and keep an id in data.keep."
    )
