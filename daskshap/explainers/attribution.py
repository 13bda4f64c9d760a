"""The result of explaining rows in memory."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.explainers.explained import Explained
from daskshap.explainers.players import Players
from daskshap.models.rows import Rows


@dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """Shapley values, laid out like `shap.Explanation`.

    `values` is (rows, features), with a second features axis for interactions and a last axis if
    there are several outputs. `base_values` plus a row's values equals its `model_output`.
    """

    values: Array
    base_values: Array
    model_output: Array
    stderr: Array | None
    feature_names: list[str]
    output_names: list[str]
    unit: str
    _rows: Rows = field(kw_only=True)
    _players: Players = field(kw_only=True)
    _index: pd.Index | None = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Attribution(values of shape {self.values.shape}, in {self.unit})"

    @property
    def unseen(self) -> dict[str, int]:
        """For each column that had any, how many rows hold a label that the model never saw."""
        return self._rows.unseen_counts()

    def to_frame(self) -> pd.DataFrame:
        """The columns of a job's `values/`; for interactions, one line per row and pair."""
        index = pd.RangeIndex(len(self)) if self._index is None else self._index
        outputs, players = len(self.output_names), len(self.feature_names)
        if self.values.ndim - self.base_values.ndim == 2:
            axes = [self.feature_names, self.feature_names, self.output_names]
            names = ["feature_a", "feature_b", "output_name"]
            pairs = pd.MultiIndex.from_product(axes, names=names).to_frame(index=False)
            frame = pairs.iloc[np.tile(np.arange(len(pairs)), len(self))]
            return frame.assign(value=self.values.ravel()).set_axis(index.repeat(len(pairs)))
        base = self.base_values.reshape(len(self), outputs).T
        output = self.model_output.reshape(len(self), outputs).T
        shape = (len(self), players, outputs)
        stderr = None if self.stderr is None else self.stderr.reshape(shape).T
        explained = Explained(self.values.reshape(shape).T, base, output, stderr)
        table = explained.table(self.feature_names, self.output_names)
        return table.to_pandas().set_axis(index.repeat(outputs))

    def to_shap(self) -> Any:
        """A `shap.Explanation` for shap's plots. Categories are coloured by their codes."""
        import shap

        sole = self._players.sole_features()
        data = np.where(sole[:, None] >= 0, self._rows.columns[sole], np.nan).T
        shown = data.astype(object)
        for player, feature in enumerate(sole):
            if feature >= 0 and self._rows.schema.features[feature].categorical:
                labels = np.array(list(map(str, self._rows.labels(feature))), object)
                shown[:, player] = self._rows.by_label(feature, labels, "missing")
        labelled = any(feature.categorical for feature in self._rows.schema.features)
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            display_data=shown if labelled else None,
            feature_names=self.feature_names,
            output_names=self.output_names if len(self.output_names) > 1 else None,
            error_std=self.stderr,
        )
