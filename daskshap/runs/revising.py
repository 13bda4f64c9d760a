"""What a worker does to a stored part whose rows have moved or gone, or whose form has changed."""

import uuid
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, slices
from daskshap.errors import naming
from daskshap.reducers.cells import windows_of
from daskshap.reducers.regrouping import summarise_alike
from daskshap.runs.matching import Fate, hashed
from daskshap.runs.part_rows import PartRows
from daskshap.runs.reconciling import UPDATE, states_after
from daskshap.runs.resummarising import Resummarised, relabelled, resummarised
from daskshap.runs.sighting import index_table, texts
from daskshap.runs.stored_rows import with_partition
from daskshap.scan.pieces import Source
from daskshap.scan.setup import Setup
from daskshap.store.index import described, read_index, write_index
from daskshap.store.names import index_name, summary_name, values_name
from daskshap.store.records import Part, ValuesRecord
from daskshap.store.spills import Spill, unspill
from daskshap.store.staging import ValuesFormat, ValuesWriter, read_values
from daskshap.store.summaries import decode, encode
from daskshap.tables.partitions import partition_path
from daskshap.tables.types import conformed

_GROUP = ("window", "home", "was_absent", "fate")


@dataclass(frozen=True)
class Revision:
    part: Part
    updates: list[Spill]
    leaving: set[tuple[int, int, bool, Fate]]  # the groups and fates whose rows go
    sources: dict[int, Source]  # by home, the files that the table still has
    has_summary: bool
    needs_values: bool  # or only its index changes


class Revised(NamedTuple):
    part: Part | None
    rows_explained: int = 0  # where no values are stored to summarise
    lacking: frozenset[int] = frozenset()  # windows whose summaries could not be made in full


def revise(form: ValuesFormat, spelling: dict[str, str], setup: Setup, task: Revision) -> Revised:
    """`spelling` is that of the stored values."""
    part, view, key = task.part, setup.models[task.part.model], uuid.uuid4().hex
    index = read_index(setup.folder, str(part.index))
    updates = unspill(setup.folder, task.updates, UPDATE)
    rows = _updated(PartRows(setup, part.model, index), updates)
    going = _marked(rows, updates[_are_leaving(updates, task.leaving)])
    refiled = _marked(rows, updates[updates["refiled"]]) & ~going
    changed = going | _marked(rows, updates[updates["recounted"]])
    has_new_label = _marked(rows, updates[updates["relabelled"]])
    has_new_label |= view.stored_layout.label != view.layout.label
    # Metrics can follow new weights, even where attributions cannot.
    if view.stored_layout.weight != view.layout.weight:
        has_new_label |= rows.lie_in(task.sources)
    folders = _Folders(index["folder"])
    # Without their values, rows can neither move nor be summarised again.
    is_lost = folders.among([each.folder for each in part.values if each.state == "lost"])
    windows = windows_of(rows.numbers["time"], setup.layout)
    going |= is_lost & (np.isin(windows, windows[changed]) | refiled.any() | (not task.has_summary))
    if going.all():
        return Revised(None)

    has_returned = (updates["was_absent"] & (updates["fate"] == Fate.FOUND)).any()
    is_alike = summarise_alike(replace(view.stored_layout, label=view.layout.label), view.layout)
    says_otherwise = going.any() or changed.any() or not is_alike
    needs_summary = says_otherwise or not task.has_summary or (part.partial and has_returned)
    is_typed = all(form.is_that_of(each) for each in part.values if each.state != "lost")
    needs_copy = part.values and (going.any() or refiled.any() or not is_typed)
    if needs_summary or needs_copy or has_new_label.any():
        _load_values(setup, part, spelling, folders, rows)
    changes: dict[str, object] = {"index": index_name(key)}
    revised = Revised(None)
    if needs_summary or has_new_label.any():
        remade = (changed | going) if needs_summary else None
        made = _summary(setup, task, rows, ~going, remade, has_new_label)
        setup.folder.write(summary_name(key), encode(made.summary))
        # A total that has this part in it holds, if the summary only had to be repaired.
        new_key = key if says_otherwise or task.has_summary or has_new_label.any() else part.key
        changes |= {"summary": summary_name(key), "partial": made.is_partial, "key": new_key}
        revised = Revised(None, made.rows_explained, made.lacking)
    folders.touch(going)
    for home in np.unique(rows.numbers["home"][refiled]).tolist():
        partition = partition_path(task.sources[home].file.partition)
        folders.move(refiled & (rows.numbers["home"] == home), partition)
    if needs_copy:
        with naming(f"the stored {part.values[0].name}"):
            changes["values"] = _copy_values(setup, part, form, key, rows, folders, ~going)
    index = index_table(folders.column(), rows.notes(), **rows.numbers).filter(~going)
    names = {home.id: home.name for home in part.homes}
    names |= {home: source.file.name for home, source in task.sources.items()}
    part = described(part.model_copy(update=changes), index, setup.layout, names)
    write_index(setup.folder, part, index)
    return revised._replace(part=part)


