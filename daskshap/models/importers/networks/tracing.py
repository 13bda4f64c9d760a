"""Follow one row through a library's operations, and note them as the nodes of a `Network`.

A linear operation is not read but probed: its library runs it on one cell at a time, which gives
its matrix. So layouts, strides, padding and broadcasting all stay the library's business.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from daskshap.arrays import Array
from daskshap.errors import InputError
from daskshap.models.importers.networks.curves import CURVES, looked_up
from daskshap.models.importers.networks.feeds import Input
from daskshap.models.importers.networks.fusing import simplified
from daskshap.models.networks import Affine, Curve, Network, Node, Product

_MOST_CELLS = 2**15  # of one row in one tensor
_PROBE = 2.0**40  # beside which a bias leaves no trace, even in float32


class NoRule(Exception):
    """An operation is none of the three kinds, at least with these operands."""


@dataclass(frozen=True)
class Traced:
    """A tensor that depends on the row."""

    number: int  # of the network's tensor that holds its `cells`
    cells: Array  # flat places; the others are constant, or belong to other rows of a fixed batch
    rest: Array  # in the library's shape and type, with zeros at the `cells`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rest.shape


Value = Any  # a `Traced`, or a constant that NumPy takes


def refusal(operation: str, cause: Exception | None = None) -> InputError:
    how = f" {cause}" if str(cause or "") else ""
    return InputError(
        f"deep has no rule for the network's operation {operation}{how}. Use method = 'sampling', "
        "which only calls the model."
    )


class Tracer:
    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def inputs(self, inputs: Sequence[Input], batch: int) -> list[Traced]:
        """Their first rows are the design's columns, side by side."""
        columns = sparse.eye_array(sum(each.width for each in inputs), format="csr")
        traced, start = [], 0
        for each in inputs:
            node = Affine((0,), (columns[start : start + each.width],), np.zeros(each.width))
            rest = np.zeros((batch, *each.shape), each.dtype)
            traced.append(self._added(node, np.arange(each.width), rest))
            start += each.width
        return traced

    def network(self, outputs: Sequence[Value], batch: int, columns: slice) -> Network:
        def first_row(*tensors: Array) -> Array:
            return np.concatenate([x.reshape(batch, -1)[0] for x in tensors])[columns]

        last = self.linear(first_row, *outputs, keep=slice(None))
        if not isinstance(last, Traced):
            raise InputError("the network's output does not depend on its input.")
        return simplified(self._nodes)

    def linear(self, operation: Callable[..., Any], *operands: Value, keep: Any = None) -> Value:
        """`keep` are the cells to trace, if not just those that the row moves."""
        traced = {at: each for at, each in enumerate(operands) if isinstance(each, Traced)}
        given = [each.rest.copy() if isinstance(each, Traced) else each for each in operands]
        rest = np.array(operation(*given))
        if not traced:
            return rest
        run = partial(_change, partial(operation, *given), rest)
        matrices = [_probed(run, given[at], x.cells, rest) for at, x in traced.items()]
        _require_linear(run, [(given[at], x.cells) for at, x in traced.items()], matrices)
        moved = np.flatnonzero(sum(np.diff(matrix.indptr) for matrix in matrices))
        cells = moved if keep is None else np.arange(rest.size)[keep]
        if not len(cells):
            return rest
        inputs = tuple(each.number for each in traced.values())
        bias = rest.ravel()[cells].astype(np.float64)
        return self._added(Affine(inputs, tuple(x[cells] for x in matrices), bias), cells, rest)

    def curve(self, name: str, x: Traced, *parameters: Value, function: Any = None) -> Traced:
        """Each parameter is one number, or one for each cell."""
        if any(isinstance(each, Traced) for each in parameters):
            raise NoRule("of two tensors that both depend on the row")
        x = self.spread(x, np.broadcast_shapes(x.shape, *map(np.shape, parameters)))
        function = function or CURVES[name]
        each_cell = [np.broadcast_to(each, x.shape).reshape(-1, 1) for each in parameters]
        with np.errstate(all="ignore"):
            rest = function(x.rest.reshape(-1, 1), *each_cell).reshape(x.shape)
        rest = rest.astype(x.rest.dtype if x.rest.dtype.kind == "f" else np.float32)
        node = Curve((x.number,), name, function, tuple(each[x.cells] for each in each_cell))
        return self._added(node, x.cells, rest)

    def product(self, a: Value, b: Value) -> Value:
        if not (isinstance(a, Traced) and isinstance(b, Traced)):
            dtype = (a if isinstance(a, Traced) else b).rest.dtype
            return self.linear(lambda a, b: _as_floats(a * b, dtype), a, b)
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = self.spread(a, shape), self.spread(b, shape)
        cells = np.union1d(a.cells, b.cells)
        rest = a.rest * b.rest
        a, b = (
            x if len(x.cells) == len(cells) else self.linear(np.copy, x, keep=cells) for x in (a, b)
        )
        return self._added(Product((a.number, b.number)), cells, rest)

    def spread(self, x: Traced, shape: tuple[int, ...]) -> Traced:
        return x if x.shape == shape else self.linear(partial(np.broadcast_to, shape=shape), x)

    def cast(self, x: Traced, dtype: Any) -> Traced:
        if np.dtype(dtype).kind == "b":
            raise NoRule("to truth values")
        if np.dtype(dtype).kind in "iu" and x.rest.dtype.kind == "f":
            x = self.curve("trunc", x)
        return Traced(x.number, x.cells, x.rest.astype(dtype))

    def embedding(self, table: Value, codes: Traced) -> Traced:
        if isinstance(table, Traced):
            raise NoRule("with positions that depend on the row")
        columns = np.arange(table[0].size).reshape(table.shape[1:])
        codes = Traced(
            codes.number, codes.cells, codes.rest.reshape(codes.shape + (1,) * columns.ndim)
        )
        look_up = partial(looked_up, table.reshape(len(table), -1))
        found = self.curve("embedding", codes, columns, function=look_up)
        return self.cast(found, table.dtype)

    def _added(self, node: Node, cells: Array, rest: Array) -> Traced:
        if len(cells) > _MOST_CELLS:
            raise NoRule(f"on {len(cells):,} cells of a row; the limit is {_MOST_CELLS:,}")
        self._nodes.append(node)
        rest = np.nan_to_num(np.array(rest, order="C"), posinf=0, neginf=0)
        rest.flat[cells] = 0
        return Traced(len(self._nodes), cells, rest)


