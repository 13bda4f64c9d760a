"""All that a worker needs to read a table's rows and explain them."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskshap.config.job import Job
from daskshap.config.sections import DataSection, columns_in
from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, TableError, naming
from daskshap.explainers.method import Method
from daskshap.models.model import Model
from daskshap.models.schema import Schema
from daskshap.models.targets import targets_of, weights_of
from daskshap.reducers.layout import Layout
from daskshap.reducers.segments import Bins, bins_for, may_be_cut
from daskshap.scan.method import first_rows, needs_of_features
from daskshap.storage import Folder
from daskshap.tables.files import Table
from daskshap.tables.labels import LabelTable
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need, Needs
from daskshap.tables.text import Role
from daskshap.task import Task
from daskshap.times import Period

TASK_SECONDS = 3  # of work in a piece, and in a shard
FILE_SECONDS = 0.01  # to open one, however small
_JOINED_LABEL = "__label__"
_SEGMENT = Need("segment", "reduce.by's")
_WEIGHT = Need("number", "data.weight")


class ModelView(NamedTuple):
    """How a version of the model sees rows, which is known even when the model is gone."""

    layout: Layout
    stored_layout: Layout  # that of its summaries so far
    schema: Schema
    inputs: Needs  # the columns on which its values depend


@dataclass(frozen=True)
class Setup:
    task: Task
    layout: Layout
    data: DataSection
    needs: Needs
    period: Period | None
    labels: LabelTable | None
    folder: Folder  # which the driver and all workers can reach
    code: UserCode
    version: int = 1  # of the model, among the folder's
    models: dict[int, ModelView] = field(default_factory=dict)  # all of those

    @classmethod
    def of(
        cls,
        job: Job,
        table: Table,
        period: Period | None,
        method: Method,
        code: UserCode,
        folder: Folder,
        manifest: dict[str, Any],
    ) -> "Setup":
        """`manifest` is the last run's, or empty."""
        bins = _bins(job, table, method.game.model.schema, manifest.get("bins", {}))
        layout = Layout.of(method, job.data, job.reduce.model_copy(update={"bins": bins}))
        layout = replace(layout, weight_unit=_weight_unit(job, table, manifest))
        layout = replace(layout, label=job.labels.column) if job.labels else layout
        labels = _label_table(job, method.game.model)
        kept = [*job.data.copied, *table.files[0].partition]
        task = Task(method, kept, layout, _JOINED_LABEL if labels else job.data.label)
        needs = _needs(job, table, method.game.model)
        return cls(task, layout, job.data, needs, period, labels, folder, code)

    @property
    def needs_labels(self) -> bool:
        """Whether a row waits for its label before it is explained."""
        return self.task.method.game.options.scale == "loss"

    @property
    def batch_rows(self) -> int:
        return int(np.clip(2**22 // self.layout.series, 1, 32768))

    @property
    def row_seconds(self) -> float:
        """A guess that is the same on every machine, so that pieces are too."""
        all_pairs = self.layout.pairs is not None and not self.layout.interaction_rows
        kernel = self.task.method.cost * (4 if all_pairs else 1)
        return float(kernel + 30 * self.layout.series) / 1e9

    def needs_of(self, version: int | None) -> Needs:
        """With another version's inputs in place of today's, or with none."""
        if version == self.version:
            return self.needs
        shared = {
            *self.data.copied,
            *self.layout.segment_columns,
            self.data.label,
            self.data.weight,
        }
        others = {name: need for name, need in self.needs.items() if name in shared}
        timed = {self.data.time: self.needs[self.data.time]} if self.data.time else {}
        return others | ({} if version is None else self.models[version].inputs) | timed

    def reason_to_skip(self, error: InputError) -> str:
        """Raises the error, unless the job skips bad files and the fault is one file's."""
        if self.data.on_error == "fail" or isinstance(error, TableError):
            raise error
        return str(error)


def _label_table(job: Job, model: Model) -> LabelTable | None:
    if job.labels is None:
        return None
    with naming("labels.path"):
        files = list_table(job.labels.path).files
    role = _label_role(model) if model.classes else "number"
    encode = partial(targets_of, model)
    return LabelTable(files, job.labels.key, job.labels.column, job.data, encode, role)


def _label_role(model: Model) -> Role:
    """Classes that are text stay text, even if they read as numbers or truth values."""
    return "label" if any(isinstance(each, str) for each in model.classes) else "any"


def _weight_unit(job: Job, table: Table, manifest: dict[str, Any]) -> float:
    """The mean weight of the table's first rows. It lasts, as edges do."""
    if (name := job.data.weight) is None:
        return 1.0
    if name == manifest.get("weight"):
        return float(manifest["weight_unit"])
    with suppress(InputError):  # a bad weight is refused later, with its file's name
        if rows := first_rows(table, {name: _WEIGHT}, job.data):
            return float(weights_of(rows[name].combine_chunks(), name).mean()) or 1.0
    return 1.0


def _bins(job: Job, table: Table, schema: Schema, stored: Bins) -> Bins:
    """Edges last: only a column that the folder does not know yet is cut by the table's rows."""
    bins = {**stored, **job.reduce.bins}
    columns = columns_in(job.reduce.by)
    new = may_be_cut((name for name in columns if name not in bins), schema)
    if new and (rows := first_rows(table, dict.fromkeys(new, _SEGMENT), job.data)):
        bins |= bins_for(rows)
    return {name: bins.get(name, []) for name in columns}


def _needs(job: Job, table: Table, model: Model) -> Needs:
    data = job.data
    needs = dict.fromkeys(data.keep, Need("kept", "data.keep's"))
    needs |= dict.fromkeys(columns_in(job.reduce.by), _SEGMENT)
    if data.weight:
        needs[data.weight] = _WEIGHT
    if data.label:
        needs[data.label] = Need(_label_role(model), "data.label")
    if job.explainer.offset:
        needs[job.explainer.offset] = Need("number", "explainer.offset")
    needs |= needs_of_features(model.schema, table, data)
    if data.time:
        needs[data.time] = Need("time", "data.time")
    return needs
