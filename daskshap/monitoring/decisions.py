"""What users have decided: mutes, and changes that they accept as the new normal."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskshap import times
from daskshap.config.monitoring import Decision, DriftSection
from daskshap.errors import InputError, listing, naming
from daskshap.models.schema import place_of
from daskshap.monitoring.series import PERFORMANCE
from daskshap.reducers.layout import Layout
from daskshap.reducers.segments import grouping_of, groupings

_NEVER = -times.NO_TIME - 1


class Muting(NamedTuple):
    feature: str  # as an alert has it
    segment: str | None
    until: int
    why: str


@dataclass(frozen=True)
class Decisions:
    mutes: list[Muting]
    accepted: dict[int, list[str]]  # by the window in which their new normal begins

    @classmethod
    def of(cls, settings: DriftSection, layout: Layout) -> Self:
        def subject(decision: Decision) -> str:
            if decision.feature:
                return layout.players[place_of(decision.feature, layout.players, "feature")]
            return PERFORMANCE if decision.kind == "performance" else ""

        mutes, accepted, zone = [], dict[int, list[str]](), layout.timezone
        with naming("drift.mute"):
            for mute in settings.mute:
                if mute.segment and not grouping_of(mute.segment, layout.by):
                    raise InputError(
                        f"{mute.segment!r} is not a segment. Write it as column=value, with a "
                        f"column of reduce.by ({listing(groupings(layout.by)) or 'there is none'})."
                    )
                until = times.instant(mute.until, zone, _NEVER)
                mutes.append(Muting(subject(mute), mute.segment, until, mute.why))
        with naming("drift.accept"):
            for accept in settings.accept:
                since = np.array([times.instant(accept.since, zone, 0)])
                [first] = times.window_starts(since, layout.window or "day", zone).tolist()
                accepted.setdefault(first, []).append(subject(accept))
        return cls(mutes, accepted)

    def why_muted(self, feature: str, segment: str, window: int) -> str | None:
        own = (each for each in self.mutes if each.feature == feature and window < each.until)
        return next((each.why for each in own if each.segment in (None, segment)), None)
