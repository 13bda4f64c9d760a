"""Have Spark itself predict some rows, wherever this process has a session."""

import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from daskshap.models.importers.spark.columns import INDEXER, named
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.rows import Rows
from daskshap.models.schema import Feature
from daskshap.models.tabular import arrow_column, feature_places

_HOMES = ("org.apache.spark.ml.", "pyspark.ml.", "xgboost.spark.")
_ANSWER = "daskshap_answer"


def active_session() -> Any:
    if "pyspark" not in sys.modules:
        return None
    from pyspark.sql import SparkSession

    with suppress(Exception):
        return SparkSession.active()
    return None


class Transform:
    """The stages that the features pass through, and then the predictor."""

    def __init__(
        self,
        stages: list[SavedStage],
        features: list[Feature],
        integers: list[str] | None,
        answer: str,
    ) -> None:
        self._stages = stages
        self._features = features
        self._integers = integers
        self._answer = answer  # the predictor's parameter that names the column that we want
        self._loaded: dict[str, Any] = {}  # by their ids

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker has no session of its own."""
        return Transform, ([], [], None, "")

    def remember(self, fitted: Any) -> None:
        """Stages that Spark already holds need not be loaded."""
        self._loaded[fitted.uid] = fitted
        for inner in getattr(fitted, "stages", None) or [getattr(fitted, "bestModel", None)]:
            if inner is not None:
                self.remember(inner)

    def __call__(self, table: Any, rows: Rows) -> Any:
        if not self._stages:
            raise LookupError("only the driver asks Spark")
        session = active_session()
        self._refuse_invalid(rows)
        frame = self._with_vectors(session.createDataFrame(self._inputs(table, rows)))
        *steps, predictor = (self._load(stage, session) for stage in self._stages)
        for step in steps:
            frame = step.transform(frame.coalesce(1))
        scored = predictor.transform(frame, {predictor.getParam(self._answer): _ANSWER})
        answers = (answer for (answer,) in scored.select(_ANSWER).collect())
        found = np.array([x.toArray() if hasattr(x, "toArray") else x for x in answers])
        return found[:, 1] if found.shape[1:] == (2,) else found

    def _refuse_invalid(self, rows: Rows) -> None:
        """Spark would refuse them too, but fill the log with its failed tasks."""
        names, known = [each.name for each in self._features], rows.known()
        for stage in self._stages:
            strict = stage.kind == INDEXER and stage.params["handleInvalid"] != "keep"
            for name in named(stage, "inputCol") if strict else ():
                if name in names and np.isnan(known[names.index(name)]).any():
                    raise ValueError(f"Spark takes no null or unseen label in {name!r}")

    def _inputs(self, table: Any, rows: Rows) -> pa.Table:
        places = feature_places(table, rows.schema)
        columns = {}
        for at, feature in enumerate(self._features):
            column = arrow_column(table, places[at])
            column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            if not _is_as_in_training(column.type, feature) or rows.schema.missing is not None:
                column = pa.array(pa.array(rows.column(at), from_pandas=True).to_pylist())
            columns[feature.name] = column.cast(self._type(column.type, feature), safe=False)
        return pa.table(columns)

    def _type(self, kind: pa.DataType, feature: Feature) -> pa.DataType:
        if "string" in str(kind) or (pa.types.is_null(kind) and feature.textual):
            return pa.string()
        if self._integers is not None and not feature.categorical:
            wider = kind if pa.types.is_floating(kind) else pa.float64()
            return pa.int64() if feature.name in self._integers else wider
        if pa.types.is_integer(kind):
            return pa.int64()
        return pa.float64() if pa.types.is_null(kind) or feature.element else kind

    def _with_vectors(self, frame: Any) -> Any:
        from pyspark.ml.feature import VectorSizeHint
        from pyspark.ml.functions import array_to_vector
        from pyspark.sql.functions import array, coalesce, lit

        vectors: dict[str, list[Any]] = {}
        for feature in self._features:
            if feature.element:
                number = coalesce(frame[f"`{feature.name}`"].cast("double"), lit(np.nan))
                vectors.setdefault(feature.element[0], []).append(number)
        for name, numbers in vectors.items():
            frame = frame.withColumn(name, array_to_vector(array(*numbers)))
            frame = VectorSizeHint(inputCol=name, size=len(numbers)).transform(frame)
        return frame

    def _load(self, stage: SavedStage, session: Any) -> Any:
        """From its own folder, or else from a copy, which only a local Spark can reach."""
        from pyspark.ml.util import DefaultParamsReader

        uid = stage.metadata["uid"]
        if uid in self._loaded:
            return self._loaded[uid]
        pickles = stage.metadata.get("serialized_callbacks")
        if pickles or not stage.metadata["class"].startswith(_HOMES):
            raise ValueError(f"loading the stage {stage.kind} would run its own code")
        if stage.url and ("://" in stage.url or Path(stage.url).is_dir()):
            with suppress(Exception):
                url = stage.url if "://" in stage.url else f"file:{stage.url}"
                self._loaded[uid] = DefaultParamsReader.loadParamsInstance(url, session)
                return self._loaded[uid]
        with TemporaryDirectory() as copy:
            for name, content in stage.files.items():
                Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
                Path(copy, name).write_bytes(content)
            self._loaded[uid] = DefaultParamsReader.loadParamsInstance(f"file:{copy}", session)
        return self._loaded[uid]


def _is_as_in_training(kind: pa.DataType, feature: Feature) -> bool:
    """Spark takes 7.0 for another label than 7, but pandas and CSV files mix those up."""
    if not feature.categorical:
        return True
    return pa.types.is_floating(kind) != feature.textual or pa.types.is_decimal(kind)
