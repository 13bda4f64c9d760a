"""Make an index for each part that has none, because it is damaged or the part is older.

Stored values give each row's time and key. Its inputs are known only if its file is unchanged.
"""

import uuid
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.explainers.explained import Explained
from daskshap.models.targets import targets_of
from daskshap.reducers.cells import times_of, windows_of
from daskshap.reducers.reducer import Batch
from daskshap.reducers.summary import summarise
from daskshap.runs.matching import NO_TWIN, paired
from daskshap.runs.sighting import index_of, index_table, input_hashes, keys_of, texts
from daskshap.runs.stored_rows import bound, keys_in, with_partition
from daskshap.scan.inspection import inspect
from daskshap.scan.pieces import Source, chunks_of, sources_of
from daskshap.scan.setup import FILE_SECONDS, Setup
from daskshap.scan.workers import Workers
from daskshap.store.index import UNKNOWN, RowState, described, write_index
from daskshap.store.migrations.to_3 import stored_rows
from daskshap.store.names import index_name, summary_name
from daskshap.store.records import Part
from daskshap.store.seals import unsealed
from daskshap.store.staging import read_values
from daskshap.store.summaries import decode, encode
from daskshap.tables.files import Table, size_and_date
from daskshap.tables.hashes import number_of
from daskshap.times import within


class _Siblings(NamedTuple):
    """The parts of one file, in its order."""

    parts: list[Part]
    without_summary: set[str]
    source: Source | None


def with_indexes(
    workers: Workers,
    table: Table,
    parts: list[Part],
    without_summary: set[str],
    spelling: dict[str, str],
) -> tuple[list[Part], set[str]]:
    """A part of which nothing is left is left out. Also returns those that lack a summary now."""
    by_file = defaultdict(list)
    for part in parts:
        if part.index is None:
            by_file[part.homes[0].name].append(part)
    if not by_file:
        return parts, without_summary
    files = [file for file in table.files if any(x.origin for x in by_file.get(file.name, []))]
    sources = sources_of(files, inspect(workers, files)[0], workers.setup.needs)
    tasks = [
        _Siblings(own, without_summary.intersection(part.key for part in own), sources.get(name))
        for name, own in by_file.items()
    ]
    found = workers.each(partial(_index, spelling), tasks, _seconds)
    made = {part.key: part for own, _ in found for part in own}
    parts = [made.get(part.key, part) for part in parts if part.index or part.key in made]
    return parts, without_summary.union(*(keys for _, keys in found))


def _seconds(siblings: _Siblings) -> float:
    return sum(FILE_SECONDS + part.rows * 1e-6 for part in siblings.parts)


def _index(spelling: dict[str, str], setup: Setup, task: _Siblings) -> tuple[list[Part], set[str]]:
    made, without_summary, in_file = [], set(), dict[int, _FileRows]()
    for part in task.parts:
        values = {
            x.folder: read_values(setup.folder, x, spelling)
            for x in part.values
            if x.state == "own"
        }
        has_summary = part.key not in task.without_summary
        with unsealed(setup.folder.read(part.summary) if has_summary else b"{}") as (content, _):
            inputs = stored_rows(content)
        if inputs is not None:
            index = _of_inputs(setup, part, inputs)
            if summary := _summary_of_inputs(setup, part, inputs, index, list(values.values())):
                part = part.model_copy(update={"summary": summary})
            else:
                without_summary.add(part.key)
        elif values and len(values) == len(part.values):
            index = _of_values(setup, part, values)
        elif has_summary:
            index = _of_summary(setup, part)
        else:
            continue
        names = {_unknown_home(part): part.homes[0].name}
        if task.source and _is_as_it_was(part, task.source):
            with suppress(InputError):  # it has lost a column of that model's
                if part.model not in in_file:
                    in_file[part.model] = _FileRows(setup, task.source, part)
                index = in_file[part.model].filled(index)
                names[task.source.record.home] = task.source.file.name
        part = described(part, index, setup.layout, names)
        part = part.model_copy(update={"index": index_name(uuid.uuid4().hex), "origin": None})
        write_index(setup.folder, part, index)
        made.append(part)
    return made, without_summary


def _unknown_home(part: Part) -> int:
    return number_of(part.homes[0].name)


