"""The public explainer for rows in memory."""

import inspect
import os
import pickle
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import cloudpickle
import numpy as np

from daskshap.arrays import Array
from daskshap.config.job import Job
from daskshap.config.options import Options, Reasons, documented, validated
from daskshap.explainers import shap_habits
from daskshap.explainers.attribution import Attribution
from daskshap.explainers.axes import FEATURE, OUTPUT, PARTNER, ROW
from daskshap.explainers.checks import Checker, is_checked
from daskshap.explainers.choice import build_method
from daskshap.explainers.description import unit_of
from daskshap.explainers.doubts import require_clear_offset
from daskshap.explainers.explained import Explained
from daskshap.explainers.method import Method
from daskshap.explainers.setup import make_game, read_model
from daskshap.explainers.threads import explained_in_threads, in_threads
from daskshap.explainers.trial import tried_method
from daskshap.models.rows import Rows
from daskshap.models.schema import find_columns
from daskshap.models.sources import open_source
from daskshap.models.sources.source import Source
from daskshap.models.tabular import as_records, as_table, column_names, column_types
from daskshap.models.vectors import UnknownWidths, unpacked, widths_in

_MOST_KEYS = 1000  # kinds of record that are remembered
_STARTING = threading.RLock()


class Explainer:
    """Computes the Shapley values of one model. Call it with rows, or give it to `explain`.

    Making one reads the model, so keep it if you call it often. It can be pickled, and several
    threads may call it at once.

    Args:
        model: A fitted model, the path or MLflow URI of one, or a function from a table to outputs.
        background: A table of typical rows. A value then says how far a feature moved the output
            from that of these rows. Trees and kernel machines need none.
        method: How values are computed. `auto` takes the fastest exact method that fits.
        features: The columns in training order, for a model that has no names for them.
        allow_pickle: Whether to load a pickle or joblib file, which runs code.
        **options: Those below, which are also the keys of a job's `[explainer]`.

    Options:
        {options}

    Example:
        >>> explainer = daskshap.Explainer(price, background, method="exact")
        >>> explainer({"rooms": 5, "age": 30}).values.round(6)
        array([[ 20., -20.]])
    """

    __doc__ = inspect.cleandoc(__doc__ or "").replace("    {options}", documented(Options))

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
        shap_habits.refuse_keywords(options)
        weights = options.get("background_weights")
        if weights is not None and not isinstance(weights, str):
            del options["background_weights"]
        settings = validated(Options, {"method": method, **_plain(options)})
        source = open_source(model, allow_pickle)
        background, weights = shap_habits.unmasked(background, weights)
        if hasattr(background, "__dask_graph__"):
            background = background.compute()
        elif type(background).__name__ == "LazyFrame":
            background = background.collect()
        names = None if features is None else [str(name) for name in features]
        self._prepare(partial(_first_method, source, settings, background, names, weights))
        with suppress(UnknownWidths):  # then the first table will tell
            self._start(background)

    @classmethod
    def from_job(cls, job: Job | str | os.PathLike[str]) -> Self:
        """Make the explainer that a job describes, so that a service gives the job's values.

        It reads the job's model and background. It reads the first rows of the job's table only
        if the model needs that to tell its columns apart.

        Args:
            job: The path of a job file, or a `Job`.

        Returns:
            An `Explainer`, whose attributions have the job's `[reasons]` as their defaults.

        Example:
            >>> daskshap.Explainer.from_job(job)({"rooms": 5, "age": 30}).values.round(6)
            array([[ 20., -20.]])
        """
        from daskshap.scan.serving import served  # which imports the readers of tables

        job = job.anchored(Path.cwd()) if isinstance(job, Job) else Job.load(job)
        method, reasons = served(job)
        explainer = cls.__new__(cls)
        explainer._prepare(lambda _: method, reasons, [*job.data.copied, job.data.label or ""])
        explainer._start(None)
        return explainer

    def _prepare(
        self, build: Any, reasons: Reasons | None = None, others: Collection[str] = ()
    ) -> None:
        self._build, self._reasons, self._others = build, reasons, others
        self._checker = Checker()
        self._first: Method | None = None
        self._latest: tuple[Any, Method | None] = (None, None)
        self._plain_keys: set[tuple[Any, ...]] = set()  # of records that have been explained

    def __getstate__(self) -> bytes:
        """The standard library cannot pickle the local functions that a model is made of."""
        return bytes(cloudpickle.dumps(vars(self) | {"_plain_keys": set()}))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __getattr__(self, name: str) -> Any:
        hint = shap_habits.MEMBERS.get(name, "")
        raise AttributeError(f"'Explainer' object has no attribute {name!r}. {hint}".rstrip(". "))

    @property
    def method(self) -> str:
        """The method in use, which is never `auto`.

        Example:
            >>> explainer.method
            'exact'
        """
        return self._method.game.options.method

    @property
    def feature_names(self) -> list[str]:
        """The names of the features, or of their groups, in the order of the values.

        Example:
            >>> explainer.feature_names
            ['rooms', 'age']
        """
        return list(self._method.game.players.names)

    @property
    def output_names(self) -> list[str]:
        """The classes or targets that are explained; of a binary classifier, its positive class.

        Example:
            >>> len(explainer.output_names)
            1
        """
        return self._method.game.output_names

    def __repr__(self) -> str:
        if self._first is None:
            return "Explainer(waiting for its first table)"
        game = self._method.game
        return f"Explainer({game.model.kind}, {self.method}, in {unit_of(game)})"

    def __call__(self, X: Any, y: Any = None) -> Attribution:
        """Explain rows that fit in memory.

        Args:
            X: A pandas, NumPy, Arrow or SciPy sparse table, a list of dicts, or one row as a dict
                or a Series.
            y: The rows' labels, for `scale="loss"`.

        Returns:
            An `Attribution`, with one value for each row and feature.

        Example:
            >>> explainer(homes[:2]).values.round(6)
            array([[-40. ,   9.5],
                   [-20. ,   9.5]])
        """
        return self._attribution(X, y, interactions=False)

    def interactions(self, X: Any, y: Any = None) -> Attribution:
        """Split each value into the feature's own effect and its effect with each other one.

        Args:
            X: The rows, as for a call.
            y: The rows' labels, for `scale="loss"`.

        Returns:
            An `Attribution` with a symmetric matrix for each row. Own effects are on the diagonal,
            and each line of a matrix adds up to that feature's value.

        Example:
            >>> explainer.interactions(homes[:3]).shape
            (3, 2, 2)
        """
        return self._attribution(X, y, interactions=True)

    @property
    def _method(self) -> Method:
        return self._first or self._start(None)

    @property
    def _needs_rows(self) -> bool:
        """Whether it must see some rows here, before workers explain a lazy table."""
        return self._first is None or self._first.game.model.settle is not None or self._asks_spark

    @property
    def _asks_spark(self) -> bool:
        return self._method.game.model.library == "pyspark" and is_checked(self._method)

    def _start(self, table: Any) -> Method:
        with _STARTING:
            method: Method = self._first or self._build(table)
            self._first, self._build = method, None
        return method

    def _method_for(self, table: Any, others: Collection[str] = ()) -> Method:
        """The table's `others` are columns with a use of their own, such as an id."""
        method = self._settled(table, others)
        game = method.game
        require_clear_offset(
            game.model, game.options, column_names(table) or (), [*others, *self._others]
        )
        return method

    def _settled(self, table: Any, others: Collection[str]) -> Method:
        """A table settles what the model leaves open: feature names, or whose labels are whose."""
        first = self._first or self._start(table)
        model = first.game.model
        if model.schema.named and model.settle is None:
            return first
        types, method = self._latest[0], self._latest[1] or first
        if types != (latest := (column_types(table), *others)):
            game = first.game.settled(table, others)
            method = method if game.model.schema == method.game.model.schema else build_method(game)
            self._latest = (latest if table.shape[0] else None, method)
        return method

    def _plainly(self, records: Any) -> tuple[Method, None, Rows] | None:
        """Records like earlier ones need no table."""
        if not records or not all(tuple(each) in self._plain_keys for each in records):
            return None
        method = self._method
        rows = method.game.bind_plainly(records)
        return (method, None, rows) if rows and self._checker.can_skip(method, rows) else None

    def _bound(self, data: Any, records: Any, labels: Any) -> tuple[Method, Any, Rows]:
        if records == []:
            data = Rows.none(self._method.game.model.schema).to_pandas()
        table = as_table(data)
        method = self._method_for(table)
        schema = method.game.model.schema
        for keys in {tuple(each) for each in records or ()}:  # a table would fill their gaps
            names = list(map(str, keys))
            find_columns(schema.stored_as(names), names, "the model's feature")
        table = unpacked(table, schema)
        return method, table, method.game.bind(table, labels)

    def _attribution(self, data: Any, labels: Any, interactions: bool) -> Attribution:
        records = as_records(data)
        method, table, rows = self._plainly(records) or self._bound(data, records, labels)
        if interactions:
            method.pair_index()  # a method without any refuses before the work starts
        explained = explained_in_threads(method, rows)
        if table is not None:
            self._checker.check(method, table, rows, explained.output)
            if records and len(self._plain_keys) < _MOST_KEYS:
                self._plain_keys.add(tuple(records[0]))
        self._checker.audit(method, rows, explained.values)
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
            _axes=(ROW, FEATURE, *[PARTNER] * interactions, *[OUTPUT] * (one is ...)),
            _partners=list(method.game.players.names) if interactions else [],
            _reasons=self._reasons,
            notes=tuple(fact for key, fact in method.facts().items() if key.endswith("_rule")),
        )


def _first_method(
    source: Source, options: Options, background: Any, names: Any, weights: Any, table: Any
) -> Method:
    read = partial(read_model, source, options, background is not None)
    try:
        model = read()
    except UnknownWidths:
        if table is None:
            raise
        model = read(widths_in(as_table(table)))
    game_of = partial(
        make_game, background=background, options=options, features=names, weights=weights
    )
    return tried_method(source, model, background, game_of)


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
