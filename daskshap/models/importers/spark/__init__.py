"""Spark ML's models, read from the Parquet and JSON that Spark saves, without Java."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.errors import InputError, listing
from daskshap.models.identities import identity_of
from daskshap.models.importers import Request
from daskshap.models.importers.spark.columns import Columns
from daskshap.models.importers.spark.predictors import PREDICTORS
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.importers.spark.transform import Transform
from daskshap.models.model import Model, Original
from daskshap.models.outputs import output_names
from daskshap.models.schema import Schema

_NAMES_CLASSES = "IndexToString"


def convert(fitted: Any, request: Request) -> Model:
    stages = (fitted if isinstance(fitted, SavedStage) else SavedStage.of(fitted)).stages()
    ends = [at for at, stage in enumerate(stages) if stage.kind in PREDICTORS]
    if not ends:
        raise InputError(
            f"daskshap cannot read Spark's {stages[-1].kind if stages else 'empty pipeline'}. "
            f"It reads {listing(PREDICTORS, 20)}, alone or at the end of a PipelineModel."
        )
    steps, last = stages[: ends[-1]], stages[ends[-1]]
    if after := [each.kind for each in stages[ends[-1] + 1 :] if each.kind != _NAMES_CLASSES]:
        raise InputError(
            f"the pipeline's stage {after[0]} comes after its {last.kind}, and may change the "
            "prediction. To explain what goes into it, give a PipelineModel of the earlier stages."
        )
    inner = PREDICTORS[last.kind](last)
    columns = Columns(steps, request)
    design = columns.features_of(last, len(inner.schema.features))
    used = [steps[at] for at in sorted(columns.used)]
    classes = columns.labels_of(last.params.get("labelCol", ""), len(inner.classes))
    classes = classes or inner.classes
    raw = inner.link.response is None
    scores = "rawPredictionCol" if raw else "probabilityCol"
    answer = scores if classes else "predictionCol"
    transform = Transform([*used, last], columns.features, request.integers, answer)
    if not isinstance(fitted, SavedStage):
        transform.remember(fitted)
    return replace(
        inner,
        kind=f"Spark {last.kind}",
        library="pyspark",
        schema=Schema(tuple(columns.features)),
        outputs=output_names(len(inner.outputs), classes),
        classes=classes,
        native=lambda rows: design.compute(rows).T,
        accept=None,
        original=Original(transform, raw),
        identity=identity_of([each.settings for each in used], last.params.get("missing")),
        sentinels={},
        design=design.compute,
        source=np.array(design.sources),
    )
