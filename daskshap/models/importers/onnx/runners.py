"""Call an ONNX model on any number of rows, on any worker."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnxruntime

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.importers.networks.feeds import Input, in_fixed_batches, side_by_side


@dataclass(frozen=True)
class Runner:
    content: bytes = field(repr=False)
    inputs: list[Input]
    batch: int | None  # the one number of rows that it takes, if it is fixed
    columns: slice = field(default_factory=lambda: slice(None))  # the outputs that count

    @classmethod
    def of(cls, model: Any) -> Runner:
        constants = {each.name for each in model.graph.initializer}
        given = [each for each in model.graph.input if each.name not in constants]
        inputs = [_input(each) for each in given]
        batch = given[0].type.tensor_type.shape.dim[0].dim_value
        return cls(model.SerializeToString(), inputs, batch if batch > 0 else None)

    def __call__(self, tensors: list[Array]) -> Array:
        if self.batch is None:
            return self._run(tensors)[:, self.columns]
        return in_fixed_batches(self._run_each, self.batch, tensors)[:, self.columns]

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.content, self.inputs, self.batch, self.columns)

    def batched(self, example: list[Array]) -> Runner:
        """A graph that was exported for one number of rows often works for any, and far sooner."""
        if self.batch is None:
            return self
        model = onnx.load_from_string(self.content)
        for each in model.graph.input:
            if each.name in {given.name for given in self.inputs}:
                each.type.tensor_type.shape.dim[0].dim_param = "rows"
        free = replace(self, content=model.SerializeToString(), batch=None)
        with suppress(Exception):  # the runtime's errors have no base of their own
            samples = (example, [np.concatenate([each, each[1:]]) for each in example])
            if all(np.allclose(free(each), self(each), 1e-4, 1e-6) for each in samples):
                return free
        return self

    @cached_property
    def _session(self) -> Any:
        return session_of(self.content)

    def _run(self, tensors: list[Array]) -> Array:
        named = {each.name: tensor for each, tensor in zip(self.inputs, tensors, strict=True)}
        return side_by_side(self._session.run(None, named), len(tensors[0]))

    def _run_each(self, batches: list[Array]) -> Array:
        return np.array([self._run(list(tensors)) for tensors in zip(*batches, strict=True)])


def session_of(content: bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the rows are shared among threads or workers instead
    options.log_severity_level = 4  # its errors reach us as exceptions
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def _input(described: Any) -> Input:
    tensor = described.type.tensor_type
    shape = tuple(each.dim_value for each in tensor.shape.dim)
    if not shape or not all(size > 0 for size in shape[1:]):
        raise InputError(
            f"the model's input {described.name!r} is not a tensor of rows with a fixed number of "
            "columns. Export it with only the first axis dynamic."
        )
    return Input(described.name, shape[1:], onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
