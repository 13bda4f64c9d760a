"""From what a user hands over, to a complete and checked game."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from daskshap.arrays import Array
from daskshap.errors import InputError, listing, naming, suggestion
from daskshap.explainers.background import Background
from daskshap.explainers.game import Game
from daskshap.explainers.players import Players
from daskshap.models import links
from daskshap.models.binding import bind, learn_types, refuse_unseen
from daskshap.models.importers import Request, import_model, library_of
from daskshap.models.model import Model, Obstacle, output_names, outputs_of
from daskshap.models.rows import Rows
from daskshap.models.schema import LEFT_OUT, Feature, Schema, find_columns
from daskshap.models.sources.source import Source
from daskshap.models.tabular import arrow_column, as_table, column_names
from daskshap.models.vectors import unpacked
from daskshap.options import Options

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000

_BEGUN = Obstacle(
    "the output folder was begun that way", "--overwrite, or a new folder, gives exact values."
)


def read_model(
    source: Source,
    options: Options,
    background: bool,
    widths: dict[str, int] | None = None,
    sampled: bool = False,
) -> Model:
    """`background` says whether there is one, and `sampled` that earlier results were sampled."""
    fitted = source.fitted
    if callable(fitted) and not library_of(fitted) and not hasattr(fitted, "predict"):
        return _function(fitted, options)
    categories = {name: tuple(labels) for name, labels in options.categories.items()}
    sampling = _BEGUN if sampled else _sampling_asked(options)
    request = Request(categories, options.scale == "raw", background, sampling, widths)
    model = import_model(fitted, request)
    schema = _signed(model.schema, source.signature)
    model = replace(model, schema=schema, notes=model.notes | source.notes)
    if options.scale != "raw" and model.probabilities:
        why = "its probabilities are not a function of its margin that daskshap knows"
        obstacle = (
            model.obstacle if model.form is None else Obstacle(why, "scale = 'raw' is exact.")
        )
        model = replace(model, call=model.probabilities, link=links.PROBABILITY)
        return replace(model, form=None, obstacle=obstacle)
    return model


def _signed(schema: Schema, signature: dict[str, Any]) -> Schema:
    """A signature names the columns of a model that has no names of its own."""
    if not signature or schema.named:
        return schema
    if schema.features:
        return (
            schema.renamed(list(signature))
            if len(signature) in (1, len(schema.features))
            else schema
        )
    numeric = {name: kind for name, kind in signature.items() if kind and kind.kind in "biuf"}
    features = (
        Feature(name, dtype=numeric[name]) if name in numeric else Feature(name, "any")
        for name in signature
    )
    return Schema(tuple(features), takes_frames=True)


def _sampling_asked(options: Options) -> Obstacle | None:
    if options.method in ("kernelshap", "permutation", "exact"):
        return Obstacle(f"method is {options.method!r}")
    given = [key for key in ("samples", "tolerance", "max_features") if getattr(options, key)]
    if options.method == "auto" and given:
        return Obstacle(f"`{given[0]}` is set", "Remove it for exact values.")
    return None


def _function(function: Callable[[Any], Any], options: Options) -> Model:
    link = links.PROBABILITY if options.loss == "log" else links.IDENTITY
    schema = Schema((), absent=LEFT_OUT)
    remedy = "If it only calls a fitted model, give that model instead."
    obstacle = Obstacle("a function can only be called", remedy)
    return Model(
        "function", "function", schema, (), Rows.to_given, function, link, obstacle=obstacle
    )


def make_game(
    model: Model,
    background: Any,
    options: Options,
    features: Sequence[str] | None,
    weights: Any = None,
    offered: int | None = None,
) -> Game:
    """`offered` is the background's size before the caller sampled it, if it did."""
    table = None if background is None else as_table(background)
    columns = None if table is None else column_names(table)
    if options.background_weights and table is not None:
        [at] = find_columns([options.background_weights], columns or [], "background_weights")
        weights = arrow_column(table, at).to_numpy(zero_copy_only=False)
        columns = [name for index, name in enumerate(columns or []) if index != at]
    if columns and len(columns) != len(model.schema.features):
        columns = [name for name in columns if name != options.offset]
    knows_columns = bool(model.schema.features)
    schema = replace(_schema(model, table, columns, features), missing=options.missing)
    model = replace(model, schema=schema)
    _check_categories(model.schema, options)

    reference = None
    if table is not None:
        with naming("the background"):
            table = unpacked(table, model.schema)
            model = model.settled(table)
            model = replace(model, schema=learn_types(model.schema, table))
            rows = bind(table, model.schema)
            if options.unseen == "error":
                refuse_unseen(rows)
        if len(rows) and not knows_columns:
            model, rows = _in_a_form_that_works(model, rows, framed=columns is not None)
        with naming("the background"):
            reference = Background.of(rows, weights, options, offered)
        _warn_of_unseen(reference.rows)
    elif stray := [key for key, value in options if key.startswith("background_") and value]:
        raise InputError(f"{stray[0]} is set, but there is no background. Give one.")
    elif weights is not None:
        raise InputError("background_weights is set, but there is no background. Give one.")
    if not model.outputs and reference is not None:
        model = replace(model, outputs=output_names(len(_try(model, reference.rows))))
    players = Players.of(model.schema.names, options.groups)
    return Game(model, players, _outputs(model, options), reference, options)


