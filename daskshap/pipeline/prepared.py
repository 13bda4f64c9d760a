"""A job made ready: its model and background loaded, and everything that workers need."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskshap import times
from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, TableError, naming
from daskshap.explainers.choice import build_method
from daskshap.explainers.description import fingerprint_of
from daskshap.explainers.game import Game
from daskshap.explainers.method import Method
from daskshap.explainers.reasons import Reasoner
from daskshap.config.job import Job
from daskshap.models.model import Model
from daskshap.models.schema import Schema
from daskshap.models.sources.source import Source
from daskshap.models.targets import targets_of
from daskshap.pipeline.job_method import job_method, needs_of_features
from daskshap.pipeline.loading import load_model
from daskshap.pipeline.recognition import origin_of, stored_model
from daskshap.reducers.layout import Layout
from daskshap.config.sections import DataSection
from daskshap.store.delta import delta_names
from daskshap.store.names import output_folder
from daskshap.store.reading import FinishedRun
from daskshap.store.staging import Staging
from daskshap.tables.files import DataFile, Table
from daskshap.tables.labels import LabelTable
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need, Needs
from daskshap.tables.text import Role
from daskshap.task import Task

TASK_SECONDS = 3  # of work in a piece, and in a shard
TINY_SECONDS = 0.02  # of work in a tiny piece
FILE_SECONDS = 0.01  # to open, summarise and stage one, however small
_JOINED_LABEL = "__label__"


class EarlierModel(NamedTuple):
    """What is left of a model whose results are kept."""

    layout: Layout
    schema: Schema
    needs: Needs


@dataclass(frozen=True)
class PreparedJob:
    task: Task
    layout: Layout
    data: DataSection
    needs: Needs
    period: times.Period | None
    staging: Staging
    stores_values: bool
    settings: dict[str, Any]  # all that a stored result depends on, besides its input
    code: UserCode
    origin: dict[str, Any]  # of the model
    labels: LabelTable | None = None
    version: int = 1  # of the model, among the folder's
    earlier: dict[int, EarlierModel] = field(default_factory=dict)

    def layout_of(self, version: int) -> Layout:
        return self.layout if version == self.version else self.earlier[version].layout

    @property
    def own_label(self) -> str | None:
        """The column whose nulls leave a row for later, if the labels are among the rows."""
        is_loss = self.task.method.game.options.scale == "loss"
        return self.data.label if is_loss else None

    @property
    def label_column(self) -> str | None:
        return _JOINED_LABEL if self.labels else self.data.label

    @property
    def lenient(self) -> DataSection:
        """For a look at files whose faults are not to fail the run."""
        return self.data.model_copy(update={"on_error": "skip"})

    def stamp_of(self, file: DataFile) -> str:
        """Changes whenever the file's rows or their labels may have."""
        return f"{file.version} {self.labels.version}" if self.labels else file.version

    @property
    def batch_rows(self) -> int:
        return int(np.clip(2**22 // self.layout.series, 1, 32768))

    @property
    def row_seconds(self) -> float:
        """A guess that is the same on every machine, so that pieces are too."""
        kernel = self.task.method.cost * (4 if self._pairs_of_every_row else 1)
        return float(kernel + 30 * self.layout.series) / 1e9

    @property
    def tiny_rows(self) -> int:
        """A piece with no more stores its rows: they are quickly explained again, for a summary.

        Once their model is gone, their stored values must do in its place.
        """
        reasoner = self.task.reasoner
        stores_all = self.stores_values and not (reasoner and reasoner.settings.only)
        if self.task.method.calls_per_row or self._pairs_of_every_row or not stores_all:
            return 0
        return min(self.layout.sample_rows, int(TINY_SECONDS / self.row_seconds))

    @property
    def _pairs_of_every_row(self) -> bool:
        return self.layout.pairs is not None and not self.layout.interaction_rows

    def reason_to_skip(self, error: InputError) -> str:
        """Raises the error, unless the job skips bad files and the fault is one file's."""
        if self.data.on_error == "fail" or isinstance(error, TableError):
            raise error
        return str(error)


def prepare(job: Job, table: Table, period: times.Period | None, overwrite: bool) -> PreparedJob:
    data = job.data
    source, code = load_model(job.model)
    staging = Staging(output_folder(job.output.path))
    sampled = not overwrite and _was_sampled(job, source, staging)
    method = job_method(job, table, source, sampled)
    origin = origin_of(method, source)
    known = stored_model(staging.folder, method, origin)
    if known and not overwrite:
        method = _with_stored_names(method, known)
    layout = Layout.of(method, data, job.reduce)
    reasoner = Reasoner.of(job.reasons, method.game.players) if job.reasons else None
    labels = _label_table(job, method.game.model)
    label = _JOINED_LABEL if labels else data.label
    task = Task(method, [*data.copied, *table.files[0].partition], layout, label, reasoner)
    needs = _needs(job, table, method.game.model.schema)
    model_hash = known["model_hash"] if known else fingerprint_of(method)
    settings = _settings(job, method.game, layout, model_hash)
    if job.output.format == "delta":
        staging = replace(staging, spelling=delta_names(task.empty_values().column_names))
        settings |= {"output.format": "delta"} if staging.spelling else {}
    stored = (staging, job.output.values, settings)
    return PreparedJob(task, layout, data, needs, period, *stored, code, origin, labels)


def _with_stored_names(method: Method, stored: dict[str, Any]) -> Method:
    """A folder goes on with the names of a black box's outputs that it began with."""
    game, names = method.game, stored["outputs"]
    renamed = names != game.output_names and len(names) == len(game.outputs)
    if not renamed or game.model.form is not None or game.options.scale == "loss":
        return method
    outputs = list(game.model.outputs)
    for at, name in zip(game.outputs, names, strict=True):
        outputs[at] = name
    return build_method(replace(game, model=replace(game.model, outputs=tuple(outputs))))


def _label_table(job: Job, model: Model) -> LabelTable | None:
    if job.labels is None:
        return None
    with naming("labels.path"):
        files = list_table(job.labels.path).files
    role: Role = "any" if model.classes else "number"
    encode = partial(targets_of, model)
    return LabelTable(files, job.labels.key, job.labels.column, job.data, encode, role)


def _was_sampled(job: Job, source: Source, staging: Staging) -> bool:
    """Whether the folder has sampled values of this model, which exact ones must not join."""
    if job.explainer.method != "auto" or job.explainer.background is None:
        return False
    run = FinishedRun.if_whole(staging.folder)
    if run is None or run.manifest["settings"].get("explainer.method") != "kernelshap":
        return False
    # A callable's hash also covers its predictions, which are not known yet.
    return bool(
        job.model.callable or (source.digest and run.manifest["model_file"] == source.digest)
    )


def _needs(job: Job, table: Table, schema: Schema) -> Needs:
    data = job.data
    needs = dict.fromkeys(data.keep, Need("kept", "data.keep's"))
    needs |= dict.fromkeys(job.reduce.by, Need("segment", "reduce.by's"))
    if data.label:
        needs[data.label] = Need("any", "data.label")
    if job.explainer.offset:
        needs[job.explainer.offset] = Need("number", "explainer.offset")
    needs |= needs_of_features(schema, table, data)
    if data.time:
        needs[data.time] = Need("time", "data.time")
    return needs


def _settings(job: Job, game: Game, layout: Layout, model_hash: str) -> dict[str, Any]:
    background = game.background
    # Defaults are left out, so that a new option does not make older results look changed.
    aside = {"background", "threads", "memory_mb"}
    options = game.options.model_dump(mode="json", exclude_defaults=True, exclude=aside)
    if np.isnan(game.options.missing or 0):  # which only says that there is no such number
        del options["missing"]
    if options.get("offset") is False:  # likewise
        del options["offset"]
    if options.get("integers") == []:
        del options["integers"]
    settings = {
        "model": model_hash,
        "explainer.background": background.digest() if background else None,
        **{f"explainer.{key}": value for key, value in options.items()},
        "data.features": layout.features,
        "data.keep": job.data.keep,
        "data.time": layout.time,
        "data.timezone": layout.timezone if layout.time else None,
        "data.label": job.data.label if game.options.scale == "loss" else None,
        "labels.key": job.labels and job.labels.key,
        "labels.column": job.labels and job.labels.column,
        **{f"reasons.{key}": value for key, value in job.reasons or ()},
        "reduce.window": layout.window,
        "reduce.by": layout.by,
        "reduce.interactions": layout.pairs is not None,
        "reduce.interaction_rows": layout.interaction_rows,
        "output.values": job.output.values,
    }
    return {key: value for key, value in settings.items() if value is not None}
