"""What every figure is drawn from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.monitoring.drift import Drift
from daskshap.monitoring.incidents import Incident
from daskshap.monitoring.references import complete_windows
from daskshap.reducers.interactions import Interactions
from daskshap.reducers.layout import Layout
from daskshap.reducers.sample import Sample
from daskshap.reducers.summary import Summary
from daskshap.times import window_name


@dataclass(frozen=True)
class PlotData:
    """One output of some results."""

    summary: Summary
    manifest: dict[str, Any]
    drift: Drift | None
    output: int = 0
    points: int = 800  # of the sample, in a scatter plot

    def of_output(self, output: int, points: int | None = None) -> PlotData:
        return replace(self, output=output, points=points or self.points)

    @property
    def layout(self) -> Layout:
        return self.summary.layout

    @property
    def unit(self) -> str:
        return str(self.manifest["unit"])

    @property
    def series(self) -> Array:
        """Where this output's attributions are among a summary's series."""
        return self.output * len(self.layout.players) + np.arange(len(self.layout.players))

    @cached_property
    def importance(self) -> Array:
        return np.asarray(self.summary.total.distributions.mean_abs[0, self.series])

    @cached_property
    def ranked(self) -> list[int]:
        return list(np.argsort(-self.importance, kind="stable").tolist())

    @property
    def kept_rows(self) -> Sample:
        """The whole sample, with the most extreme rows."""
        return self.summary[Sample]

    @property
    def interactions(self) -> Interactions:
        return self.summary[Interactions]

    @cached_property
    def sample(self) -> Sample:
        return self.summary[Sample].uniform(min(self.points, self.layout.sample_rows))

    @cached_property
    def drift_table(self) -> pd.DataFrame:
        assert self.drift is not None
        table = self.drift.table
        return table[table["output_name"] == self.layout.outputs[self.output]]

    @property
    def incidents(self) -> list[Incident]:
        return self.drift.incidents if self.drift else []

    @cached_property
    def complete(self) -> Array:
        return self.drift.complete if self.drift else complete_windows(self.summary)

    def feature_of(self, player: int) -> int | None:
        """None for a group of several."""
        members = np.flatnonzero(np.equal(self.layout.player_of, player))
        return int(members[0]) if len(members) == 1 else None

    def input(self, sample: Sample, player: int) -> Array | None:
        """Numbers, or labels as objects."""
        feature = self.feature_of(player)
        if feature is None:
            return None
        name = f"feature {self.layout.features[feature]}"
        if name in sample.texts.column_names:
            return np.array(sample.texts[name].fill_null("(missing)").to_numpy(), object)
        return sample.inputs[:, feature]

    def window_name(self, start: pd.Timestamp) -> str:
        return window_name(start, self.layout.window)
