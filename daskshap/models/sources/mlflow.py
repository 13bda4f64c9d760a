"""MLflow's models: in a registry, in a run, in a folder, or already loaded."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from daskshap.errors import DaskshapError, InputError, RunError, naming, with_cause
from daskshap.logs import log
from daskshap.models.identities import identity_of
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.schema import Feature
from daskshap.models.sources import files
from daskshap.models.sources.pyfuncs import (
    LoadedPyfunc,
    StoredPyfunc,
    forget_modules,
    input_types,
    module_names,
    write_files,
)
from daskshap.models.sources.source import Source
from daskshap.storage import Folder

DESCRIPTION = "MLmodel"
# The flavours whose files we read ourselves, and the key that names the file.
_FILE_KEYS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "catboost": "data"}
_NETWORKS = ("pytorch", "onnx")
_REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>[^/]+)|/(?P<version>[^/]+))/?")
_PROGRESS_BAR = "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"
_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")


def is_pyfunc(fitted: Any) -> bool:
    return type(fitted).__name__ == "PyFuncModel"


def unwrapped(pyfunc: Any) -> Source:
    described = pyfunc.metadata
    source = Source(None, None, _signature(described), _notes(described))
    if described.flavors.keys() & {*_FILE_KEYS, *_NETWORKS, "spark"}:
        with suppress(NotImplementedError):
            return replace(source, fitted=pyfunc.get_raw_model())
    settings = _settings(described, pyfunc.model_config)
    with suppress(Exception):  # only a Python model has code of its own
        settings += identity_of(pyfunc.unwrap_python_model()).digest
    return replace(source, fitted=LoadedPyfunc(pyfunc), settings=settings)


def open_uri(uri: str, allow_pickle: bool) -> Source:
    """An alias is resolved once, so that all of a run has one version."""
    with naming(uri), _mlflow() as mlflow, TemporaryDirectory() as copy:
        resolved = _resolved(mlflow, uri)
        if resolved["uri"] != uri:
            log.info(f"The model {uri} is version {resolved['version']}.")
        with _without_progress_bar():
            folder = mlflow.artifacts.download_artifacts(resolved["uri"], dst_path=copy)
        source = open_folder(Folder(folder), allow_pickle)
    return replace(source, notes=source.notes | resolved)


def open_folder(folder: Folder, allow_pickle: bool) -> Source:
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
            with _own_modules(folder, flavours[known].get("code"), allow_pickle):
                fitted = files.load_model(name, content, allow_pickle, folder.read)
            return replace(source, fitted=fitted, content=content)
        if known := next((name for name in _NETWORKS if name in flavours), None):
            stored = _files(folder)
            name = _network_file(flavours[known], stored)
            with _own_modules(folder, flavours[known].get("code"), allow_pickle):
                fitted = files.load_model(name, stored[name], allow_pickle, folder.read)
            return replace(source, fitted=fitted, content=_digest(stored))
        if not allow_pickle:
            raise files.refuse_pickle("a model of this MLflow flavour")
        stored = _files(folder)
        pyfunc = StoredPyfunc(stored)
        settings = _settings(described, pyfunc.loaded.model_config)
        return replace(source, fitted=pyfunc, content=_digest(stored), settings=settings)


@contextmanager
def _own_modules(folder: Folder, code: str | None, allow_pickle: bool) -> Iterator[None]:
    """Those of `code_paths`. They cannot be imported afterwards, and so reach workers by value."""
    if not (code and allow_pickle):
        yield
        return
    with TemporaryDirectory() as copy:
        write_files(_files(Folder(f"{folder.url}/{code}")), copy)
        names = module_names(copy)
        hidden = forget_modules(names)
        sys.path.insert(0, copy)
        try:
            yield
        finally:
            sys.path.remove(copy)
            forget_modules(names)
            sys.modules.update(hidden)


def _network_file(flavour: dict[str, Any], stored: dict[str, bytes]) -> str:
    if "data" in flavour:
        return str(flavour["data"])
    names = [f"{flavour['model_data']}/model.{suffix}" for suffix in ("pt2", "pth")]
    return next((name for name in names if name in stored), names[-1])


def _files(folder: Folder) -> dict[str, bytes]:
    return {name: folder.read(name) for name in folder.listing() if "__pycache__" not in name}


def _settings(described: Any, config: Any) -> str:
    signature = described.signature and described.signature.to_dict()  # with the default params
    return json.dumps([config, signature], sort_keys=True, default=str)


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


def _signature(described: Any) -> dict[str, Feature]:
    return {name: _feature(name, kind) for name, kind in input_types(described).items()}


def _feature(name: str, kind: str) -> Feature:
    """A column of text is read as that, even if a file holds only digits there."""
    if kind in ("boolean", "integer", "long", "float", "double"):
        return Feature(name)
    return Feature(name, "open" if kind == "string" else "any")


def _notes(described: Any) -> dict[str, Any]:
    return {"run_id": described.run_id} if described.run_id else {}


def _digest(stored: dict[str, bytes]) -> bytes:
    """Of its code and weights, but not of what says when and where it was registered."""
    aside = re.compile(rf"(^|/)({DESCRIPTION}|registered_model_meta)$")
    names = sorted(name for name in stored if not aside.search(name))
    return b"".join(hashlib.sha256(stored[name]).digest() for name in names)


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
        said = with_cause(error)
        if getattr(error, "error_code", None) in _PASSING and "API request" in said:
            raise RunError(f"MLflow's server failed: {said}. Run again once it is back.") from None
        raise InputError(
            f"MLflow cannot load it: {said}. Check the model's name and MLFLOW_TRACKING_URI."
        ) from None
