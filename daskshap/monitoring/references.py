"""What each window is compared with, and which windows show the ordinary noise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from daskshap import times
from daskshap.arrays import Array
from daskshap.config.sections import Reference
from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.reducers.cells import ALL_ROWS
from daskshap.reducers.layout import Layout
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions

_WELL_LABELLED = 0.8  # of the usual share


@dataclass(frozen=True)
class ReferenceWindows:
    """Windows are named by their starts."""

    source: Summary
    judged: Array
    windows: Array  # of the source
    last: int | None = None

    @classmethod
    def of(
        cls, summary: Summary, reference: Reference, other: Summary | None, thin: Array
    ) -> ReferenceWindows:
        layout, starts = summary.layout, summary.windows[summary.windowed()]
        if other is not None:
            return cls(other, starts, other.windows[other.segments[ALL_ROWS]])
        if layout.window is None:
            raise InputError("a reference of earlier windows needs a time column. Set `time`.")
        if reference.last:
            return cls(summary, starts[reference.last :], starts, reference.last)
        inside = in_period(starts, reference, layout)
        return cls(summary, starts[~inside], np.setdiff1d(starts[inside], thin))

    def within(self, view: Summary) -> ReferenceWindows:
        """For some of the source's windows. A rolling reference must first fill up there."""
        if not self.last:
            return replace(self, source=view)
        starts = view.windows[view.windowed()]
        return ReferenceWindows(view, starts[self.last :], starts, self.last)

    def of_window(self, window: int) -> Array:
        return self.windows[self.windows < window][-self.last :] if self.last else self.windows

    def segments(self, before: int | None) -> list[str]:
        """Those in the reference so far, among which false alarms are shared."""
        return [x for x, first in self._firsts.items() if before is None or first < before] or [
            ALL_ROWS
        ]

    @cached_property
    def _firsts(self) -> dict[str, int]:
        own = {segment: self.cells(segment, self.windows) for segment in self.source.segments}
        return {x: int(self.source.windows[cells[0]]) for x, cells in own.items() if len(cells)}

    def cells(self, segment: str, windows: Array) -> Array:
        cells = self.source.segments.get(segment, np.empty(0, np.int64))
        return cells[np.isin(self.source.windows[cells], windows)]


def in_period(starts: Array, reference: Reference, layout: Layout) -> Array:
    """Which windows lie wholly in the reference period."""
    assert layout.window is not None
    start, end = times.period(reference.start, reference.end, layout.timezone)
    inside = (starts >= start) & (times.window_ends(starts, layout.window, layout.timezone) <= end)
    if not inside.any():
        days = times.stamps(starts, layout.timezone).strftime("%Y-%m-%d")
        span = (
            f"The windows run from {days[0]} to {days[-1]}." if len(days) else "No row has a time."
        )
        raise InputError(
            f"the drift reference holds no whole {layout.window} that has rows. {span} "
            "Choose a period among them; its end is excluded."
        )
    return np.asarray(inside)


def usable_part(
    other: Summary, theirs: dict[str, Any], layout: Layout, ours: dict[str, Any]
) -> Summary:
    """Of a reference from other results. `theirs` and `ours` are the two manifests."""
    fingerprints = {each["model_fingerprint"] for each in (theirs, ours)}
    if len(fingerprints) > 1:
        log.warning(
            f"Only inputs are compared, since the drift reference was explained with "
            f"{_model_name(theirs)}, and these rows with {_model_name(ours)}. To compare values "
            "too, have this model explain the reference's rows."
        )
        return inputs_as(other, layout)
    for key in ("unit", "game"):
        if theirs[key] != ours[key]:
            raise InputError(
                f"the drift reference's {key} is {theirs[key]!r}, not {ours[key]!r}. "
                "Explain it with the same options."
            )
    _check_comparable(layout, other.layout)
    return other


def _model_name(manifest: dict[str, Any]) -> str:
    fingerprint = manifest["model_fingerprint"] or manifest["model_hash"]
    return f"{manifest.get('model_source') or manifest['model']['kind']} ({fingerprint[:8]})"


def against(versions: Versions, latest: Version) -> Versions:
    """With the latest's external reference. An earlier model that has none goes by its inputs."""
    other = latest.reference
    assert other is not None
    earlier = [
        x if x.external else Version(x.number, x.summary, inputs_as(other, x.summary.layout))
        for x in versions.each[:-1]
    ]
    return replace(versions, each=[*earlier, latest])


def _check_comparable(layout: Layout, other: Layout) -> None:
    for what in ("outputs", "players", "features", "labels"):
        if getattr(layout, what) != getattr(other, what):
            raise InputError(
                f"the drift reference has other {what.replace('players', 'features or groups')} "
                "than these results. Explain it with the same model and options."
            )


def complete_windows(summary: Summary) -> Array:
    """Those whose rows reach about as near to both ends as is usual in this table."""
    layout, cells = summary.layout, summary.windowed()
    starts = summary.windows[cells]
    if layout.window is None or not len(cells):
        return starts
    ends = times.window_ends(starts, layout.window, layout.timezone)
    moments = summary.tallies.distributions[cells, -1]
    gaps = np.array([moments.low - starts, ends - moments.high]) / (ends - starts)
    # By the windows so far, so that later ones do not change the verdict on earlier ones.
    usual = pd.DataFrame(gaps.T).rolling(60, min(12, len(starts))).median().bfill().to_numpy().T
    return np.asarray(starts[(gaps <= usual + 0.1).all(axis=0)])


def thin_windows(versions: Versions) -> Array:
    """Those with clearly fewer labels than earlier ones got. Early labels are no fair sample."""
    if not versions.unlabelled:
        return np.empty(0, np.int64)
    share = versions.labelled_share().drop(index=times.NO_TIME, errors="ignore")
    share = share[share > 0]
    usual = share.expanding().quantile(0.75)
    return np.asarray(share.index[share < _WELL_LABELLED * usual], np.int64)
