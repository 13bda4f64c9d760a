"""MLflow models that are only called: with the types of their signature, on any worker."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

_NUMBERS = {
    "boolean": np.bool_,
    "integer": np.int32,
    "long": np.int64,
    "float": np.float32,
    "double": np.float64,
}


class Pyfunc:
    loaded: Any

    def predict(self, table: Any) -> Any:
        if isinstance(table, pd.DataFrame):
            kinds = input_types(self.loaded.metadata)
            table = pd.DataFrame({x: _cast(table[x], kinds.get(x, "")) for x in table})
        return self.loaded.predict(table)


class StoredPyfunc(Pyfunc):
    """It travels as its files, since the code among them is on no worker's path."""

    def __init__(self, files: dict[str, bytes]) -> None:
        import mlflow

        self._files = files
        self._folder = TemporaryDirectory(prefix="daskshap-")  # it may go on reading its files
        write_files(files, self._folder.name)
        flavours = mlflow.models.Model.load(self._folder.name).flavors
        if code := flavours["python_function"].get("code"):
            forget_modules(module_names(f"{self._folder.name}/{code}"))  # of another version
        self.loaded = mlflow.pyfunc.load_model(self._folder.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredPyfunc, (self._files,)


class LoadedPyfunc(Pyfunc):
    def __init__(self, loaded: Any) -> None:
        import cloudpickle

        self.loaded = loaded
        with suppress(Exception):  # only a Python model has code of its own
            module = sys.modules[type(loaded.unwrap_python_model()).__module__]
            if module.__name__.startswith("code_model_"):  # which MLflow made up for its script
                cloudpickle.register_pickle_by_value(module)


def input_types(described: Any) -> dict[str, str]:
    """MLflow's name for the type of each column."""
    inputs = described.get_input_schema()
    if inputs is None or inputs.is_tensor_spec() or not inputs.has_input_names():
        return {}
    return {str(each.name): getattr(each.type, "name", "") for each in inputs.inputs}


def _cast(column: pd.Series, kind: str) -> pd.Series:
    """Only where nothing is lost. Otherwise MLflow says what is wrong."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if kind == "string":
        spellable = column.dtype.kind in "iuOT"
        return column.map(str, "ignore").astype(object) if spellable else column
    with suppress(ValueError, TypeError), np.errstate(invalid="ignore", over="ignore"):
        if kind == "datetime":
            return pd.to_datetime(column, format="ISO8601").dt.as_unit("ns")
        if kind in _NUMBERS:
            numbers = column.to_numpy(np.float64)
            cast = numbers.astype(_NUMBERS[kind])
            same = (cast == numbers) | (np.isnan(cast) & np.isnan(numbers))
            if same.all() or (kind == "float" and _spelt_alike(numbers[~same])):
                return pd.Series(cast, column.index)
    return column


def _spelt_alike(numbers: Any) -> bool:
    """Whether they are float32 numbers that have been through a text file."""
    distinct = np.unique(numbers)
    return bool((distinct.astype(np.float32).astype(str).astype(np.float64) == distinct).all())


def write_files(files: dict[str, bytes], folder: str) -> None:
    for name, content in files.items():
        path = Path(folder, name).resolve()
        if path.is_relative_to(Path(folder).resolve()):  # an object's name may hold `..`
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def module_names(folder: str) -> set[str]:
    return {name.removesuffix(".py") for name in os.listdir(folder)} - {"daskshap"}


def forget_modules(names: set[str]) -> dict[str, ModuleType]:
    """Returns them, with their submodules."""
    loaded = [name for name in sys.modules if name.partition(".")[0] in names]
    return {name: sys.modules.pop(name) for name in loaded}
