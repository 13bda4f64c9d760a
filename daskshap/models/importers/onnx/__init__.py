"""ONNX models, run by ONNX Runtime."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper

from daskshap.errors import InputError
from daskshap.models import links
from daskshap.models.importers import NO_EXACT_METHOD, Request
from daskshap.models.importers.networks.feeds import design_of, feeds, schema_of
from daskshap.models.importers.networks.trial import answers
from daskshap.models.importers.onnx.graphs import classes_of, with_scores_alone
from daskshap.models.importers.onnx.operations import network_of
from daskshap.models.importers.onnx.runners import Runner
from daskshap.models.model import Identity, Model, Obstacle
from daskshap.models.outputs import output_names
from daskshap.models.rows import Rows
from daskshap.models.schema import Labels

_CLASSICAL = Obstacle("an ONNX model can only be called", "Its library's own file may be exact.")


def load(content: bytes, beside: Callable[[str], bytes]) -> Any:
    """With the weights that lie in other files, as PyTorch saves them. `beside` reads those."""
    model, stored = onnx.load_from_string(content), dict[str, bytes]()
    if not model.graph.node:
        raise ValueError("it has no graph")
    for tensor in filter(external_data_helper.uses_external_data, model.graph.initializer):
        where = external_data_helper.ExternalDataInfo(tensor)
        if PurePosixPath(where.location).is_absolute() or ".." in where.location.split("/"):
            raise InputError(
                f"its weights lie outside its folder, in {where.location!r}. Save it again."
            )
        if where.location not in stored:
            stored[where.location] = beside(where.location)
        start = where.offset or 0
        tensor.raw_data = stored[where.location][start : where.length and start + where.length]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model


def convert(fitted: Any, request: Request) -> Model:
    given = fitted if isinstance(fitted, onnx.ModelProto) else _of_session(fitted)
    proto = with_scores_alone(given)
    runner = Runner.of(proto)
    is_classical = any(node.domain == "ai.onnx.ml" for node in proto.graph.node)
    digest = hashlib.sha256(proto.graph.SerializeToString()).hexdigest()
    return Model(
        "ONNX model",
        "onnxruntime",
        schema_of(runner.inputs),
        (),
        partial(feeds, runner.inputs),
        runner,
        identity=Identity(digest),
        obstacle=_CLASSICAL if is_classical else NO_EXACT_METHOD,
        epsilon=float(np.finfo(np.float32).eps),
        complete=partial(_completed, runner, classes_of(given), request.graph),
    )


def _completed(runner: Runner, classes: Labels, as_graph: bool, model: Model, rows: Rows) -> Model:
    runner = runner.batched(model.native(rows[np.arange(5) % len(rows)]))
    model = replace(model, call=runner)
    scores = answers(model, rows)
    if (
        len(classes) == len(scores)
        and np.allclose(scores.sum(axis=0), 1, 1e-3)
        and scores.min() >= 0
    ):
        runner = replace(runner, columns=slice(1 if len(classes) == 2 else 0, None))
        outputs = output_names(len(scores[runner.columns]), classes)
        model = replace(
            model, call=runner, link=links.PROBABILITY, classes=classes, outputs=outputs
        )
    if not as_graph:
        return model
    proto = onnx.load_from_string(runner.content)
    form = network_of(proto, runner.inputs, runner.batch or 1, runner.columns)
    return replace(model, form=form, design=partial(design_of, runner.inputs))


def _of_session(session: Any) -> Any:
    path = session._model_path and Path(session._model_path)
    content = path.read_bytes() if path else session._model_bytes
    return load(content, lambda name: path.with_name(name).read_bytes())
