"""A window's verdict by feature: how near each is to a break, and where the broken ones broke."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.monitoring import sentences
from daskshap.monitoring.forecast import Verdict
from daskshap.monitoring.readings import Reading
from daskshap.monitoring.series import NO_FEATURES, STATISTICS, TABLE, Series
from daskshap.monitoring.windows import Window
from daskshap.reducers.segments import groupings

_CONTRAST = 0.5  # a fault is confined if the other segments show less than this share of it
_TELLING = 0.3  # of the highest score: a statistic below that does not name the fault


class Alert(NamedTuple):
    start: int
    cause: int  # the window in which its incident began
    feature: str  # or one of `NO_FEATURES`
    segment: str
    signal: str
    value: float
    threshold: float
    score: float
    reason: str
    is_placed: bool  # whether the fault lies here, and is not only diluted into this segment


def nearest(series: Series, verdict: Verdict) -> Array:
    """(segments, players): the series with the highest score."""
    scores = np.c_[verdict.score.reshape(series.shape), np.full(series.shape[0], -1)]
    members = series.columns_of_players
    columns = members[np.arange(len(members)), scores[:, members].argmax(axis=-1)]
    return np.asarray(columns + series.shape[1] * np.arange(series.shape[0])[:, None])


def alerts_in(
    window: Window, series: Series, reading: Reading, verdict: Verdict, causes: Array
) -> Iterator[Alert]:
    broken = np.flatnonzero(verdict.is_broken & ~np.isnan(reading.value))
    groups: dict[tuple[int, int], list[int]] = {}
    for at in broken.tolist():
        groups.setdefault((series.player[at], causes[at]), []).append(at)
    scores = verdict.score
    for (player, cause), members in groups.items():
        own = np.array(members)
        alerting = np.unique(series.segment[own])
        placed = _place(series, window, verdict, _naming(series, verdict, scores, own), alerting)
        for segment in alerting.tolist():
            here = own[series.segment[own] == segment]
            at = _naming(series, verdict, scores, here)
            yield Alert(
                start=window.start,
                cause=int(cause),
                feature=[*series.layout.players, *NO_FEATURES][player],
                segment=series.segments[segment],
                signal=str(series.statistic[at])
                if window.rows[0] or player != TABLE
                else "missing",
                value=abs(verdict.error[at]),
                threshold=verdict.bound[at],
                score=scores[here].max(),
                reason=sentences.of_break(window, series, at, reading, verdict),
                is_placed=segment in placed,
            )


def _naming(series: Series, verdict: Verdict, scores: Array, broken: Array) -> int:
    """The series that says best what is wrong."""
    ranks = {name: rank for rank, name in enumerate(STATISTICS)} | {"rows": len(STATISTICS)}

    def telling(at: int) -> tuple[Any, ...]:
        has_fallen = series["labels"][at] and verdict.error[at] < 0
        return ranks[series.statistic[at]], has_fallen, -scores[at]

    return int(min(broken[scores[broken] >= _TELLING * scores[broken].max()], key=telling))


def _place(series: Series, window: Window, verdict: Verdict, at: int, alerting: Array) -> list[int]:
    """A fault in one segment also shows, diluted, in all rows and in other columns' segments."""
    if series["segment"][at]:
        return [segment for segment in alerting.tolist() if segment]
    errors = verdict.error.reshape(series.shape)[:, at % series.shape[1]] * np.sign(
        verdict.error[at]
    )
    is_alerting, is_known = np.isin(np.arange(len(errors)), alerting), ~np.isnan(errors)
    choices = []
    for grouping in groupings(series.layout.by):
        own = is_known & (series.groupings == grouping)
        sides = own & is_alerting, own & ~is_alerting
        if all(side.any() for side in sides):
            inside, outside = (np.average(errors[x], weights=window.rows[x] + 1) for x in sides)
            choices.append((outside / max(inside, 1e-12), np.flatnonzero(sides[0]).tolist()))
    contrast, segments = min(choices, default=(1, alerting.tolist()))
    return segments if contrast < _CONTRAST or 0 not in alerting else [0]
