"""A job's method, from its model, its background and the first rows of its table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.config.job import Job
from daskshap.config.options import Options
from daskshap.config.sections import Dialect
from daskshap.errors import InputError, listing, naming
from daskshap.explainers.doubts import require_fractions
from daskshap.explainers.method import Method
from daskshap.explainers.setup import make_game, read_model
from daskshap.explainers.trial import tried_method
from daskshap.logs import log
from daskshap.models.columns import numbers
from daskshap.models.model import SETTLING_ROWS, Model
from daskshap.models.schema import Feature, Schema
from daskshap.models.sources.source import Source
from daskshap.models.tabular import arrow_column
from daskshap.models.vectors import UnknownWidths, widths_in
from daskshap.retries import retried
from daskshap.tables.background import read_background
from daskshap.tables.files import Table
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need, Needs, feature_needs

_TRIED_ROWS = 200


@retried
def job_method(job: Job, table: Callable[[], Table], source: Source) -> Method:
    """It asks for the table only if the model leaves something open, since a service has none."""
    model = _read(job, table, source)
    if model.schema.features and not model.schema.named and not job.data.features:
        raise InputError(
            f"the model has no names for its {len(model.schema.features)} features. List their "
            "columns, in training order, in data.features (--features)."
        )
    if any(x.fills_by_type for x in model.schema.features) and table().files[0].is_sequential:
        job = _with_types_of_csv(job, model, table())
        model = _read(job, table, source)
    if model.settle:
        model = _settled(job, model, table())
    background, offered, features = _background(job, model)
    game_of = partial(
        make_game, background=background, options=job.explainer, features=features, offered=offered
    )
    return tried_method(source, model, background, game_of)


def _read(job: Job, table: Callable[[], Table], source: Source) -> Model:
    read = partial(read_model, source, job.explainer, bool(job.explainer.background))
    with naming(job.model.source or "the model"):
        try:
            return read()
        except UnknownWidths:
            return read(_widths(table(), job.data))


def _with_types_of_csv(job: Job, model: Model, table: Table) -> Job:
    """Such a file does not say whether its whole numbers are integers, unless some are not."""
    names = [each.name for each in model.schema.features if each.fills_by_type]
    rows = first_rows(table, dict.fromkeys(names, Need("number", "the model's feature")), job.data)
    for name in names if rows else ():
        require_fractions(name, numbers(arrow_column(rows, names.index(name)), Feature(name)))
    return job.model_copy(update={"explainer": job.explainer.model_copy(update={"integers": []})})


@retried
def first_rows(table: Table, needs: Needs, dialect: Dialect) -> pa.Table | None:
    parts: list[pa.Table] = []
    for file in table.files:
        # A bad file is reported, or skipped, when its turn comes.
        with suppress(InputError), open_reader(file, dialect) as reader:
            reader.learn(needs)
            parts += reader.batches(needs, stop=SETTLING_ROWS)
        if sum(map(len, parts)) >= SETTLING_ROWS:
            break
    alike = [part for part in parts if part.schema == parts[0].schema]
    return pa.concat_tables(alike) if alike else None


@retried
def needs_of_features(schema: Schema, table: Table, dialect: Dialect) -> Needs:
    """A table may have a vector of features as one column, or as one for each."""
    columns: set[str] = set()
    for file in table.files if any(each.element for each in schema.features) else ():
        with suppress(InputError), open_reader(file, dialect) as reader:
            columns = set(reader.own)
            break
    return feature_needs(schema, columns)


def _widths(table: Table, dialect: Dialect) -> dict[str, int]:
    for file in table.files:
        with suppress(InputError), open_reader(file, dialect) as reader:
            needs = dict.fromkeys(reader.own, Need("any", "the model's feature"))
            reader.learn(needs)
            for rows in reader.batches(needs, 1000):
                return widths_in(rows)
    return {}


def _settled(job: Job, model: Model, table: Table) -> Model:
    """The table's first rows decide what the model leaves open about its columns."""
    model = replace(model, schema=model.schema.called(job.data.features))
    needs = dict.fromkeys(model.schema.names, Need("any", "the model's feature"))
    rows = first_rows(table, needs, job.data)
    with naming(job.data.source):
        return model.settled(rows) if rows else model


def _background(job: Job, model: Model) -> tuple[pa.Table | None, int | None, list[str] | None]:
    """The rows, how many there were before sampling, and the features if the model lacks names."""
    options, features, schema = job.explainer, job.data.features, model.schema
    if options.background is None:
        return None, None, features
    table = list_table(options.background)
    if not schema.features:
        features = features or _likely_features(job, model, table)
        needs = dict.fromkeys(features, Need("any", "the model's feature"))
    else:
        needs = needs_of_features(schema.called(features), table, job.data)
    if options.background_weights:
        needs[options.background_weights] = Need("number", "background_weights")
    return *read_background(table, needs, job.data, options.background_rows, options.seed), features


def _likely_features(job: Job, model: Model, background: Table) -> list[str]:
    """A function takes the background's columns; less the ids, if that is a copy of the table."""
    file, data = background.files[0], job.data
    with naming(str(file)), open_reader(file, data) as reader:
        stored = dict.fromkeys([*file.declared, *reader.columns])
    others = {job.explainer.background_weights, job.explainer.offset}
    names = [x for x in stored if x and not x.startswith("__index_level_") and x not in others]
    aside = {*data.copied, *filter(None, [data.label, data.weight])}
    features = [name for name in names if name not in aside or not aside.issubset(stored)]
    if features != names:
        _require_unused(job, model, background, names, features)
    log.info(f"The model's features are {listing(features, 20)}; data.features changes that.")
    return features


def _require_unused(
    job: Job, model: Model, background: Table, names: list[str], features: list[str]
) -> None:
    """A kept column may be a feature too, which a model need not complain of lacking."""
    rows = first_rows(background, dict.fromkeys(names, Need("any", "the column")), job.data)
    if not rows:
        return

    def answers(columns: list[str]) -> Array:
        game = make_game(model, rows.select(columns)[:_TRIED_ROWS], Options(), None)
        assert game.background is not None
        return game.model.predict(game.background.rows)

    try:
        with_all, without = answers(names), answers(features)
    except InputError:
        return  # either it cannot take the others, or it will soon say what it lacks
    if with_all.shape != without.shape or not np.allclose(with_all, without, 1e-6, 0):
        aside = [name for name in names if name not in features]
        raise InputError(
            f"the model predicts otherwise if it also gets {listing(aside)}, which the job keeps. "
            "List the columns that it takes in data.features (--features)."
        )
