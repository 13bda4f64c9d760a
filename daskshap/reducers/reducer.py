"""What every reducer declares, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.explainers.explained import Explained
from daskshap.explainers.method import Method
from daskshap.kernels.histograms import BINS
from daskshap.kernels.profiles import HUGE
from daskshap.models.rows import Rows
from daskshap.models.targets import weights_of
from daskshap.reducers.cells import Cells, Members, cells_of, times_of, windows_of
from daskshap.reducers.layout import Layout


class Outcomes(NamedTuple):
    """What the model said of some rows, and what came true. NaN is not known."""

    scores: Array  # (scored outputs, rows)
    labels: Array  # a class is its position


class Batch:
    """Some explained rows. `table` has their time, segment and id columns."""

    def __init__(
        self,
        method: Method | None,
        layout: Layout,
        rows: Rows,
        explained: Explained,
        table: pa.Table,
        outcomes: Outcomes | None = None,
        weights: Array | None = None,
    ) -> None:
        self.method = method  # which only interactions need
        self.layout = layout
        self.rows = rows
        self.explained = explained
        self.table = table
        unknown = np.full((len(layout.scored) + 1, len(rows)), np.nan)
        self.outcomes = outcomes or Outcomes(unknown[1:], unknown[0])
        self.times = times_of(table, layout, len(rows))
        self.windows = windows_of(self.times, layout)
        self.cells, self.places = cells_of(table, self.windows, layout)
        self.members = Members.of(self.places, len(self.cells))
        self.weights = None if weights is None else weights / layout.weight_unit

    @cached_property
    def inputs(self) -> Array:
        return _binnable(self.rows, self.layout)

    @cached_property
    def masses(self) -> Array:
        """The weights, or 1 for each row."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    @cached_property
    def row_hashes(self) -> Array:
        return self.rows.hashes(0)

    @cached_property
    def keys(self) -> Array:
        return keys_of(self.rows)


class Cut(NamedTuple):
    """What stays of a summary when some of its windows go."""

    cells: Array  # places among its own
    windows: Array
    share: float  # of its rows
    layout: Layout


class Reducer(ABC):
    """A state that merges in any order. A subclass is a dataclass with its schema's fields."""

    name: ClassVar[str]  # in stored summaries
    schema: ClassVar[dict[str, type]]  # each stored field, with its NumPy type or `pa.Table`

    @classmethod
    @abstractmethod
    def update(cls, batch: Batch) -> Self | None:
        """The state of one batch, if it has any."""

    @classmethod
    @abstractmethod
    def merge(cls, parts: Sequence[Self], cells: Cells, places: Sequence[Array]) -> Self:
        """The state of all parts. `places` says where each part's cells are among `cells`."""

    def cut(self, cut: Cut) -> Self:
        """The state of the rows that stay. One that knows nothing of time stays as it is."""
        return self

    def results(self, cells: Cells) -> dict[str, pd.DataFrame | None]:
        """Tables for the output folder, by name; None for one that this job does not make."""
        return {}

    @staticmethod
    def size(layout: Layout, windows: int, cells: int) -> int:
        """Bytes in memory, which count towards `reduce.summary_mb`."""
        return 0


def weights_in(table: pa.Table, name: str | None) -> Array | None:
    return weights_of(table[name].combine_chunks(), name) if name else None


def keys_of(rows: Rows) -> Array:
    """Inputs as every model has them: numbers in single precision, and labels by their text."""
    with np.errstate(over="ignore"):
        keys = np.add(rows.columns, 0, dtype=np.float32, order="C")  # -0 becomes 0
    for at, feature in enumerate(rows.schema.features):
        if feature.categorical:
            keys[at] = rows.by_label(at, label_keys(rows.labels(at)), np.nan)
    return np.asarray(keys)


def label_keys(labels: Sequence[object]) -> Array:
    texts = np.array([str(label) for label in labels], object)
    return np.asarray(pd.util.hash_array(texts, categorize=False) % 2**24, np.float32)


def _binnable(rows: Rows, layout: Layout) -> Array:
    """Inputs as they are binned: labels by code, and numbers by arcsinh, which tames outliers."""
    known = rows.known()
    inputs = np.arcsinh(known)
    inputs[np.abs(inputs) >= np.arcsinh(HUGE)] = np.nan  # or one such value would fill all bins
    for at, feature in enumerate(rows.schema.features):
        if feature.kind == "open":  # new labels have no code that all batches agree on
            own = len(feature.labels)
            codes = own + (rows.label_hashes(at) % max(BINS - own, 16)).astype(np.float64)
            codes[:own] = np.arange(own)
            inputs[at] = rows.by_label(at, codes, np.nan)
        elif layout.labels[at] is not None:
            inputs[at] = known[at].clip(-1, 2**31)
    return np.asarray(inputs)
