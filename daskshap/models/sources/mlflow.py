"""MLflow's models: in a registry, in a run, in a folder, or already loaded."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from daskshap.errors import DaskshapError, InputError, RunError, first_line, naming
from daskshap.logs import log
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.sources import files
from daskshap.models.sources.source import Source
from daskshap.storage import Folder

DESCRIPTION = "MLmodel"
# The flavours whose files we read ourselves, and the key that names the file.
_FILE_KEYS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "catboost": "data"}
_REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[^/]+)|/(?P<version>[^/]+))/?")
_PROGRESS_BAR = "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"
_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")


def is_pyfunc(fitted: Any) -> bool:
    return type(fitted).__name__ == "PyFuncModel"


def unwrapped(pyfunc: Any) -> Source:
    fitted = pyfunc
    if pyfunc.metadata.flavors.keys() & {*_FILE_KEYS, "spark"}:
        with suppress(NotImplementedError):
            fitted = pyfunc.get_raw_model()
    return Source(fitted, None, _signature(pyfunc.metadata), _notes(pyfunc.metadata))


def open_uri(uri: str, allow_pickle: bool) -> Source:
    """An alias is resolved once, so that all of a run has one version."""
    with naming(uri), _mlflow() as mlflow, TemporaryDirectory() as copy:
        resolved = _resolved(mlflow, uri)
        if resolved["uri"] != uri:
            log.info(f"The model {uri} is version {resolved['version']}.")
        with _without_progress_bar():
            folder = mlflow.artifacts.download_artifacts(resolved["uri"], dst_path=copy)
        source = open_folder(Folder(folder), allow_pickle, resolved["uri"])
    return replace(source, notes=source.notes | resolved)


def open_folder(folder: Folder, allow_pickle: bool, uri: str | None = None) -> Source:
    if not folder.exists(DESCRIPTION):
        raise InputError(f"it has no {DESCRIPTION} file. Give the path of a logged model.")
    with _mlflow() as mlflow:
        described = mlflow.models.Model.from_dict(yaml.safe_load(folder.read(DESCRIPTION)))
        source = Source(None, None, _signature(described), _notes(described))
        flavours = described.flavors
        if "spark" in flavours:
            stage = SavedStage.in_folder(Folder(f"{folder.url}/{flavours['spark']['model_data']}"))
            return replace(source, fitted=stage)
        if known := next((name for name in _FILE_KEYS if name in flavours), None):
            name = flavours[known][_FILE_KEYS[known]]
            content = folder.read(name)
            fitted = files.load_model(name, content, allow_pickle)
            return replace(source, fitted=fitted, content=content)
        if not allow_pickle:
            raise files.refuse_pickle("a model of this MLflow flavour")
        # By its URI, since it may go on reading its files after our copy is gone.
        fitted = mlflow.pyfunc.load_model(uri or folder.url)
        return replace(source, fitted=fitted, content=_digest(folder))


def _resolved(mlflow: Any, uri: str) -> dict[str, Any]:
    found = _REGISTERED.fullmatch(uri)
    if found is None:
        return {"uri": uri}
    name, version, client = found["name"], found["version"], mlflow.MlflowClient()
    if found["alias"]:
        version = client.get_model_version_by_alias(name, found["alias"]).version
    elif not version.isdigit():  # `latest`, or a stage
        stages = None if version.lower() == "latest" else [version]
        versions = [int(each.version) for each in client.get_latest_versions(name, stages)]
        if not versions:
            raise InputError(f"the registry has no such version of {name!r}. Name another.")
        version = max(versions)
    return {"uri": f"models:/{name}/{version}", "name": name, "version": int(version)}


def _signature(described: Any) -> dict[str, Any]:
    inputs = described.get_input_schema()
    if inputs is None or inputs.is_tensor_spec() or not inputs.has_input_names():
        return {}
    return {
        str(each.name): each.type.to_numpy() if hasattr(each.type, "to_numpy") else None
        for each in inputs.inputs
    }


def _notes(described: Any) -> dict[str, Any]:
    return {"run_id": described.run_id} if described.run_id else {}


def _digest(folder: Folder) -> bytes:
    """Of its code and weights, but not of what says when and where it was registered."""
    aside = re.compile(rf"(^|/)({DESCRIPTION}|registered_model_meta)$|__pycache__")
    names = sorted(name for name in folder.listing() if not aside.search(name))
    return b"".join(hashlib.sha256(folder.read(name)).digest() for name in names)


@contextmanager
def _without_progress_bar() -> Iterator[None]:
    """It would fill a nightly log."""
    chosen = _PROGRESS_BAR in os.environ
    os.environ.setdefault(_PROGRESS_BAR, "false")
    try:
        yield
    finally:
        if not chosen:
            del os.environ[_PROGRESS_BAR]


@contextmanager
def _mlflow() -> Iterator[Any]:
    """The library, with its errors as ours."""
    try:
        import mlflow
    except ImportError:
        raise InputError(
            "this is an MLflow model. Install the extra `mlflow` to read it."
        ) from None
    try:
        yield mlflow
    except (DaskshapError, MemoryError):
        raise
    except Exception as error:
        said = first_line(error)
        if getattr(error, "error_code", None) in _PASSING and "API request" in said:
            raise RunError(f"MLflow's server failed: {said}. Run again once it is back.") from None
        raise InputError(
            f"MLflow cannot load it: {said}. Check the model's name and MLFLOW_TRACKING_URI."
        ) from None
