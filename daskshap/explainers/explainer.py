"""The public explainer for rows in memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.attribution import Attribution
from daskshap.explainers.attributor import Attributor, joined
from daskshap.explainers.method import Explained, slices
from daskshap.explainers.questions import ask, read_model
from daskshap.models import files
from daskshap.models.binding import as_table, column_names
from daskshap.models.rows import Rows
from daskshap.options import Options, validated

Result = TypeVar("Result")

_WORTH_A_THREAD = 5e6  # nanoseconds


class Explainer:
    """Shapley values of a model's output.

    `model` is a fitted model, the path of one, or a function from a table to outputs. Without a
    `background` the reference is the model's own: tree covers, or absent kernel factors. With one,
    absent features take the values of its rows. `features` names the columns, in training order,
    of a model that has no names. The other options are those of a job's `[explainer]`.
    """

    def __init__(
        self,
        model: Any,
        background: Any = None,
        method: str = "auto",
        *,
        features: Sequence[str] | None = None,
        allow_pickle: bool = False,
        **options: Any,
    ) -> None:
        weights = options.get("background_weights")
        if weights is not None and not isinstance(weights, str):
            del options["background_weights"]
        settings = validated(
            Options, {"method": method, **{key: _plain(value) for key, value in options.items()}}
        )
        if isinstance(model, str | os.PathLike):
            path = os.fspath(model)
            model = files.load_model(path, files.read_model(path), allow_pickle)
        if hasattr(background, "__dask_graph__"):
            background = background.compute()
        names = None if features is None else [str(name) for name in features]
        self._attributor = Attributor(
            ask(read_model(model, settings), background, settings, names, weights)
        )
        self._unit = self._attributor.facts()["unit"]  # also prepares, so that faults show here
        self._checked = False

    @property
    def method(self) -> str:
        """The method in use; never `auto`."""
        return self._attributor.question.options.method

    @property
    def feature_names(self) -> list[str]:
        return list(self._attributor.question.players.names)

    @property
    def output_names(self) -> list[str]:
        return self._attributor.output_names

    def __repr__(self) -> str:
        return f"Explainer({self._attributor.question.model.kind}, {self.method}, in {self._unit})"

    def __call__(self, X: Any, y: Any = None) -> Attribution:
        """Explain a pandas, NumPy, Arrow or SciPy sparse table. `y` has the labels, for a loss."""
        return self._attribution(X, y, interactions=False)

    def interactions(self, X: Any, y: Any = None) -> Attribution:
        """SHAP interaction values: a symmetric matrix per row, whose rows sum to the values."""
        return self._attribution(X, y, interactions=True)

    def _attribution(self, data: Any, labels: Any, interactions: bool) -> Attribution:
        table, attributor = as_table(data), self._attributor
        if (columns := column_names(table)) is not None:
            attributor = attributor.named_after(columns)
        if interactions:
            attributor.method.pair_index()  # a method without any refuses before the work starts
        rows = attributor.bind(table, labels)
        if len(rows) and not self._checked:
            attributor.check(rows)
            self._checked = True
        batches = self._batches(len(rows), attributor.method.batch_rows)
        explained = joined(
            self._spread(lambda each: attributor.explain(rows[each]), batches or [slice(0)])
        )
        values = self._matrices(rows, explained) if interactions else explained.values.T
        one: Any = (..., 0) if len(self.output_names) == 1 else ...
        return Attribution(
            values[one],
            explained.base.T[one].copy(),
            explained.output.T[one],
            None if explained.stderr is None else explained.stderr.T[one],
            list(attributor.question.players.names),
            self.output_names,
            self._unit,
            _rows=rows,
            _players=attributor.question.players,
            _index=getattr(table, "index", None),
        )

    def _matrices(self, rows: Rows, explained: Explained) -> Array:
        method, values = self._attributor.method, explained.values.T
        first, second = method.pair_index()
        diagonal = np.arange(values.shape[1])
        matrices = np.zeros((len(rows), len(diagonal), *values.shape[1:]), values.dtype)

        def fill(batch: slice) -> None:
            block = matrices[batch]
            block[:, first, second] = block[:, second, first] = method.pairs(rows[batch]).T
            block[:, diagonal, diagonal] = values[batch] - block.sum(axis=2, dtype=np.float64)

        if len(rows):
            self._spread(
                fill, self._batches(len(rows), self._attributor.pair_batches(len(rows))[0].stop)
            )
        return matrices

    def _threads(self) -> int:
        question = self._attributor.question
        # Someone else's function need not be safe to call from two threads.
        own_code = question.model.library in ("xgboost", "lightgbm", "catboost", "sklearn")
        return question.options.threads or (cores() if own_code else 1)

    def _batches(self, rows: int, most: int) -> list[slice]:
        share = max(
            -(-rows // self._threads()), int(_WORTH_A_THREAD / self._attributor.method.cost)
        )
        return slices(rows, min(most, share))

    def _spread(self, work: Callable[[slice], Result], batches: list[slice]) -> list[Result]:
        if len(batches) == 1 or self._threads() == 1:
            return [work(batch) for batch in batches]
        with ThreadPoolExecutor(self._threads()) as pool:
            return list(pool.map(work, batches))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _plain(value: Any) -> Any:
    """Options as built-in types, since users pass on NumPy's and pandas's."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value