def _index_table(setup: Setup, part: Part, folders: pa.Array, **known: Array) -> pa.Table:
    has_rows = any(home.has_rows for home in part.homes)
    blank = {
        "target": np.nan if setup.needs_labels else 0,
        "home": _unknown_home(part),
        "state": RowState.PRESENT if has_rows else RowState.ABSENT,
    }
    return index_table(folders, {}, **blank | known)


def _folders(part: Part) -> pa.Array:
    sizes = [each.rows for each in part.values] or [part.rows]
    names = [each.folder for each in part.values] or [""]
    return texts(names, np.repeat(np.arange(len(sizes)), sizes))


def _of_values(setup: Setup, part: Part, values: dict[str, pa.Table]) -> pa.Table:
    outputs = len(setup.layout.outputs)
    found = [keys_in(setup, with_partition(setup, x, folder)) for folder, x in values.items()]
    times, keys = (np.concatenate(each)[::outputs] for each in zip(*found, strict=True))
    return _index_table(setup, part, _folders(part), time=times, key=keys)


def _of_summary(setup: Setup, part: Part) -> pa.Table:
    layout = setup.models[part.model].stored_layout
    rows = decode(setup.folder.read(part.summary), layout).rows_by_window()
    return _index_table(
        setup, part, _folders(part), time=np.repeat(list(rows), list(rows.values()))
    )


def _of_inputs(setup: Setup, part: Part, inputs: pa.Table) -> pa.Table:
    times = times_of(inputs, setup.layout, len(inputs))
    known = {"time": times, "key": keys_of(setup, inputs, times)}
    with suppress(InputError, KeyError):
        if setup.needs_labels:
            labels = inputs[setup.task.label].combine_chunks()
            known["target"] = targets_of(setup.task.method.game.model, labels)
        known["inputs"] = input_hashes(inputs, setup.models[part.model].inputs)
    return _index_table(setup, part, _folders(part), **known)


def _summary_of_inputs(
    setup: Setup, part: Part, inputs: pa.Table, index: pa.Table, values: list[pa.Table]
) -> str | None:
    if not values:
        return None
    view = setup.models[part.model]
    layout = view.stored_layout
    explained = Explained.of_table(values[0], layout.players, len(layout.outputs))
    rows = bound(setup, part.model, inputs, np.nan_to_num(np.asarray(index["target"])))
    summary = summarise(Batch(None, layout, rows, explained, inputs.select(layout.columns)))
    setup.folder.write(name := summary_name(uuid.uuid4().hex), encode(summary))
    return name


def _is_as_it_was(part: Part, source: Source) -> bool:
    origin, record, file = part.origin, source.record, source.file
    if origin is None or (origin.dialect, origin.labels) != (record.dialect, record.labels):
        return False
    has_same_rows = file.deleted is None or file.view in origin.stamp
    return has_same_rows and size_and_date(origin.stamp) == size_and_date(record.stamp)


class _FileRows:
    """The index of the rows that were taken from a file. Its parts draw on it in turn."""

    def __init__(self, setup: Setup, source: Source, part: Part) -> None:
        assert part.origin is not None
        self._layout, inputs = setup.layout, setup.models[part.model].inputs
        stop = source.record.pieces[-1][1]
        tables = []
        for whole in chunks_of(setup, source, setup.needs_of(part.model), 0, stop):
            chunk = whole.where(within(whole.times, part.origin.period) & ~np.isnan(whole.targets))
            tables.append(index_of(setup, [chunk], chunk.table, inputs))
        self._index = pa.concat_tables(tables)

    def filled(self, index: pa.Table) -> pa.Table:
        """Equal keys pair up in their order. Without keys, the rows of a window do."""
        if np.asarray(index["key"])[0] == UNKNOWN:
            own, theirs = (
                windows_of(np.asarray(x["time"]), self._layout) for x in (index, self._index)
            )
        else:
            own, theirs = (np.asarray(each["key"]) for each in (index, self._index))
        twins = paired(own, theirs)
        places = np.where(twins == NO_TWIN, len(theirs) + np.arange(len(own)), twins)
        filled = pa.concat_tables([self._index, index], promote_options="default").take(places)
        self._index = self._index.filter(~np.isin(np.arange(len(theirs)), twins))
        return filled.set_column(filled.column_names.index("folder"), "folder", index["folder"])
