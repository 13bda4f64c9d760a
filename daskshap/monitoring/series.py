"""The statistics that are watched: one series for each statistic, feature and segment."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels.profiles import BUCKETS
from daskshap.reducers.layout import Layout
from daskshap.reducers.segments import grouping_of


class Statistic(NamedTuple):
    of: str  # the table; the outcomes; a feature's faults, any values, numbers or labels
    floor: float  # times `min_effect`: a smaller change is no break, however sure
    is_share: bool = True  # and so kept as arcsin √p, whose noise does not depend on p
    only_rises: bool = False  # since a fall is good news
    tails: float = 1  # times the square of its swings: less where the worst fault is not far out


# A fault moves several. The first of them names it.
STATISTICS = {
    "rows": Statistic("table", 20, is_share=False, tails=0.6),  # log, so half as many again
    "missing": Statistic("table", 50, only_rises=True),  # all or nothing
    "segment": Statistic("table", 35, only_rises=True),  # the same, of a segment
    "duplicates": Statistic("table", 10, only_rises=True),  # from none to 4%
    "unlabelled": Statistic("outcomes", 25, only_rises=True),  # from none to a quarter
    "label_rate": Statistic("outcomes", 2.5),  # one for each class; from 10% to 13%
    "label_mean": Statistic("outcomes", 10, is_share=False),  # in σ, so a fifth of it
    "loss": Statistic("outcomes", 5, is_share=False, only_rises=True),  # log, so a tenth more
    "auc": Statistic("outcomes", 1.5, is_share=False, only_rises=True),  # negated
    "nulls": Statistic("faults", 11, only_rises=True),  # from none to 5%
    "infinite": Statistic("faults", 11, only_rises=True),
    "unseen": Statistic("faults", 11, only_rises=True),
    "peak": Statistic("values", 20, only_rises=True),  # from none to 15%
    "scale": Statistic("numbers", 12, is_share=False),  # mean log |x|, so a quarter more
    "zeros": Statistic("numbers", 12),  # from none to 6%
    "negatives": Statistic("numbers", 12),
    "mean": Statistic("numbers", 25, is_share=False),  # of arcsinh x
    "labels": Statistic("labels", 15),  # one for each bucket; from none to 9%
    "stale": Statistic("values", 30, only_rises=True),  # from none to a third
    "relation": Statistic("values", 8, is_share=False, only_rises=True, tails=1.2),  # −artanh r
}
OUTCOMES, TABLE = -2, -1  # in place of a feature
NO_FEATURES = [PERFORMANCE := "\nperformance", ""]  # and in place of its name
ROWS = 0  # the series of the table's rows

State = dict[str, Array]  # each has the series as its last axis


class Series:
    """Arrays have an entry for each series, and reshape to (segments, columns)."""

    def __init__(self, layout: Layout, segments: list[str]) -> None:
        self.layout, self.segments = layout, segments
        self.groupings = np.array([grouping_of(name, layout.by) for name in segments], object)
        buckets_of = {"labels": 2 * BUCKETS, "label_rate": len(layout.scored)}
        columns = [
            (name, feature, bucket)
            for name, statistic in STATISTICS.items()
            for feature in _features_with(name, layout)
            for bucket in range(buckets_of.get(name, 1))
        ]
        self.shape = len(segments), len(columns)
        names, features, buckets = (np.tile(x, len(segments)) for x in zip(*columns, strict=True))
        self.statistic, self.feature, self.bucket = names, features, buckets
        self.segment = np.arange(len(segments)).repeat(len(columns))
        self.player = np.r_[layout.player_of, OUTCOMES, TABLE][self.feature]
        traits = pd.DataFrame(STATISTICS.values(), list(STATISTICS)).loc[names]
        self.of, self.floor, self.is_share, self.only_rises, self.tails = (
            traits[x].to_numpy() for x in traits
        )
        self.is_of_table, self.is_of_outcomes = self.feature == TABLE, self.feature == OUTCOMES
        self.is_of_feature = self.feature >= 0
        self.is_absence = np.isin(names, ("missing", "segment"))
        self.is_of_values = np.isin(self.of, ("numbers", "labels")) | (names == "peak")
        self.is_number = np.array([labels is None for labels in layout.labels])  # by feature
        ends = np.flatnonzero(
            np.r_[True, names[1 : len(columns)] != names[: len(columns) - 1], True]
        )
        self.columns = {str(names[a]): slice(a, b) for a, b in pairwise(ends)}
        self._masks = {name: names == name for name in STATISTICS}

    def __len__(self) -> int:
        return len(self.segment)

    def __getitem__(self, statistic: str) -> Array:
        """Which series are of it."""
        return self._masks[statistic]

    @cached_property
    def names(self) -> list[str]:
        """They stay the same when features or segments come and go."""
        features = [*self.layout.features, *NO_FEATURES]
        parts = zip(self.segment, self.feature, self.statistic, self.bucket, strict=True)
        return [f"{self.segments[a]}\n{features[b]}\n{name}{at}" for a, b, name, at in parts]

    @cached_property
    def columns_of_players(self) -> Array:
        """(players, columns), padded with -1."""
        players = self.player[: self.shape[1]]
        own = [np.flatnonzero(players == at) for at in range(len(self.layout.players))]
        width = max(map(len, own))
        return np.array([np.pad(x, (0, width - len(x)), constant_values=-1) for x in own])

    def largest_of_feature(self, values: Array) -> Array:
        """For each series, the largest among those of its feature's values in its segment."""
        family = self.segment * len(self.layout.features) + self.feature.clip(0)
        largest = np.zeros(self.shape[0] * len(self.layout.features))
        np.maximum.at(largest, family, values * self.is_of_values)
        return np.asarray(largest[family])

    def of_features(self, flags: Array) -> Array:
        """Which series belong to the flagged features."""
        return np.asarray(np.r_[flags, False, False][self.feature])

    def features_with(self, flags: Array) -> Array:
        """Which features have a flagged series."""
        return (
            np.bincount(self.feature[flags & self.is_of_feature], minlength=len(self.is_number)) > 0
        )


def _features_with(name: str, layout: Layout) -> list[int]:
    statistic = STATISTICS[name]
    if statistic.of == "outcomes":
        unfit = ("label_rate", "auc") if layout.goal == "number" else ("label_mean",)
        return [OUTCOMES] if layout.goal and layout.label and name not in unfit else []
    if statistic.of == "table":
        return [TABLE]
    kinds = ["numbers" if labels is None else "labels" for labels in layout.labels]
    return [at for at, kind in enumerate(kinds) if statistic.of in ("faults", "values", kind)]
