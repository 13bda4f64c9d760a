"""A job's method, from its model, its background and the first rows of its table."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from daskshap.errors import InputError, listing, naming
from daskshap.explainers.choice import choose_method
from daskshap.explainers.method import Method
from daskshap.explainers.setup import make_game, read_model
from daskshap.job import Job
from daskshap.logs import log
from daskshap.models.model import SETTLING_ROWS, Model
from daskshap.models.schema import Schema
from daskshap.models.sources.source import Source
from daskshap.models.vectors import UnknownWidths, widths_in
from daskshap.sections import Dialect
from daskshap.tables.background import read_background
from daskshap.tables.files import Table
from daskshap.tables.formats import open_reader
from daskshap.tables.listing import list_table
from daskshap.tables.reader import Need, Needs, feature_needs


def job_method(job: Job, table: Table, source: Source, sampled: bool) -> Method:
    read = partial(read_model, source, job.explainer, bool(job.explainer.background))
    with naming(job.model.source or "the model"):
        try:
            model = read(sampled=sampled)
        except UnknownWidths:
            model = read(_widths(table, job.data))
    if model.schema.features and not model.schema.named and not job.data.features:
        raise InputError(
            f"the model has no names for its {len(model.schema.features)} features. List their "
            "columns, in training order, in data.features (--features)."
        )
    if model.settle:
        model = _settled(job, model, table)
    background, offered, features = _background(job, model)
    return choose_method(make_game(model, background, job.explainer, features, offered=offered))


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
    parts: list[pa.Table] = []
    for file in table.files:
        # A bad file is reported, or skipped, when its turn comes.
        with suppress(InputError), open_reader(file, job.data) as reader:
            reader.learn(needs)
            parts += reader.batches(needs, stop=SETTLING_ROWS)
        if sum(map(len, parts)) >= SETTLING_ROWS:
            break
    alike = [part for part in parts if part.schema == parts[0].schema]
    with naming(job.data.source):
        return model.settled(pa.concat_tables(alike)) if alike else model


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
        needs = needs_of_features(schema.called(features), table, job.data)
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
