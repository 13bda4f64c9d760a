"""Some of each window's labels that are not among a feature's known ones, to name them by.

They are those of the rows with the lowest hashes, so they are the same however the table is split.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.reducers.cells import windows_of
from daskshap.reducers.layout import Layout
from daskshap.reducers.reducer import Batch, Cut, Reducer

_ROWS = 30  # of each window and feature
_COLUMNS = pa.schema(
    {"window": pa.int64(), "feature": pa.string(), "hash": pa.uint64(), "label": pa.string()}
)


@dataclass(frozen=True)
class NewLabels(Reducer):
    name = "new_labels"
    schema: ClassVar = {"rows": pa.Table}

    rows: pa.Table

    @classmethod
    def update(cls, batch: Batch) -> NewLabels | None:
        rows, found = batch.rows, []
        for at in rows.extras:
            feature = rows.schema.features[at]
            new = np.flatnonzero(rows.columns[at] >= len(feature.labels))
            own = pd.DataFrame({"window": batch.windows[new], "hash": batch.row_hashes[new]}, new)
            own = _lowest(own, ["window"])
            labels, codes = rows.labels(at), rows.columns[at, own.index].astype(int)
            if len(own):
                found.append(
                    own.assign(feature=feature.name, label=[str(labels[x]) for x in codes])
                )
        return cls._of(pd.concat(found)) if found else None

    @classmethod
    def merge(cls, parts: Sequence[NewLabels], *_: object) -> NewLabels:
        return cls._of(pa.concat_tables(part.rows for part in parts).to_pandas())

    @classmethod
    def _of(cls, rows: pd.DataFrame) -> NewLabels:
        kept = _lowest(rows, ["window", "feature"])
        return cls(pa.table({name: kept[name].to_numpy() for name in _COLUMNS.names}, _COLUMNS))

    def cut(self, cut: Cut) -> NewLabels:
        return NewLabels(self.rows.filter(np.isin(self.rows["window"], cut.windows)))

    def regrouped(self, to: Layout) -> NewLabels:
        rows = self.rows.to_pandas()
        return self._of(rows.assign(window=windows_of(rows["window"].to_numpy(), to)))

    def of_feature(self, name: str, windows: Array | int) -> list[str]:
        """The commonest first."""
        rows = self.rows.filter(np.isin(self.rows["window"], windows)).to_pandas()
        counts = rows.loc[rows["feature"] == name, "label"].value_counts().sort_index()
        return list(counts.sort_values(ascending=False, kind="stable").index)


NO_NEW_LABELS = NewLabels(_COLUMNS.empty_table())


def _lowest(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    ordered = rows.sort_values([*keys, "hash"]).drop_duplicates([*keys, "hash"])
    return ordered.groupby(keys).head(_ROWS)
