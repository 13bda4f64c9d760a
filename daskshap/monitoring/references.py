"""What drift is measured from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskshap import times
from daskshap.arrays import Array
from daskshap.config.monitoring import Reference
from daskshap.errors import InputError
from daskshap.logs import log
from daskshap.monitoring.calendar import complete_windows, thin_windows
from daskshap.reducers.layout import Layout
from daskshap.reducers.rearranging import inputs_as
from daskshap.reducers.summary import Summary
from daskshap.reducers.versions import Version, Versions

_FIRST = {"hour": 168, "day": 28, "week": 8, "month": 6}  # windows, if no reference is given


@dataclass(frozen=True)
class ReferenceWindows:
    """Those of the table itself, named by their starts. An external reference has none."""

    judged: Array
    windows: Array
    last: int | None = None

    @classmethod
    def of(cls, versions: Versions, reference: Reference | None, broken: Array) -> ReferenceWindows:
        """`broken` windows are left out, unless the user has chosen them."""
        summary = versions.whole
        layout, starts = summary.layout, summary.windows[summary.windowed()]
        if reference and reference.is_external:
            return cls(starts, starts[:0])
        if layout.window is None:
            raise InputError("a reference of earlier windows needs a time column. Set `time`.")
        usable = np.setdiff1d(starts, thin_windows(versions))
        if reference is None:
            ordinary = np.setdiff1d(np.intersect1d(usable, complete_windows(summary)), broken)
            return cls(starts, ordinary[: _FIRST[layout.window]])
        if reference.last:
            return cls(starts[reference.last :], np.setdiff1d(usable, broken), reference.last)
        inside = in_period(starts, reference, layout)
        return cls(starts[~inside], np.intersect1d(starts[inside], usable))

    def of_window(self, window: int) -> Array:
        if not self.last:
            return self.windows
        return self.windows[: self.windows.searchsorted(window)][-self.last :]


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
