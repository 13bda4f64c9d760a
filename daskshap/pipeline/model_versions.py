"""The versions of a folder's model: which changes make a new one, and what is recorded of each."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from daskshap.errors import InputError
from daskshap.explainers.description import describe_method
from daskshap.config.job import Job
from daskshap.models.schema import Feature, Schema
from daskshap.pipeline.prepared import EarlierModel, PreparedJob
from daskshap.reducers.layout import Layout
from daskshap.reducers.versions import MODEL_VERSION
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


def record_of(job: Job, prepared: PreparedJob, earlier: list[ModelRecord]) -> ModelRecord:
    """A model that comes back has the number that it had."""
    method, settings = prepared.task.method, prepared.settings
    facts = describe_method(method)
    facts |= {"model_hash": settings["model"], "model_source": job.model.source}
    facts |= prepared.origin | {"outputs": prepared.layout.outputs}
    same = [each.version for each in earlier if each.settings == settings]
    schema = method.game.model.schema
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
        version=same[0] if same else 1 + max((each.version for each in earlier), default=0),
        settings=settings,
        description={key: facts[key] for key in _DESCRIBED},
        columns={name: need.role for name, need in prepared.needs.items()},
        layout=stored_layout(prepared.layout),
        features=features,
        missing=schema.missing if schema.missing == schema.missing else None,
    )


def record_of_format_1(manifest: dict[str, Any], job: PreparedJob, layout: Layout) -> ModelRecord:
    """Such a folder says less of its model."""
    features = dict.fromkeys(layout.features, "any")
    others = [*job.data.copied, *layout.by, *filter(None, [job.own_label])]
    return ModelRecord(
        version=1,
        settings=manifest["settings"],
        description={key: manifest.get(key) for key in _DESCRIBED},
        columns=features | {name: job.needs[name].role for name in others if name in job.needs},
        layout=stored_layout(layout),
    )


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


def with_versions(
    job: Job, prepared: PreparedJob, records: list[ModelRecord], stored_columns: str | None
) -> PreparedJob:
    """The job among the folder's earlier models."""
    *earlier, own = records
    models = {each.version: _earlier(each, prepared) for each in earlier}
    prepared = replace(prepared, version=own.version, earlier=models)
    if job.model.on_change != "keep" and stored_columns is None:
        return prepared
    kept = prepared.task.kept or []
    if MODEL_VERSION in kept:
        raise InputError(
            f"the kept column {MODEL_VERSION!r} has the name of a result column, since "
            "model.on_change = 'keep'. Rename it, or do not keep it."
        )
    columns = _result_columns(prepared, stored_columns, earlier)
    spelling = delta_names([*kept, *columns.names]) if job.output.format == "delta" else {}
    return replace(prepared, staging=replace(prepared.staging, columns=columns, spelling=spelling))


def _result_columns(job: PreparedJob, stored: str | None, earlier: list[ModelRecord]) -> pa.Schema:
    """They only grow, since each change makes a run copy all stored values."""
    own = replace(job.task, kept=[]).empty_values().schema
    fields = list(types.from_text(stored)) if stored else []
    number = pa.from_numpy_dtype(job.task.method.game.options.precision)
    has_values = any(name.startswith("phi_") for name in own.names)
    for model in earlier if has_values and not fields else ():
        sampled = model.description["method"] in ("kernelshap", "permutation")
        for prefix in ["phi_", "stderr_"][: 1 + sampled]:
            fields += [pa.field(prefix + name, number) for name in model.layout["players"]]
    named = {field.name: field for field in [*fields, *own, pa.field(MODEL_VERSION, pa.int64())]}
    starts = ("output_name", "phi_", "base_value", "model_output", "stderr_", "reason_", "")
    order = {name: list(map(name.startswith, starts)).index(True) for name in named}
    return pa.schema(sorted(named.values(), key=lambda field: order[field.name]))


def _earlier(model: ModelRecord, job: PreparedJob) -> EarlierModel:
    features = tuple(
        Feature(
            x["name"], x["kind"], tuple(x["labels"]), element=x["element"] and tuple(x["element"])
        )
        for x in model.features
    )
    return EarlierModel(
        replace(Layout(**model.layout), time_format=job.layout.time_format),
        Schema(features, missing=model.missing),
        {name: Need(role, "the column") for name, role in model.columns.items()},
    )


def _plain(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)
