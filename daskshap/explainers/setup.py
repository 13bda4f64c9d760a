"""From what a user hands over, to a complete and checked game."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from daskshap.config.options import SAMPLED, Options
from daskshap.errors import InputError, listing, naming, suggestion
from daskshap.explainers.background import Background
from daskshap.explainers.doubts import require_clear_columns
from daskshap.explainers.game import Game
from daskshap.explainers.players import Players
from daskshap.explainers.probing import in_a_form_that_works, link_of_loss, tried_outputs
from daskshap.models import links
from daskshap.models.binding import bind, learn_types, refuse_unseen
from daskshap.models.identities import identity_of
from daskshap.models.importers import Request, import_model, library_of, network_home
from daskshap.models.importers.black_boxes import function_model
from daskshap.models.model import NETWORK_LIBRARIES, Model, Obstacle
from daskshap.models.originals import original_of
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature, Schema, find_columns
from daskshap.models.sources.pyfuncs import Pyfunc
from daskshap.models.sources.source import Source
from daskshap.models.tabular import arrow_column, as_table, column_names
from daskshap.models.vectors import unpacked

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000


def read_model(
    source: Source,
    options: Options,
    background: bool,
    widths: dict[str, int] | None = None,
) -> Model:
    """`background` says whether there is one."""
    fitted = source.fitted
    is_model = library_of(fitted) or network_home(fitted) or hasattr(fitted, "predict")
    if callable(fitted) and not is_model:
        return identified(function_model(fitted), source)
    request = Request(
        categories={name: tuple(labels) for name, labels in options.categories.items()},
        raw=options.scale == "raw",
        background=background,
        sampling=_sampling_asked(options),
        graph=options.method == "deep",
        integers=options.integers,
        widths=widths,
    )
    model = import_model(fitted, request)
    if isinstance(fitted, Pyfunc):
        model = replace(model, kind="PyFuncModel", library="mlflow")
    model = replace(model, original=model.original or original_of(fitted, model))
    schema = _signed(model.schema, source.signature)
    model = replace(model, schema=schema, notes=model.notes | source.notes)
    if options.scale != "raw" and model.probabilities:
        why = "its probabilities are not a function of its margin that daskshap knows"
        obstacle = (
            model.obstacle if model.form is None else Obstacle(why, "scale = 'raw' is exact.")
        )
        model = replace(model, call=model.probabilities, link=links.PROBABILITY)
        model = replace(model, form=None, obstacle=obstacle)
    return identified(model, source)


def identified(model: Model, source: Source) -> Model:
    """A form says nearly all of a model. Without one, its files or its state and its code must."""
    if model.form is not None or model.library in NETWORK_LIBRARIES:
        own = model.identity
        return replace(model, identity=own._replace(packages=own.packages | {model.library}))
    complete = source.content is not None and not source.is_code
    identity = identity_of(source.digest, source.settings, source.fitted, complete=complete)
    return replace(model, identity=identity)


def _signed(schema: Schema, signature: dict[str, Feature]) -> Schema:
    """A signature names the columns of a model that has no names of its own."""
    if not signature or schema.named:
        return schema
    if schema.features:
        return (
            schema.renamed(list(signature))
            if len(signature) in (1, len(schema.features))
            else schema
        )
    return Schema(tuple(signature.values()), takes="frame")


def _sampling_asked(options: Options) -> Obstacle | None:
    if options.method in (*SAMPLED, "exact"):
        return Obstacle(f"method is {options.method!r}")
    return None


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
    if model.library in NETWORK_LIBRARIES:
        schema = _numeric(schema, options)
    model = replace(model, schema=schema)
    _check_categories(model.schema, options)
    find_columns(options.integers or [], model.schema.names, "integers' entry")

    reference = None
    if table is not None:
        with naming("the background"):
            table = unpacked(table, model.schema)
            model = model.settled(table)
            model = replace(model, schema=learn_types(model.schema, table))
            rows = bind(table, model.schema)
            require_clear_columns(model, table, rows)
            if options.unseen == "error":
                refuse_unseen(rows)
        if len(rows) and model.complete:
            model = replace(model.complete(model, rows), complete=None)
        elif len(rows) and not knows_columns:
            model, rows = in_a_form_that_works(model, rows, framed=columns is not None)
        with naming("the background"):
            reference = Background.of(rows, weights, options, offered)
        _warn_of_unseen(reference.rows)
    elif stray := [key for key, value in options if key.startswith("background_") and value]:
        raise InputError(f"{stray[0]} is set, but there is no background. Give one.")
    elif weights is not None:
        raise InputError("background_weights is set, but there is no background. Give one.")
    if not model.outputs and reference is not None:
        model = replace(model, outputs=tried_outputs(model, reference.rows))
    if model.is_bare and reference is not None:
        model = replace(model, link=link_of_loss(model, options.loss, reference.rows))
    players = Players.of(model.schema.names, options.groups)
    return Game(model, players, _outputs(model, options), reference, options)


def _warn_of_unseen(background: Rows) -> None:
    if unseen := background.unseen_counts():
        counts = ", ".join(f"{name!r} in {rows:,}" for name, rows in unseen.items())
        warnings.warn(
            f"The background's {len(background):,} rows hold labels unseen in training, "
            f"which count as missing: {counts}. Spell them as in training.",
            stacklevel=7,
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


def _numeric(schema: Schema, options: Options) -> Schema:
    """A network takes numbers, and a label's is its place in `categories`."""
    # Only an ONNX model's own record of its inputs can say that it takes text.
    kinds = ("any",) if schema.arrays_hold_codes else ("any", "open", "number")
    features = {
        at: replace(x, kind="number") for at, x in enumerate(schema.features) if x.kind in kinds
    }
    places = find_columns(list(options.categories), schema.names, "categories' key")
    for at, labels in zip(places, options.categories.values(), strict=True):
        if at in features:
            features[at] = replace(features[at], kind="label", labels=tuple(labels))
    return schema.updated(features)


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
        elif str(wanted) in map(str, range(len(model.outputs))):
            chosen.append(int(wanted))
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
