"""The files of a saved Spark ML model."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskshap.arrays import Array
from daskshap.errors import InputError, first_line
from daskshap.models.importers import not_fitted
from daskshap.storage import Folder

_SEARCHES = ("CrossValidatorModel", "TrainValidationSplitModel")


@dataclass(frozen=True)
class SavedStage:
    files: dict[str, bytes]  # by their names in its folder
    url: str | None = None  # of that folder

    @classmethod
    def in_folder(cls, folder: Folder) -> SavedStage:
        names = [name for name in folder.listing() if "part-" in name]
        return cls({name: folder.read(name) for name in names}, folder.url)

    @classmethod
    def of(cls, fitted: Any) -> SavedStage:
        """Spark writes the model to its default file system, and reads it back for us."""
        from pyspark.ml import Transformer
        from pyspark.sql import SparkSession

        if not isinstance(fitted, Transformer):
            raise not_fitted(fitted)
        with TemporaryDirectory(prefix="daskshap-") as parent:
            name = f"/{os.path.basename(parent)}/model/"
            try:
                session = SparkSession.active()
                with _removed_afterwards(session, parent):
                    cast(Any, fitted).save(f"{parent}/model")
                    reader = session.read.format("binaryFile").option("recursiveFileLookup", True)
                    found = reader.load(f"{parent}/model").select("path", "content").collect()
            except Exception as error:
                raise InputError(
                    f"Spark cannot hand over this {type(fitted).__name__}: {first_line(error)}. "
                    "Save it where the driver and the executors can all reach, and give its path."
                ) from None
        return cls({path.partition(name)[2]: bytes(content) for path, content in found})

    @cached_property
    def metadata(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.text("metadata")))
        except ValueError:
            raise _damaged("metadata") from None

    @property
    def kind(self) -> str:
        return str(self.metadata["class"]).rpartition(".")[2]

    @cached_property
    def params(self) -> dict[str, Any]:
        return dict(self.metadata.get("defaultParamMap", {}) | self.metadata["paramMap"])

    @property
    def settings(self) -> str:
        """All that it was given and has learnt, without the random id that Spark gave it."""
        learnt = self.table().to_pylist() if any(x.startswith("data/") for x in self.files) else []
        said = json.dumps([self.kind, self.params, learnt], sort_keys=True, default=str)
        return re.sub(r"_[0-9a-f]{12}__output", "", said)

    def stages(self) -> list[SavedStage]:
        """Without the pipelines and searches around them."""
        if self.kind in _SEARCHES:
            return self._within("bestModel").stages()
        if self.kind != "PipelineModel":
            return [self]
        uids = self.params["stageUids"]
        digits = len(str(len(uids)))
        inner = (self._within(f"stages/{at:0{digits}}_{uid}") for at, uid in enumerate(uids))
        return [stage for each in inner for stage in each.stages()]

    def text(self, folder: str) -> bytes:
        return b"".join(self._parts(folder))

    def table(self, folder: str = "data") -> pa.Table:
        try:
            return pa.concat_tables(pq.read_table(pa.py_buffer(x)) for x in self._parts(folder))
        except (pa.ArrowException, OSError):
            raise _damaged(folder) from None

    @cached_property
    def data(self) -> dict[str, Any]:
        """For a stage whose data is one row."""
        return dict(self.table().to_pylist()[0])

    def _within(self, folder: str) -> SavedStage:
        start = f"{folder}/"
        names = (name for name in self.files if name.startswith(start))
        files = {name.removeprefix(start): self.files[name] for name in names}
        return SavedStage(files, self.url and f"{self.url}/{folder}")

    def _parts(self, folder: str) -> list[bytes]:
        names = sorted(name for name in self.files if name.startswith(f"{folder}/part-"))
        if not names:
            raise _damaged(folder)
        return [self.files[name] for name in names]


def vector(stored: dict[str, Any]) -> Array:
    if stored["type"] == 1:  # dense
        return np.array(stored["values"], float)
    dense = np.zeros(stored["size"])
    dense[stored["indices"]] = stored["values"]
    return dense


def matrix(stored: dict[str, Any]) -> Array:
    """Spark stores it column by column, or if it is `isTransposed`, row by row."""
    from scipy import sparse

    shape, by_row = (stored["numRows"], stored["numCols"]), stored["isTransposed"]
    if stored["type"] == 1:  # dense
        return np.reshape(stored["values"], shape, order="C" if by_row else "F")
    compressed = sparse.csr_array if by_row else sparse.csc_array
    arrays = (stored["values"], stored["rowIndices"], stored["colPtrs"])
    return np.asarray(compressed(arrays, shape, float).toarray())


@contextmanager
def _removed_afterwards(session: Any, folder: str) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(Exception):  # Spark Connect has no way to
            path = session._jvm.org.apache.hadoop.fs.Path(f"{folder}/model")
            path.getFileSystem(session._jsc.hadoopConfiguration()).delete(path, True)


def _damaged(folder: str) -> InputError:
    return InputError(
        f"a stage of this Spark ML model has lost its {folder}. Save the model again, where the "
        "driver and the executors can all reach, and give that folder's path."
    )