def _summary(
    setup: Setup,
    task: Revision,
    rows: PartRows,
    staying: Array,
    changed: Array | None,
    has_new_label: Array,
) -> Resummarised:
    """`changed` is None if the stored summary holds, but for labels."""
    part, layout = task.part, setup.models[task.part.model].stored_layout
    old = decode(setup.folder.read(part.summary), layout) if task.has_summary else None
    if changed is None:
        assert old is not None
        made = Resummarised(old, part.partial, frozenset(), 0)
    else:
        made = resummarised(setup, part.model, rows, task.sources, staying, changed, old)
    if has_new_label.any() and (changed is None or made.is_partial):
        summary = relabelled(rows, task.sources, staying, has_new_label, made.summary)
        made = made._replace(summary=summary)
    if rows.layout.label and rows.layout.goal:
        is_renamed = layout.label != rows.layout.label
        unmeasured = _unmeasured(rows, task.sources, is_renamed) & staying & has_new_label
        windows = windows_of(rows.numbers["time"][unmeasured], rows.layout)
        made = made._replace(lacking=made.lacking | set(np.unique(windows).tolist()))
    return made


def _unmeasured(rows: PartRows, sources: dict[int, Source], is_renamed: bool) -> Array:
    """The rows that have a label and no score, or that expired before the job named this label."""
    has_expired = ~rows.lie_in(sources)
    return np.where(np.isnan(rows.labels), has_expired & is_renamed, rows.unscored)


class _Folders:
    """Each row's partition."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        encoded = column.cast(pa.string()).combine_chunks().dictionary_encode()
        self.names: list[str] = encoded.dictionary.to_pylist()
        self.codes = np.asarray(encoded.indices).copy()
        self.touched: set[str] = set()  # those that lose or gain rows

    def among(self, names: list[str]) -> Array:
        return np.isin(self.names, names)[self.codes]

    def touch(self, rows: Array) -> None:
        self.touched.update(self.names[code] for code in np.unique(self.codes[rows]))

    def move(self, rows: Array, to: str) -> None:
        self.touch(rows)
        self.touched.add(to)
        if to not in self.names:
            self.names.append(to)
        self.codes[rows] = self.names.index(to)

    def column(self) -> pa.Array:
        return texts(self.names, self.codes)


def _updated(rows: PartRows, updates: Array) -> PartRows:
    numbers, at = rows.numbers, updates["position"]
    rows.labels[at] = updates["label"]
    for name in ("line", "inputs", "target"):
        numbers[name][at] = updates[name]
    numbers["home"][at] = updates["new_home"]
    numbers["state"][at] = states_after(updates["fate"])
    return rows


def _marked(rows: PartRows, updates: Array) -> Array:
    marked = np.zeros(len(rows), bool)
    marked[updates["position"]] = True
    return marked


def _are_leaving(updates: Array, leaving: set[tuple[int, int, bool, Fate]]) -> Array:
    groups = np.array(list(leaving), np.int64).reshape(-1, len(_GROUP)).T
    return np.isin(hashed(*(updates[name] for name in _GROUP)), hashed(*groups))


def _load_values(
    setup: Setup, part: Part, spelling: dict[str, str], folders: _Folders, rows: PartRows
) -> None:
    tables, count = [], 0
    for values in (each for each in part.values if each.state != "lost"):
        table = read_values(setup.folder, values, spelling)
        tables.append(with_partition(setup, table, values.folder))
        rows.places[folders.among([values.folder])] = count + np.arange(values.rows)
        count += values.rows
    if tables:
        rows.values = pa.concat_tables(tables, promote_options="permissive")


def _copy_values(
    setup: Setup,
    part: Part,
    form: ValuesFormat,
    key: str,
    rows: PartRows,
    folders: _Folders,
    staying: Array,
) -> list[ValuesRecord]:
    lost = {each.folder: each for each in part.values if each.state == "lost"}
    staying_files = [
        each
        for each in part.values
        if each.state == "own" and each.folder not in folders.touched and form.is_that_of(each)
    ]
    intact = {each.folder for each in staying_files}
    with ValuesWriter(setup.folder, form, key, part.model) as writer:
        for folder in (each for each in folders.names if each not in intact):
            chosen = np.flatnonzero(staying & folders.among([folder]))
            if len(chosen) and rows.places[chosen[0]] < 0:
                # Once some of its rows have gone, the old file is of no use even if it is found.
                name = values_name(key, form.fields, folder)
                fewer = ValuesRecord(name=name, rows=len(chosen), state="lost")
                staying_files.append(lost[folder] if lost[folder].rows == len(chosen) else fewer)
                continue
            for batch in slices(len(chosen), setup.batch_rows):
                table = rows.values_of(chosen[batch])
                results = [x for x in table.column_names if x not in setup.data.copied]
                table = conformed(table, form.kept, setup.data.time, setup.data.timezone)
                writer.write(folder, table.select([*form.kept.names, *results]), len(chosen[batch]))
    return writer.records + staying_files