def _as_floats(result: Any, dtype: Any) -> Any:
    """NumPy would widen what the libraries keep in float32."""
    if np.asarray(result).dtype.kind != "f":
        return result
    return np.asarray(result, dtype if dtype.kind == "f" else np.float32)


def _change(operation: Callable[[], Array], rest: Array) -> Array:
    return np.subtract(operation(), rest, dtype=np.float64).ravel()


def _probed(change: Callable[[], Array], operand: Array, cells: Array, rest: Array) -> Any:
    """The (result's cells, `cells`) matrix."""
    size = _PROBE if operand.dtype.kind == rest.dtype.kind == "f" else 1
    rounded = np.result_type(rest.dtype, np.float32)
    places, weights = [], []
    for cell in cells:
        operand.flat[cell] = size
        column = change() / size
        operand.flat[cell] = 0
        places.append(np.flatnonzero(column))
        weights.append(column[places[-1]].astype(rounded))
    starts = np.cumsum([0, *map(len, places)])
    columns = (np.concatenate(weights, dtype=np.float64), np.concatenate(places), starts)
    return sparse.csc_array(columns, (rest.size, len(cells))).tocsr()


def _require_linear(
    change: Callable[[], Array], operands: list[tuple[Array, Array]], matrices: list[Any]
) -> None:
    """A product of matrices, say, is linear only while one of them is constant."""
    random, expected, sizes = np.random.default_rng(0), 0.0, 0.0
    for (operand, cells), matrix in zip(operands, matrices, strict=True):
        numbers = random.integers(1, 4, len(cells)) * (2**20 if operand.dtype.kind == "f" else 1)
        operand.flat[cells] = numbers
        expected = expected + matrix @ numbers
        sizes = sizes + abs(matrix) @ numbers
    if not (np.abs(change() - expected) <= 1e-3 * sizes).all():
        raise NoRule("where it is not linear in the row")
