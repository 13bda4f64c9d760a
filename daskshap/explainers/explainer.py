"""The public explainer for rows in memory."""

import os
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from daskshap.arrays import Array
from daskshap.explainers.attribution import Attribution
from daskshap.explainers.checks import Checker
from daskshap.explainers.choice import build_method, choose_method
from daskshap.explainers.description import unit_of
from daskshap.explainers.explained import Explained, joined
from daskshap.explainers.method import Method
from daskshap.explainers.setup import make_game, read_model
from daskshap.explainers.threads import in_threads
from daskshap.models import files
from daskshap.models.binding import as_table, column_types
from daskshap.models.rows import Rows
from daskshap.options import Options, validated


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
        settings = validated(Options, {"method": method, **_plain(options)})
        if isinstance(model, str | os.PathLike):
            path = os.fspath(model)
            model = files.load_model(path, files.read_model(path), allow_pickle)
        if hasattr(background, "__dask_graph__"):
            background = background.compute()
        names = None if features is None else [str(name) for name in features]
        game = make_game(read_model(model, settings), background, settings, names, weights)
        self._method = choose_method(game)
        self._latest: tuple[Any, Method] = (None, self._method)
        self._checker = Checker()

    @property
    def method(self) -> str:
        """The method in use; never `auto`."""
        return self._method.game.options.method

    @property
    def feature_names(self) -> list[str]:
        return list(self._method.game.players.names)

    @property
    def output_names(self) -> list[str]:
        return self._method.game.output_names

    def __repr__(self) -> str:
        game = self._method.game
        return f"Explainer({game.model.kind}, {self.method}, in {unit_of(game)})"

    def __call__(self, X: Any, y: Any = None) -> Attribution:
        """Explain a pandas, NumPy, Arrow or SciPy sparse table. `y` has the labels, for a loss."""
        return self._attribution(X, y, interactions=False)

    def interactions(self, X: Any, y: Any = None) -> Attribution:
        """SHAP interaction values: a symmetric matrix per row, whose rows sum to the values."""
        return self._attribution(X, y, interactions=True)

    def _method_for(self, table: Any, others: Collection[str] = ()) -> Method:
        """A table settles what the model leaves open: feature names, or whose labels are whose."""
        model = self._method.game.model
        if model.schema.named and model.settle is None:
            return self._method
        types, method = self._latest
        if types != (latest := (column_types(table), *others)):
            game = self._method.game.settled(table, others)
            method = method if game.model.schema == method.game.model.schema else build_method(game)
            self._latest = (latest if table.shape[0] else None, method)
        return method

    def _attribution(self, data: Any, labels: Any, interactions: bool) -> Attribution:
        table = as_table(data)
        method = self._method_for(table)
        if interactions:
            method.pair_index()  # a method without any refuses before the work starts
        rows = method.game.bind(table, labels)
        explained = joined(in_threads(method, lambda each: method.explain(rows[each]), len(rows)))
        self._checker.check(method, table, rows, explained)
        values = _matrices(method, rows, explained) if interactions else explained.values.T
        one: Any = (..., 0) if len(self.output_names) == 1 else ...
        return Attribution(
            values[one],
            explained.base.T[one].copy(),
            explained.output.T[one],
            None if explained.stderr is None else explained.stderr.T[one],
            list(method.game.players.names),
            self.output_names,
            unit_of(method.game),
            _rows=rows,
            _players=method.game.players,
            _index=getattr(table, "index", None),
        )


def _matrices(method: Method, rows: Rows, explained: Explained) -> Array:
    values = explained.values.T
    first, second = method.pair_index()
    diagonal = np.arange(method.players)
    matrices = np.zeros((len(rows), method.players, *values.shape[1:]), values.dtype)

    def fill(batch: slice) -> None:
        block = matrices[batch]
        block[:, first, second] = block[:, second, first] = method.pairs(rows[batch]).T
        block[:, diagonal, diagonal] = values[batch] - block.sum(axis=2, dtype=np.float64)

    if len(rows):
        in_threads(method, fill, len(rows), method.pair_rows())
    return matrices


def _plain(value: Any) -> Any:
    """Options as built-in types, since users pass on NumPy's and pandas's."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value
