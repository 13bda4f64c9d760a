"""Spark ML's models, read from the Parquet and JSON that Spark saves, without Java."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskshap.errors import InputError, listing
from daskshap.models.importers import Request
from daskshap.models.importers.spark.columns import Columns
from daskshap.models.importers.spark.predictors import PREDICTORS
from daskshap.models.importers.spark.saved import SavedStage
from daskshap.models.model import Model, output_names
from daskshap.models.schema import Schema


def convert(fitted: Any, request: Request) -> Model:
    stages = (fitted if isinstance(fitted, SavedStage) else SavedStage.of(fitted)).stages()
    ends = [at for at, stage in enumerate(stages) if stage.kind in PREDICTORS]
    if not ends:
        raise InputError(
            f"daskshap cannot read Spark's {stages[-1].kind if stages else 'empty pipeline'}. "
            f"It reads {listing(PREDICTORS, 20)}, alone or at the end of a PipelineModel."
        )
    last = stages[ends[-1]]
    inner = PREDICTORS[last.kind](last)
    columns = Columns(stages[: ends[-1]], request.widths)
    design = columns.features_of(last, len(inner.schema.features))
    classes = columns.labels_of(last.params.get("labelCol"), len(inner.classes)) or inner.classes
    return replace(
        inner,
        kind=f"Spark {last.kind}",
        schema=Schema(tuple(columns.features)),
        outputs=output_names(len(inner.outputs), classes),
        classes=classes,
        native=lambda rows: design.compute(rows).T,
        accept=None,
        forgets_missing=False,
        design=design.compute,
        source=np.array(design.sources),
    )
