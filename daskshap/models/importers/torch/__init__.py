"""PyTorch's modules and exported programs."""

import io
import zipfile
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from daskshap.errors import InputError
from daskshap.models.importers import NO_EXACT_METHOD, Request
from daskshap.models.importers.networks.feeds import Input, design_of, feeds, schema_of
from daskshap.models.importers.networks.trial import answers
from daskshap.models.importers.torch.operations import network_of
from daskshap.models.importers.torch.runners import ModuleRunner, ProgramRunner, exported_again
from daskshap.models.model import Model
from daskshap.models.rows import Rows
from daskshap.models.schema import Schema


def load(content: bytes) -> Any:
    """Each of these formats can run code."""
    names = [name.partition("/")[2] for name in zipfile.ZipFile(io.BytesIO(content)).namelist()]
    if "constants.pkl" in names:
        raise InputError("it is TorchScript. Save the model with torch.export.save instead.")
    if "data.pkl" not in names:
        return torch.export.load(io.BytesIO(content))
    loaded = torch.load(io.BytesIO(content), "cpu", weights_only=False)
    if not isinstance(loaded, torch.nn.Module):
        raise InputError(
            "it holds weights, but not the network that they belong to. Load them into your "
            "module, and save that with torch.export.save."
        )
    return loaded


def convert(fitted: Any, request: Request) -> Model:
    if isinstance(fitted, torch.fx.GraphModule) and hasattr(fitted, "range_constraints"):
        fitted = exported_again(fitted)
    is_program = isinstance(fitted, torch.export.ExportedProgram)
    runner = ProgramRunner(fitted) if is_program else ModuleRunner(fitted)
    return Model(
        "PyTorch program" if is_program else f"PyTorch {type(fitted).__name__}",
        "torch",
        schema_of(runner.inputs) if runner.inputs else Schema((), arrays_hold_codes=True),
        (),
        partial(feeds, runner.inputs),
        runner,
        identity=runner.identity(),
        obstacle=NO_EXACT_METHOD,
        epsilon=float(np.finfo(runner.dtype).eps),
        complete=partial(_completed, runner, request.graph),
    )


def _completed(runner: Any, as_graph: bool, model: Model, background: Rows) -> Model:
    inputs = runner.inputs or _inputs_that_work(runner, model, background)
    model = replace(model, native=partial(feeds, inputs))
    answers(model, background)
    if not as_graph:
        return model
    program, batch = runner.program(model.native(background[:1]))
    form = network_of(program, inputs, batch)
    return replace(model, form=form, design=partial(design_of, inputs))


def _inputs_that_work(runner: ModuleRunner, model: Model, background: Rows) -> list[Input]:
    """A module does not say what it takes: floats, or else the codes for an embedding."""
    refusals = []
    for dtype in (runner.dtype, np.int64):
        inputs = [Input("x", (len(background.columns),), dtype)]
        try:
            answers(replace(model, native=partial(feeds, inputs)), background)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return inputs
    raise InputError(
        f"{refusals[0]} It was given one tensor of {len(background.columns)} columns. If it takes "
        "only some, list them in `features`. If it takes several tensors, give "
        "torch.export.export(module, example)."
    )
