"""Which model is better, how surely, and where it is not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from daskshap.comparing import contest
from daskshap.comparing.changes import Changes
from daskshap.comparing.contest import Referee
from daskshap.logs import counted
from daskshap.numbers import apart, number
from daskshap.quality.metrics import metrics_of
from daskshap.quality.search import Features
from daskshap.quality.slices import as_table, slices_of
from daskshap.reducers.cases import Cases
from daskshap.reducers.columns import texts
from daskshap.report.wording import joined

_CHANCE = 0.05  # of calling a difference that is none
_LEAST_ROWS = 30
_LOSSES = {"number": "mean squared error", "margin": "share of wrong classes"}


@dataclass(frozen=True)
class Verdict:
    referee: Referee
    changes: Changes

    @property
    def loss_name(self) -> str:
        return _LOSSES.get(self.referee.layouts[0].goal or "", "log loss")

    @cached_property
    def losses(self) -> pd.DataFrame:
        """All rows, and then the segments, with those that have got worst first."""
        sums = self.changes.losses.T
        with np.errstate(divide="ignore", invalid="ignore"):
            old, new, squared = (
                sums[[contest.OLD, contest.NEW, contest.SQUARED_CHANGE]] / sums[contest.WEIGHT]
            )
            effective = sums[contest.WEIGHT] ** 2 / sums[contest.SQUARED_WEIGHT]
            stderr = np.sqrt((squared - (new - old) ** 2).clip(0) / (effective - 1))
        # Many segments have many chances to look worse.
        sure = -ndtri(_CHANCE / 2 / np.r_[1, np.full(len(old) - 1, len(old) - 1)])
        is_sure = (np.abs(new - old) > sure * stderr + 1e-12 * old) & (effective >= _LEAST_ROWS)
        table = pd.DataFrame(
            {
                "segment": texts(
                    [name or None for name in self.changes.segments], np.arange(len(old))
                ),
                "labelled": sums[contest.ROWS].astype(np.int64),
                "loss_old": old,
                "loss_new": new,
                "change": new - old,
                "stderr": stderr,
                "better": texts([None, "new", "old"], is_sure * (1 + (new > old))),
            }
        )
        return pd.concat(
            [table[:1], table[1:].sort_values("change", ascending=False)], ignore_index=True
        )

    @property
    def better(self) -> str | None:
        better = self.losses["better"][0]
        return better if isinstance(better, str) else None

    @property
    def worse_segments(self) -> pd.DataFrame:
        return self.losses[1:].query("better == 'old'")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        assert self.changes.contest is not None
        old, new = (metrics_of(side) for side in self.changes.contest.sides)
        lines = [
            (name, *(float(each[name][-1].value[0, 0]) for each in (old, new)))
            for name in old
            if old[name][-1].value.size == new[name][-1].value.size == 1
        ]
        table = pd.DataFrame(lines, columns=["metric", "old", "new"])
        return table.assign(change=table["new"] - table["old"])

    @cached_property
    def slices(self) -> pd.DataFrame:
        """Those in which the new model is worse, and more so than in all rows."""
        assert self.changes.contest is not None
        cases, known = self.changes.contest.sides[0][Cases], self.referee.features
        weights, old, new = cases.numbers.T.astype(float)
        excess = new - old - max(np.nan_to_num(self.losses["change"][0]), 0)
        found = slices_of(Features.of(list(known), list(known.values())), cases, excess, weights)
        lines = [
            (
                name,
                round(own.mean() * self.losses["labelled"][0]),
                *(np.average(x[own], weights=weights[own]) for x in (old, new)),
            )
            for name, own in found.items()
        ]
        table = as_table(lines, ["loss_old", "loss_new"]).eval("change = loss_new - loss_old")
        return table.sort_values("change", ascending=False, ignore_index=True)

    @property
    def sentence(self) -> str:
        total = self.losses.iloc[0]
        if not total["labelled"]:
            return "No row has a label, so neither model can be called better."
        better = self.better
        opening = f"The {better} model is better" if better else "Neither model is clearly better"
        before, after = apart(total["loss_old"], total["loss_new"])
        share = f"{total['change'] / total['loss_old']:+.1%}, " if total["loss_old"] else ""
        said = (
            f"{opening}: the {self.loss_name} goes from {before} to {after} ({share}give or take "
            f"{number(2 * total['stderr'], 2)}) on {counted(total['labelled'], 'labelled row')}."
        )
        for line in self.metrics.query("metric == 'auc'").dropna().itertuples():
            said += " The AUC goes from {} to {}.".format(*apart(line.old, line.new))
        places = (
            [f"in {joined(self.worse_segments['segment'].tolist(), 4)}"]
            if len(self.worse_segments)
            else []
        )
        places += [f"where {name}" for name in self.slices["slice"][:2]]
        if not places:
            return said
        how = "worst" if better == "old" else "worse"
        return f"{said} The new one is {how} {', and '.join(places)}."
