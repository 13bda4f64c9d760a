"""Rows bound to a model's columns, and their way back to what a library takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from daskshap.arrays import Array
from daskshap.kernels import hashing
from daskshap.models import nested
from daskshap.models.schema import Labels, Schema


@dataclass(frozen=True)
class Rows:
    schema: Schema
    columns: Array  # (features, rows) of float64: NaN is missing, and a label is its code
    extras: dict[int, Labels] = field(default_factory=dict)  # codes that follow a feature's own
    narrow: dict[int, Any] = field(default_factory=dict)  # types that preprocessing may compute in
    target: Array | None = None
    offset: Array | None = None  # added to the margin
    sparse: bool = False  # whether they came as such a matrix, with LEFT_OUT for its absent cells
    whole: set[int] = field(default_factory=set)  # the features that came as integers

    @classmethod
    def none(cls, schema: Schema) -> Rows:
        return cls(schema, np.empty((len(schema.features), 0)))

    def __len__(self) -> int:
        return int(self.columns.shape[1])

    def __getitem__(self, chosen: slice | Array) -> Rows:
        target = None if self.target is None else self.target[chosen]
        offset = None if self.offset is None else self.offset[chosen]
        return replace(self, columns=self.columns[:, chosen], target=target, offset=offset)

    def labels(self, feature: int) -> Labels:
        return self.schema.features[feature].labels + self.extras.get(feature, ())

    def unseen(self) -> dict[int, Array]:
        """For each feature that may have any, which rows hold a label that the model never saw."""
        return {
            index: self.columns[index] >= len(self.schema.features[index].labels)
            for index in self.extras
            if self.schema.features[index].kind == "label"
        }

    def unseen_counts(self) -> dict[str, int]:
        names = self.schema.names
        return {names[at]: int(rows.sum()) for at, rows in self.unseen().items() if rows.any()}

    def known(self) -> Array:
        """The columns, with unseen labels as missing."""
        columns = self.columns.copy() if self.extras else self.columns
        for index, unseen in self.unseen().items():
            columns[index, unseen] = np.nan
        return columns

    def by_label(self, feature: int, values: Array, missing: Any) -> Array:
        """For each row, the entry of `values` for its label."""
        codes = np.nan_to_num(self.columns[feature], nan=len(values)).astype(np.intp)
        return np.append(values, np.array([missing], values.dtype))[codes]

    def label_hashes(self, feature: int) -> Array:
        return np.asarray(pd.util.hash_array(_texts(self.labels(feature)), categorize=False))

    def hashes(self, seed: int) -> Array:
        """One per row, from its features alone."""
        words = hashing.number_words(self.columns)
        for index, feature in enumerate(self.schema.features):
            if feature.categorical:  # extra labels have different codes in different batches
                words[index] = self.by_label(index, self.label_hashes(index), 0)
        return hashing.combined(words, seed)

    def column(self, index: int) -> Any:
        """One feature as the user holds it, with labels in place of codes."""
        feature, numbers = self.schema.features[index], self.columns[index]
        if not feature.categorical:
            dtype = feature.dtype or self.narrow.get(index)
            return numbers if dtype is None else _narrowed(numbers, dtype)
        if nested.is_nested(feature.dtype):
            cells = nested.from_labels(self.labels(index), feature.dtype)
            return pd.Series(self.by_label(index, cells, None), dtype=object)
        labels = pd.Index(self.labels(index), tupleize_cols=False)
        codes = np.nan_to_num(numbers, nan=-1).astype(np.int64)
        if isinstance(feature.dtype, pd.CategoricalDtype):
            return pd.Categorical.from_codes(codes, labels, feature.dtype.ordered)
        if labels.dtype.kind == "M" and feature.dtype is not None:
            labels = labels.astype(feature.dtype)
        if labels.dtype.kind in "iufM" or feature.dtype is not None:
            return pd.api.extensions.take(labels.array, codes, allow_fill=True)
        return pd.Series(self.by_label(index, labels.to_numpy(object), feature.null), dtype=object)

    def to_pandas(self) -> pd.DataFrame:
        columns = {name: self.column(index) for index, name in enumerate(self.schema.names)}
        return pd.DataFrame(columns, copy=False)

    def to_given(self) -> Any:
        """In the kind of table that a model without a record of its columns takes."""
        if self.schema.takes == "frame":
            return self.to_pandas()
        if self.schema.takes == "column":
            return self.to_pandas().iloc[:, 0]
        if self.schema.takes == "records":
            return self.to_pandas().to_dict("records")
        dense = self.to_numpy()
        if not self.sparse:
            return dense
        stored = (self.columns.T != 0) | ~np.signbit(self.columns.T)
        return sparse.csr_matrix((dense[stored], np.nonzero(stored)), dense.shape)

    def to_numpy(self) -> Array:
        if any(feature.categorical for feature in self.schema.features):
            return self.to_pandas().to_numpy()
        if len(self.narrow) < len(self.columns):
            return self.columns.T
        return _narrowed(self.columns.T, np.result_type(*set(self.narrow.values())))


def concatenate(parts: Sequence[Rows]) -> Rows:
    """Join rows of one schema, giving their extra labels common codes."""
    first = parts[0]
    if len(parts) == 1:
        return first
    extras: dict[int, dict[Any, int]] = {}
    columns, start = np.concatenate([part.columns for part in parts], axis=1), 0
    for part in parts:
        for index, labels in part.extras.items():
            own, common = len(first.schema.features[index].labels), extras.setdefault(index, {})
            codes = [*range(own), *(common.setdefault(each, own + len(common)) for each in labels)]
            recoded = part.by_label(index, np.array(codes, float), np.nan)
            columns[index, start : start + len(part)] = recoded
        start += len(part)

    def joined(arrays: list[Any]) -> Array | None:
        return None if any(each is None for each in arrays) else np.concatenate(arrays)

    return Rows(
        first.schema,
        columns,
        {index: tuple(common) for index, common in extras.items()},
        dict(set.intersection(*(set(part.narrow.items()) for part in parts))),
        joined([part.target for part in parts]),
        joined([part.offset for part in parts]),
        any(part.sparse for part in parts),
        set.intersection(*(part.whole for part in parts)),
    )


def _texts(labels: Labels) -> Array:
    return np.array([str(label) for label in labels], object)


def _narrowed(numbers: Array, dtype: Any) -> Array:
    """The numbers in a narrower type, if it holds them all."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = numbers.astype(dtype)
    return narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers
