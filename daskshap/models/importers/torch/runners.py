"""Call a module or a program on NumPy's arrays, on any worker."""

import copy
import io
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from daskshap.arrays import Array
from daskshap.errors import InputError, with_cause
from daskshap.models.identities import identity_of
from daskshap.models.importers.networks.feeds import Input, in_fixed_batches, side_by_side
from daskshap.models.model import Identity

_PLAIN = (bool, int, float, str, tuple)


class ModuleRunner:
    def __init__(self, module: Any) -> None:
        self.inputs: list[Input] = []  # only a table can tell
        self._module = _copied(module).cpu().eval()
        self.dtype = _precision(self._module.state_dict())
        if self.dtype == np.float32:
            self._module.float()  # half precision is slow on a processor

    def __call__(self, tensors: list[Array]) -> Array:
        return _outputs(self._module, tensors)

    def identity(self) -> Identity:
        parts = [(type(each), _settings(each)) for each in self._module.modules()]
        return _identity(self._module.state_dict(), parts)

    def program(self, example: list[Array]) -> tuple[Any, int]:
        """With the number of rows to trace it on."""
        try:
            return torch.export.export(self._module, tuple(map(torch.from_numpy, example))), 1
        except Exception as error:
            raise InputError(
                f"deep reads a module's graph, but torch.export cannot make it: {with_cause(error)}"
                ". Use method = 'sampling', which only calls the model."
            ) from None


class ProgramRunner:
    def __init__(self, program: Any) -> None:
        self._program = program
        with warnings.catch_warnings(action="ignore"):
            self._module = program.module(check_guards=False)
        names = program.graph_signature.user_inputs
        examples = {x.name: x.meta["val"] for x in program.graph.nodes if x.name in names}
        self.inputs = [_input(name, examples.get(name)) for name in names]
        self.dtype = _precision(program.state_dict)
        rows = examples[names[0]].shape[0]
        self._batch = rows if isinstance(rows, int) else None
        if self._batch is None:  # it may have been exported for a range of rows
            allowed = program.range_constraints[rows.node.expr]
            low, high = allowed.lower, allowed.upper
            self._batch = int(high) if high < 2**20 else int(low) if low > 2 else None

    def __call__(self, tensors: list[Array]) -> Array:
        if self._batch is None:
            return _outputs(self._called, tensors)
        return in_fixed_batches(partial(_outputs, torch.vmap(self._flat)), self._batch, tensors)

    def __reduce__(self) -> tuple[Any, ...]:
        with warnings.catch_warnings(action="ignore"):
            torch.export.save(self._program, saved := io.BytesIO())
        return _from_program, (saved.getvalue(),)

    def identity(self) -> Identity:
        program = self._program
        steps = [(str(x.target), str(x.args), str(x.kwargs)) for x in program.graph.nodes]
        return _identity(program.state_dict | program.constants, steps)

    def program(self, _: list[Array]) -> tuple[Any, int]:
        return self._program, self._batch or 1

    def _called(self, *tensors: Any) -> Any:
        arguments, keywords = _pytree.tree_unflatten(tensors, self._program.call_spec.in_spec)
        return self._module(*arguments, **keywords)

    def _flat(self, *tensors: Any) -> Any:
        outputs = _pytree.tree_leaves(self._called(*tensors))
        return torch.hstack([each.reshape(self._batch, -1) for each in outputs])


def exported_again(module: Any) -> Any:
    """What `program.module()` returns can be neither copied nor sent to a worker."""
    inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    examples = tuple(torch.zeros(list(map(int, x.shape)), dtype=x.dtype) for x in inputs)
    rows = [{0: torch.export.Dim.AUTO}] * len(examples)
    return torch.export.export(module, examples, dynamic_shapes=rows)


def numpy_type(dtype: Any) -> Any:
    try:
        return torch.empty(0, dtype=dtype).numpy().dtype
    except TypeError:
        raise InputError(f"the network computes in {dtype}. Export it in float32.") from None


def _outputs(forward: Any, tensors: list[Array]) -> Array:
    with torch.inference_mode():
        returned = _pytree.tree_leaves(forward(*map(torch.from_numpy, tensors)))
    return side_by_side([each.double().numpy() for each in returned], len(tensors[0]))


def _input(name: str, example: Any) -> Input:
    shape = getattr(example, "shape", ())
    if not shape or not all(isinstance(size, int) for size in shape[1:]):
        raise InputError(
            f"the program's input {name!r} is not a tensor of rows with a fixed number of columns. "
            "Export it with tensors alone, and with only their first axis dynamic."
        )
    return Input(name, tuple(shape[1:]), numpy_type(example.dtype))


def _copied(module: Any) -> Any:
    """The user's own stays in its mode, and on its device."""
    # What a forward pass has left in an attribute cannot be copied while it has a history.
    left = (x for part in module.modules() for x in vars(part).values() if torch.is_tensor(x))
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in left})


def _precision(state: dict[str, Any]) -> Any:
    is_double = any(getattr(each, "dtype", None) == torch.float64 for each in state.values())
    is_single = any(getattr(each, "dtype", None) == torch.float32 for each in state.values())
    return np.float64 if is_double and not is_single else np.float32


def _settings(module: Any) -> dict[str, Any]:
    """Those of a module itself, such as a slope, a scale or a function to call."""
    own = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    own |= {name: value for name, value in module._buffers.items() if value is not None}
    return {
        name: _numbers(value) if torch.is_tensor(value) else getattr(value, "__name__", value)
        for name, value in own.items()
        if isinstance(value, (*_PLAIN, list, np.ndarray, torch.Tensor)) or callable(value)
    }


def _numbers(tensor: Any) -> Array:
    return np.asarray(tensor.detach().cpu().double().numpy())


def _identity(state: dict[str, Any], *structure: Any) -> Identity:
    weights = {name: _numbers(each) for name, each in state.items() if torch.is_tensor(each)}
    return identity_of(weights, *structure)


def _from_program(content: bytes) -> ProgramRunner:
    with warnings.catch_warnings(action="ignore"):
        return ProgramRunner(torch.export.load(io.BytesIO(content)))