def _try(model: Model, rows: Rows) -> Array:
    return outputs_of(lambda: model.call(model.native(rows[:2])), len(rows[:2]))


def _in_a_form_that_works(model: Model, rows: Rows, framed: bool) -> tuple[Model, Rows]:
    """A model with no record of its columns gets the background's kind of table, or an array."""
    schema = replace(model.schema, takes_frames=framed)
    like = replace(model, schema=schema, accept=None if framed else model.accept)
    own_rows = replace(rows, schema=schema)
    if rows.sparse or (framed and model.library != "function"):
        try:
            _try(like, own_rows)
        except InputError:
            plain = replace(model, schema=replace(model.schema, absent=0.0))
            plain_rows = replace(rows, schema=plain.schema, sparse=False)
            with suppress(InputError):
                _try(plain, plain_rows)
                return plain, plain_rows
            raise
    return like, own_rows


def _warn_of_unseen(background: Rows) -> None:
    if unseen := background.unseen_counts():
        counts = ", ".join(f"{name!r} in {rows:,}" for name, rows in unseen.items())
        warnings.warn(
            f"The background's {len(background):,} rows hold labels unseen in training, "
            f"which count as missing: {counts}. Spell them as in training.",
            stacklevel=6,
        )


def _schema(
    model: Model, table: Any, columns: list[str] | None, features: Sequence[str] | None
) -> Schema:
    schema = model.schema
    if not schema.features and (features or table is not None):  # only the data knows its columns
        names = features or columns
        schema = Schema.of(names, table.shape[1] if names is None else len(names))
        schema = replace(schema, features=tuple(Feature(name, "any") for name in schema.names))
    if len(schema.features) > MOST_FEATURES:
        raise InputError(
            f"the model has {len(schema.features):,} features; the limit is {MOST_FEATURES:,}."
        )
    if not features and not schema.named and columns and len(columns) in (1, len(schema.features)):
        features = columns
    return schema.called(features)


def _check_categories(schema: Schema, options: Options) -> None:
    names = list(options.categories)
    for name, at in zip(names, find_columns(names, schema.names, "categories' key"), strict=True):
        if schema.features[at].labels != tuple(options.categories[name]):
            raise InputError(
                f"categories.{name} cannot apply: the model takes numbers there, or stores other "
                "labels of its own. Remove it."
            )


def _outputs(model: Model, options: Options) -> list[int]:
    """By name; a number that names no output is a position."""
    chosen = []
    for wanted in options.outputs or []:
        if str(wanted) in model.outputs:
            chosen.append(model.outputs.index(str(wanted)))
        elif isinstance(wanted, int) and 0 <= wanted < len(model.outputs):
            chosen.append(wanted)
        else:
            hint = suggestion(str(wanted), model.outputs) or f" It has {listing(model.outputs)}."
            raise InputError(
                f"outputs lists {wanted!r}, which is not an output of the model.{hint}"
            )
    chosen = list(dict.fromkeys(chosen or range(len(model.outputs))))
    if len(chosen) > MOST_OUTPUTS:
        raise InputError(
            f"the model has {len(chosen):,} outputs; the limit is {MOST_OUTPUTS:,}. "
            "Choose some with `outputs`."
        )
    return chosen
