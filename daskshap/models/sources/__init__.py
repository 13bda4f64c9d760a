"""Get a fitted model from what a user gives: a file, a folder, a registry's URI, or itself."""

import os
from typing import Any

from daskshap.config.job import is_registry_uri
from daskshap.errors import InputError, naming, refuse_credentials
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.sources import files, mlflow
from daskshap.models.sources.source import Source
from daskshap.storage import Folder


def open_source(given: Any, allow_pickle: bool) -> Source:
    if not isinstance(given, str | os.PathLike):
        return mlflow.unwrapped(given) if mlflow.is_pyfunc(given) else Source(given)
    path = os.fspath(given)
    refuse_credentials(path)
    if is_registry_uri(path):
        return mlflow.open_uri(path, allow_pickle)
    folder = Folder(path.rstrip("/"))
    if path.startswith(("http://", "https://")) or not folder.is_folder():
        return files.open_file(path, allow_pickle)
    with naming(path):
        if folder.exists(mlflow.DESCRIPTION):
            return mlflow.open_folder(folder, allow_pickle)
        if folder.exists("metadata"):
            return Source(SavedStage.in_folder(folder))
    raise InputError(
        f"cannot read the model {path}: it is a folder, but not one that MLflow or Spark ML saved. "
        "Give the model's own file or folder."
    )
