"""A job made ready: its model and background loaded, and everything that workers need."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap import times
from daskshap.engines.user_code import UserCode
from daskshap.errors import InputError, TableError, listing, naming
from daskshap.explainers.choice import choose_method
from daskshap.explainers.game import Game
from daskshap.explainers.setup import make_game, read_model
from daskshap.job import DataSection, Job
from daskshap.logs import log
from daskshap.models.model import SETTLING_ROWS, Model
from daskshap.models.schema import Schema
from daskshap.pipeline.loading import load_model
from daskshap.reducers.layout import Layout
from daskshap.store.names import output_folder
from daskshap.store.staging import Staging
from daskshap.tables.background import read_background
from daskshap.tables.files import Table
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need, Needs, feature_needs
from daskshap.task import Task

TASK_SECONDS = 3  # of work in a piece, and in a shard
TINY_SECONDS = 0.02  # of work in a tiny piece
FILE_SECONDS = 0.01  # to open, summarise and stage one, however small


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

    @property
    def batch_rows(self) -> int:
        return int(np.clip(2**22 // self.layout.series, 1, 32768))

    @property
    def row_seconds(self) -> float:
        """A guess that is the same on every machine, so that pieces are too."""
        every_pair = self.layout.pairs is not None and not self.layout.interaction_rows
        kernel = self.task.method.cost * (4 if every_pair else 1)
        return float(kernel + 30 * self.layout.series) / 1e9

    @property
    def tiny_rows(self) -> int:
        """A piece with no more stores its rows: they are quickly explained again, for a summary."""
        if self.task.method.calls_per_row:
            return 0
        return min(self.layout.sample_rows, int(TINY_SECONDS / self.row_seconds))

    def reason_to_skip(self, error: InputError) -> str:
        """Raises the error, unless the job skips bad files and the fault is one file's."""
        if self.data.on_error == "fail" or isinstance(error, TableError):
            raise error
        return str(error)


def prepare(job: Job, table: Table) -> PreparedJob:
    data = job.data
    fitted, content, code = load_model(job.model)
    model = read_model(fitted, job.explainer)
    if model.schema.features and not model.schema.named and not data.features:
        raise InputError(
            f"the model has no names for its {len(model.schema.features)} features. List their "
            "columns, in training order, in data.features (--features)."
        )
    if model.settle:
        model = _settled(job, model, table)
    background, offered, features = _background(job, model)
    method = choose_method(make_game(model, background, job.explainer, features, offered=offered))
    layout = Layout.of(method, data, job.reduce)
    task = Task(method, [*data.copied, *table.files[0].partition], layout, data.label)
    needs = _needs(job, method.game.model.schema)
    period = times.period(data.start, data.end, data.timezone) if data.start or data.end else None
    staging = Staging(output_folder(job.output.path))
    settings = _settings(job, method.game, layout, content)
    stored = (staging, job.output.values, settings)
    return PreparedJob(task, layout, data, needs, period, *stored, code)


def _settled(job: Job, model: Model, table: Table) -> Model:
    """The table's first rows decide what the model leaves open about its columns."""
    model = replace(model, schema=_named(model.schema, job.data.features))
    needs = dict.fromkeys(model.schema.names, Need("any", "the model's feature"))
    parts: list[pa.Table] = []
    for file in table.files:
        # A bad file is reported, or skipped, when its turn comes.
        with suppress(InputError), open_reader(file, job.data) as reader:
            reader.learn(needs)
            parts += reader.batches(needs, stop=SETTLING_ROWS)
        if sum(map(len, parts)) >= SETTLING_ROWS:
            break
    alike = [part for part in parts if part.schema == parts[0].schema]
    with naming(job.data.path):
        return model.settled(pa.concat_tables(alike)) if alike else model


def _named(schema: Schema, features: list[str] | None) -> Schema:
    if features and (not schema.named or sorted(features) != sorted(schema.names)):
        return schema.renamed(features)
    return schema


def _background(job: Job, model: Model) -> tuple[pa.Table | None, int | None, list[str] | None]:
    """The rows, how many there were before sampling, and the features if the model lacks names."""
    options, features, schema = job.explainer, job.data.features, model.schema
    if options.background is None:
        return None, None, features
    table = list_table(options.background)
    if not schema.features:
        features = features or _likely_features(job, table)
        needs = dict.fromkeys(features, Need("any", "the model's feature"))
    else:
        needs = feature_needs(_named(schema, features))
    if options.background_weights:
        needs[options.background_weights] = Need("number", "background_weights")
    return *read_background(table, needs, job.data, options.background_rows, options.seed), features


def _likely_features(job: Job, background: Table) -> list[str]:
    """A function takes the background's columns; less the ids, if that is a copy of the table."""
    file, data = background.files[0], job.data
    with naming(str(file)), open_reader(file, data) as reader:
        names = [name for name in reader.own if name and not name.startswith("__index_level_")]
    aside = {*data.copied, *filter(None, [data.label])}
    aside = aside if aside.issubset([*names, *file.partition]) else set()
    others = {*aside, job.explainer.background_weights, job.explainer.offset}
    features = [name for name in names if name not in others]
    log.info(f"The model's features are {listing(features, 20)}; data.features changes that.")
    return features


def _needs(job: Job, schema: Schema) -> Needs:
    data = job.data
    needs = dict.fromkeys(data.keep, Need("kept", "data.keep's"))
    needs |= dict.fromkeys(job.reduce.by, Need("segment", "reduce.by's"))
    if data.label:
        needs[data.label] = Need("any", "data.label")
    if job.explainer.offset:
        needs[job.explainer.offset] = Need("number", "explainer.offset")
    needs |= feature_needs(schema)
    if data.time:
        needs[data.time] = Need("time", "data.time")
    return needs


def _settings(job: Job, game: Game, layout: Layout, content: bytes) -> dict[str, Any]:
    background = game.background
    if job.model.callable and background:  # it may load weights that its source does not show
        content += game.model.predict(background.rows[:64]).astype(np.float32).tobytes()
    # Defaults are left out, so that a new option does not make older results look changed.
    aside = {"background", "threads", "memory_mb"}
    options = game.options.model_dump(mode="json", exclude_defaults=True, exclude=aside)
    if np.isnan(game.options.missing or 0):  # which only says that there is no such number
        del options["missing"]
    settings = {
        "model": hashlib.sha256(content).hexdigest(),
        "explainer.background": background.digest() if background else None,
        **{f"explainer.{key}": value for key, value in options.items()},
        "data.features": layout.features,
        "data.keep": job.data.keep,
        "data.time": layout.time,
        "data.timezone": layout.timezone if layout.time else None,
        "data.label": job.data.label if game.options.scale == "loss" else None,
        "reduce.window": layout.window,
        "reduce.by": layout.by,
        "reduce.interactions": layout.pairs is not None,
        "reduce.interaction_rows": layout.interaction_rows,
        "output.values": job.output.values,
    }
    return {key: value for key, value in settings.items() if value is not None}
