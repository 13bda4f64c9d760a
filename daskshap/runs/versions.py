"""The versions of a folder's model: which changes make a new one, and what is recorded of each."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.config.job import Job
from daskshap.config.options import SAMPLED
from daskshap.errors import InputError
from daskshap.explainers.description import describe_method
from daskshap.models.schema import Feature, Schema
from daskshap.reducers.layout import Layout
from daskshap.reducers.regrouping import windows_nest
from daskshap.reducers.versions import MODEL_VERSION
from daskshap.scan.setup import ModelView, Setup
from daskshap.store.delta import delta_names
from daskshap.store.records import ModelRecord
from daskshap.store.summaries import stored_layout
from daskshap.tables import types
from daskshap.tables.reader import Need

_DESCRIBED = (
    *("model", "model_hash", "model_source", "model_fingerprint", "model_file", "model_software"),
    *("method", "game", "unit", "outputs"),
)
_LASTING_OPTIONS = ("explainer.scale", "explainer.precision", "explainer.outputs")


def may_follow_the_model(key: str) -> bool:
    """Whether a setting may change together with it, while stored rows stay."""
    is_option = key.startswith("explainer.") and key not in _LASTING_OPTIONS
    return is_option or key in ("model", "data.features", "output.format")


def record_of(job: Job, setup: Setup, origin: dict[str, Any], model_hash: str) -> ModelRecord:
    """As the folder's first model."""
    facts = describe_method(setup.task.method) | origin
    facts |= {"model_hash": model_hash, "model_source": job.model.source}
    facts |= {"outputs": setup.layout.outputs}
    schema = setup.task.method.game.model.schema
    features = [
        {
            "name": x.name,
            "kind": x.kind,
            "labels": list(map(_plain, x.labels)),
            "element": x.element,
        }
        for x in schema.features
    ]
    return ModelRecord(
        version=1,
        settings=_settings(job, setup, model_hash),
        description={key: facts[key] for key in _DESCRIBED},
        columns={name: need.role for name, need in setup.needs.items()},
        layout=stored_layout(setup.layout),
        features=features,
        missing=None if np.isnan(schema.missing or 0) else schema.missing,
    )


def numbered(own: ModelRecord, earlier: list[ModelRecord]) -> ModelRecord:
    """A model that comes back has the number that it had."""
    same = [each.version for each in earlier if each.settings == own.settings]
    version = same[0] if same else 1 + max((each.version for each in earlier), default=0)
    return own.model_copy(update={"version": version})


def _settings(job: Job, setup: Setup, model_hash: str) -> dict[str, Any]:
    """All that a row's stored values depend on, besides its inputs."""
    game, layout = setup.task.method.game, setup.layout
    # Defaults are left out, so that a new option does not make older results look changed.
    aside = {"background", "threads", "memory_mb"}
    options = game.options.model_dump(mode="json", exclude_defaults=True, exclude=aside)
    if np.isnan(game.options.missing or 0):  # which only says that there is no such number
        del options["missing"]
    if options.get("offset") is False:  # likewise
        del options["offset"]
    if options.get("integers") == []:
        del options["integers"]
    joined = job.labels if setup.needs_labels else None
    is_respelt = job.output.format == "delta" and delta_names(
        setup.task.empty_values().column_names
    )
    settings = {
        "model": model_hash,
        "explainer.background": game.background.digest() if game.background else None,
        **{f"explainer.{key}": value for key, value in options.items()},
        "data.features": layout.features,
        "data.keep": job.data.keep,
        "data.time": layout.time,
        "data.timezone": layout.timezone if layout.time else None,
        "data.label": job.data.label if game.options.scale == "loss" else None,
        "labels.key": joined and joined.key,
        "labels.column": joined and joined.column,
        **{f"reasons.{key}": value for key, value in job.reasons or () if key != "names"},
        "output.values": job.output.values,
        "output.format": "delta" if is_respelt else None,
    }
    return {key: value for key, value in settings.items() if value is not None}


def check_can_follow(old: ModelRecord, new: ModelRecord) -> None:
    """Their values stand in the same columns, and so must mean the same. An error names the old."""
    before, after = old.layout["outputs"], new.layout["outputs"]
    if before != after and max(len(before), len(after)) > 1:
        raise InputError(
            f"a model with the outputs {before}, and the new one has {after}. Use --overwrite to "
            "explain everything again, or choose another folder."
        )
    before, after = old.description["unit"], new.description["unit"]
    if before != after:
        raise InputError(
            f"a model whose values are in {before}, and the new one's are in {after}. Use "
            "--overwrite or another folder. With explainer.scale = 'response' from then on, models "
            "of different kinds can follow one another."
        )


def view_of(model: ModelRecord, stored: ModelRecord, setup: Setup, is_today: bool) -> ModelView:
    """`stored` is the same version, as the last run left it."""
    features = tuple(
        Feature(
            x["name"], x["kind"], tuple(x["labels"]), element=x["element"] and tuple(x["element"])
        )
        for x in model.features
    )
    read = {*(x.name for x in features), *(x.element[0] for x in features if x.element)}
    read.add(model.settings.get("explainer.offset", ""))
    inputs = {
        name: Need(role, "the column") for name, role in model.columns.items() if name in read
    }
    layout = replace(Layout(**model.layout), time_format=setup.layout.time_format)
    as_stored = Layout(**stored.layout).reduce
    schema = (
        setup.task.method.game.model.schema if is_today else Schema(features, missing=model.missing)
    )
    return ModelView(layout, replace(layout, **as_stored), schema, inputs)


def following_reduce(model: ModelRecord, today: Layout) -> ModelRecord:
    """An earlier model takes today's windows, segments and labels. It makes no new pairs."""
    old = Layout(**model.layout)
    shared = ["window", "by", "bins", "summary_mb"]
    shared += ["goal", "scored", "label", "weight", "weight_unit"]
    layout = replace(old, **{name: getattr(today, name) for name in shared})
    if today.pairs is None or not windows_nest(old, today):
        layout = replace(layout, pairs=None, interaction_rows=None)
    return model.model_copy(update={"layout": stored_layout(layout)})


def result_columns(setup: Setup, stored: str | None, earlier: list[ModelRecord]) -> pa.Schema:
    """They only grow, since each change makes a run copy all stored values."""
    if MODEL_VERSION in (setup.task.kept or []):
        raise InputError(
            f"the kept column {MODEL_VERSION!r} has the name of a result column, since the folder "
            "keeps versions of the model. Rename it, or do not keep it."
        )
    own = replace(setup.task, kept=[]).empty_values().schema
    fields = list(types.from_text(stored)) if stored else []
    number = pa.from_numpy_dtype(setup.task.method.game.options.precision)
    has_values = any(name.startswith("phi_") for name in own.names)
    for model in earlier if has_values and not fields else ():
        sampled = model.description["method"] in SAMPLED
        for prefix in ["phi_", "stderr_"] if sampled else ["phi_"]:
            fields += [pa.field(prefix + name, number) for name in model.layout["players"]]
    named = {field.name: field for field in [*fields, *own, pa.field(MODEL_VERSION, pa.int64())]}
    starts = ("output_name", "phi_", "base_value", "model_output", "stderr_", "reason_", "")
    order = {name: list(map(name.startswith, starts)).index(True) for name in named}
    return pa.schema(sorted(named.values(), key=lambda field: order[field.name]))


def _plain(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)
