"""The result of explaining rows in memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from daskshap.arrays import Array
from daskshap.config.options import Reasons, validated
from daskshap.explainers.axes import AXES, FEATURE, OUTPUT, PARTNER, ROW, keys_by_axis, places
from daskshap.explainers.explained import Explained
from daskshap.explainers.players import Players
from daskshap.explainers.reasons import Reasoner
from daskshap.models.binding import rebound
from daskshap.models.rows import Rows

_SHOWN_ROWS, _SHOWN_FEATURES = 5, 8


# Of types of their own, so that an argument that is left out can be told from one that is given.
_TOP = type("Top", (int,), {})(4)
_DIRECTION = type("Direction", (str,), {})("both")


def _is_left_out(argument: Any) -> bool:
    return any(argument is default for default in (None, _TOP, _DIRECTION))


@dataclass(frozen=True, repr=False, eq=False)
class Attribution:
    """The values of some rows, laid out like `shap.Explanation`. An `Explainer` returns it.

    Index it by position or by name: `a[0]` is a row, `a[:, "age"]` a feature, and
    `a[..., "setosa"]` an output.

    Attributes:
        values: An array of rows by features. Interactions add a second axis of features, and
            several outputs add a last axis.
        base_values: For each row, the output before any feature is known.
        model_output: For each row, its base value plus its values.
        stderr: The standard errors of sampled values, or None.
        feature_names: The names along the axis of features.
        output_names: The names of the classes or targets.
        unit: What the numbers are in, such as log-odds.
        notes: How the values were defined, where they are not plain Shapley values.

    Example:
        >>> attribution[:, "rooms"].values.round(6) + 0
        array([-40., -20.,   0.])
        >>> attribution.base_values.round(6), attribution.model_output
        (array([170., 170., 170.]), array([139.5, 159.5, 179.5]))
    """

    values: Array
    base_values: Array
    model_output: Array
    stderr: Array | None
    feature_names: list[str]
    output_names: list[str]
    unit: str
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    _rows: Rows = field(kw_only=True)
    _players: Players = field(kw_only=True)
    _index: pd.Index | None = field(kw_only=True)
    _axes: tuple[str, ...] = field(kw_only=True)  # those that `values` has
    _partners: list[str] = field(kw_only=True)  # along the second axis of interactions
    _reasons: Reasons | None = field(default=None, kw_only=True)  # those of the explainer's job

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Attribution:
        chosen = self
        for axis, own in keys_by_axis(key, self._axes).items():
            chosen = chosen._along(axis, own)
        return chosen

    def __repr__(self) -> str:
        heading = f"Attribution(values of shape {self.values.shape}, in {self.unit})"
        return "\n".join([heading, self._preview(), *self.notes])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`.

        Example:
            >>> attribution.shape
            (3, 2)
        """
        return self.values.shape

    @property
    def data(self) -> Array:
        """The inputs, by row and feature. They are objects if any is a label, and NaN for a group.

        Example:
            >>> attribution[0].data
            array([2. , 0.5])
        """
        columns = [self._input(feature) for feature in self._sole_features()]
        labelled = any(column.dtype == object for column in columns)
        data = (
            np.array(columns, object if labelled else float)
            .reshape(len(columns), len(self._rows))
            .T
        )
        return data[self._kept(ROW, FEATURE)]

    @property
    def unseen(self) -> dict[str, int]:
        """For each column that has any, how many rows hold a label that the model never saw.

        Example:
            >>> attribution.unseen
            {}
        """
        return self._rows.unseen_counts()

    def reasons(
        self,
        top: int = _TOP,
        direction: str = _DIRECTION,
        names: Mapping[str, str] | None = None,
    ) -> pd.DataFrame:
        """Find each row's largest values.

        What is left out follows `[reasons]`, if the explainer is from a job that has that section.

        Args:
            top: How many reasons each row gets.
            direction: `up` for what raised the output, `down` for what lowered it, or `both`.
            names: Words of your own for some features.

        Returns:
            A DataFrame with `reason_1`, its value `reason_1_phi`, its input `reason_1_value`, and
            so on. Several outputs take one line each, with `output_name`.

        Example:
            >>> attribution.reasons(top=1, names={"rooms": "Size"})["reason_1"].tolist()
            ['Size', 'Size', 'age']
        """
        given = {"top": top, "direction": direction, "names": names}
        given = {key: value for key, value in given.items() if not _is_left_out(value)}
        settings = validated(Reasons, dict(self._reasons or ()) | given)
        every = Reasoner.of(settings, self._players)
        own = self._player_places()
        reasoner = Reasoner(settings, [every.texts[at] for at in own], every.features[own])
        columns = reasoner.columns(self._explained().values, self._rows)
        if len(self.output_names) > 1:
            columns = {"output_name": pa.array(self.output_names * len(self._rows))} | columns
        return pa.table(columns).to_pandas().set_axis(self._lines(len(self.output_names)))

    def to_frame(self) -> pd.DataFrame:
        """Put the values in a table.

        Returns:
            A DataFrame with the columns of a job's `values/`. For interactions, it has one line for
            each row and pair of features.

        Example:
            >>> attribution[:1].to_frame().round(6)
               phi_rooms  phi_age  base_value  model_output
            0      -40.0      9.5       170.0         139.5
        """
        if self._partners:
            axes = [self.feature_names, self._partners, self.output_names]
            names = ["feature_a", "feature_b", "output_name"]
            pairs = pd.MultiIndex.from_product(axes, names=names).to_frame(index=False)
            frame = pairs.iloc[np.tile(np.arange(len(pairs)), len(self._rows))]
            return frame.assign(value=self.values.ravel()).set_axis(self._lines(len(pairs)))
        table = self._explained().table(self.feature_names, self.output_names)
        return table.to_pandas().set_axis(self._lines(len(self.output_names)))

    def to_shap(self) -> Any:
        """Convert it for shap's own plots, which needs shap to be installed.

        Returns:
            A `shap.Explanation`. Its plots colour categories by their codes.

        Example:
            >>> attribution.to_shap().feature_names
            ['rooms', 'age']
        """
        import shap

        sole, kept = self._sole_features(), self._kept(ROW, FEATURE)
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
            data[kept],
            display_data=shown[kept] if labelled else None,
            feature_names=self.feature_names if FEATURE in self._axes else self.feature_names[0],
            output_names=self.output_names if len(self.output_names) > 1 else None,
            error_std=self.stderr,
        )

    def _along(self, axis: str, key: Any) -> Attribution:
        """With one axis indexed."""
        if isinstance(key, slice) and key == slice(None):
            return self
        lists = {FEATURE: "feature_names", PARTNER: "_partners", OUTPUT: "output_names"}
        names = getattr(self, lists[axis]) if axis in lists else None
        at = self._axes.index(axis)
        chosen = places(key, self.shape[at], names, FEATURE if axis == PARTNER else axis)
        changes: dict[str, Any] = {"values": self.values.take(chosen, at)}
        if self.stderr is not None:
            changes["stderr"] = self.stderr.take(chosen, at)
        if axis in (ROW, OUTPUT):
            for name in ("base_values", "model_output"):
                changes[name] = getattr(self, name).take(chosen, 0 if axis == ROW else -1)
        if names is None:
            changes |= {
                "_rows": self._rows[chosen.ravel()],
                "_index": self._lines(1)[chosen.ravel()],
            }
        else:
            changes[lists[axis]] = [names[each] for each in chosen.ravel()]
        if not chosen.ndim:
            changes["_axes"] = tuple(each for each in self._axes if each != axis)
        return replace(self, **changes)

    def _whole(self, array: Array, axes: tuple[str, ...] = AXES) -> Array:
        """With all these axes, also those that it has lost."""
        lost = [at for at, axis in enumerate(axes) if axis not in self._axes]
        return np.expand_dims(array, tuple(lost))

    def _kept(self, *axes: str) -> tuple[Any, ...]:
        """The index that removes the lost ones among these axes."""
        return tuple(slice(None) if axis in self._axes else 0 for axis in axes)

    def _explained(self) -> Explained:
        """Of interactions, the sums over the partners."""
        values = self._whole(self.values)
        values = values.sum(axis=2) if self._partners else values[:, :, 0]
        stderr = None if self.stderr is None else self._whole(self.stderr)[:, :, 0].T
        ends = (
            self._whole(each, (ROW, OUTPUT)).T for each in (self.base_values, self.model_output)
        )
        base, output = ends
        return Explained(values.T, base, output, stderr)

    def _lines(self, each_row: int) -> pd.Index:
        index = pd.RangeIndex(len(self._rows)) if self._index is None else self._index
        return index.repeat(each_row)

    def _player_places(self) -> list[int]:
        place = {name: at for at, name in enumerate(self._players.names)}
        return [place[name] for name in self.feature_names]

    def _sole_features(self) -> Array:
        return self._players.sole_features()[self._player_places()]

    def _own_inputs(self) -> tuple[Players, Rows]:
        """Without those that indexing has left out."""
        number = np.full(len(self._players), -1)
        number[self._player_places()] = range(len(self.feature_names))
        player_of = number[self._players.of_feature]
        features, schema = np.flatnonzero(player_of >= 0), self._rows.schema
        own = replace(schema, features=tuple(schema.features[at] for at in features))
        return Players(self.feature_names, player_of[features]), rebound(self._rows, features, own)

    def _input(self, feature: int) -> Array:
        if feature < 0:
            return np.full(len(self._rows), np.nan)
        if not self._rows.schema.features[feature].categorical:
            return np.asarray(self._rows.columns[feature])
        return self._rows.by_label(feature, np.array(self._rows.labels(feature), object), np.nan)

    def _preview(self) -> str:
        if self._axes[:1] == (FEATURE,) and not self._partners:
            return self._preview_of_row()
        some = self._along(ROW, slice(_SHOWN_ROWS)) if ROW in self._axes else self
        table = some.to_frame()
        if not self._partners:
            table = table.drop(columns=[f"stderr_{x}" for x in self.feature_names], errors="ignore")
            table = table.rename(columns={f"phi_{name}": name for name in self.feature_names})
        limits = {"max_rows": 2 * _SHOWN_ROWS, "max_cols": _SHOWN_FEATURES + 2}
        rest = len(self._rows) - len(some._rows)
        shown = table.to_string(float_format="{:.4g}".format, **limits)
        return f"{shown}\n… and {rest:,} more rows" if rest else str(shown)

    def _preview_of_row(self) -> str:
        """The largest values first, beside their inputs."""
        values = self.values.reshape(len(self), len(self.output_names))
        headings = self.output_names if OUTPUT in self._axes else ["value"]
        table = pd.DataFrame(values, self.feature_names, headings)
        table.insert(0, "input", self.data, allow_duplicates=True)
        table = table.iloc[np.argsort(-np.abs(values).sum(axis=1), kind="stable")]
        base, output = (np.round(each, 4) for each in (self.base_values, self.model_output))
        shown = table.to_string(float_format="{:.6g}".format, max_rows=20)
        return f"{shown}\nFrom a base value of {base} to an output of {output}."
