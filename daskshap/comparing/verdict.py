"""Which model is better, how surely, and where it is not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from daskshap.arrays import Array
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


@dataclass(frozen=True)
class Verdict:
    referee: Referee
    changes: Changes

    @property
    def loss_name(self) -> str:
        return self.referee.layouts[0].loss_name

    @cached_property
    def losses(self) -> pd.DataFrame:
        """All rows, and then the segments, with those that have got worst first."""
        sums, segments = self.changes.losses.T, self.changes.segments
        with np.errstate(divide="ignore", invalid="ignore"):
            means = sums / sums[contest.WEIGHT]
            old, new = means[contest.OLD], means[contest.NEW]
            variance = (means[contest.SQUARED_CHANGE] - (new - old) ** 2).clip(0)
            stderr = np.sqrt(variance / (self._effective_rows - 1))
        # Many segments have many chances to look worse.
        tries = np.r_[1, np.full(len(segments) - 1, len(segments) - 1)]
        is_sure = np.abs(new - old) > -ndtri(_CHANCE / 2 / tries) * stderr + 1e-12 * old
        is_sure &= self._effective_rows >= _LEAST_ROWS
        columns = {
            "segment": texts([name or None for name in segments], np.arange(len(segments))),
            "labelled": sums[contest.ROWS].astype(np.int64),
            "loss_old": old,
            "loss_new": new,
            "change": new - old,
            "stderr": stderr,
            "better": texts([None, "new", "old"], is_sure * (1 + (new > old))),
        }
        table = pd.DataFrame(columns)
        worst_first = table[1:].sort_values("change", ascending=False)
        return pd.concat([table[:1], worst_first], ignore_index=True)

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
            (name, old[name][-1].value.item(), new[name][-1].value.item())
            for name in old
            if old[name][-1].value.size == new[name][-1].value.size == 1  # of all classes
        ]
        table = pd.DataFrame(lines, columns=["metric", "old", "new"])
        return table.assign(change=table["new"] - table["old"])

    @cached_property
    def slices(self) -> pd.DataFrame:
        """Those in which the new model is worse, and more so than in all rows."""
        assert self.changes.contest is not None
        cases, known = self.changes.contest.sides[0][Cases], self.referee.features
        weights, old, new = cases.numbers
        total = self.losses.iloc[0]
        excess = new - old - max(np.nan_to_num(total["change"]), 0)
        features = Features.of(list(known), list(known.values()))
        lines = []
        for name, inside in slices_of(features, cases, excess, weights).items():
            losses = np.average([old[inside], new[inside]], axis=1, weights=weights[inside])
            lines.append((name, round(inside.mean() * total["labelled"]), *losses))
        table = as_table(lines, ["loss_old", "loss_new"]).eval("change = loss_new - loss_old")
        return table.sort_values("change", ascending=False, ignore_index=True)

    @property
    def sentence(self) -> str:
        total = self.losses.iloc[0]
        if not total["labelled"]:
            return "No row has a label, so neither model can be called better."
        if self._effective_rows[0] < _LEAST_ROWS:
            rows = counted(total["labelled"], "labelled row")
            if total["labelled"] >= _LEAST_ROWS:
                rows += f", which weigh as {self._effective_rows[0]:.0f}"
            return f"Neither model can be called better on {rows}. That takes {_LEAST_ROWS}."
        return " ".join([self._of_loss(), *self._of_auc(), *self._of_places()])

    @cached_property
    def _effective_rows(self) -> Array:
        sums = self.changes.losses.T
        squares = sums[contest.SQUARED_WEIGHT]
        return np.asarray(sums[contest.WEIGHT] ** 2 / np.where(squares > 0, squares, 1))

    def _of_loss(self) -> str:
        total, better = self.losses.iloc[0], self.better
        opening = f"The {better} model is better" if better else "Neither model is clearly better"
        old, doubt = total["loss_old"], 2 * total["stderr"]
        before, after = apart(old, total["loss_new"])
        if old:
            change = f"{total['change'] / old:+.1%} ± {doubt / old:.1%}"
        else:
            change = f"± {number(doubt, 2)}"
        rows = counted(total["labelled"], "labelled row")
        return (
            f"{opening}: the {self.loss_name} goes from {before} to {after} ({change}) on {rows}."
        )

    def _of_auc(self) -> Iterator[str]:
        for line in self.metrics.query("metric == 'auc'").dropna().itertuples():
            yield "The AUC goes from {} to {}.".format(*apart(line.old, line.new))

    def _of_places(self) -> Iterator[str]:
        segments = self.worse_segments["segment"].tolist()
        places = [f"in {joined(segments, 4)}"] if segments else []
        places += [f"where {name}" for name in self.slices["slice"][:2]]
        if places:
            how = "worst" if self.better == "old" else "worse"
            yield f"The new one is {how} {', and '.join(places)}."
