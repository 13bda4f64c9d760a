"""What users have decided: mutes, and changes that they accept as the new normal."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskshap import times
from daskshap.config.monitoring import DriftSection
from daskshap.errors import InputError, listing, naming
from daskshap.models.schema import place_of
from daskshap.reducers.layout import Layout

_NEVER = -times.NO_TIME - 1


class Muting(NamedTuple):
    feature: str  # empty for the table
    segment: str | None
    until: int
    why: str


@dataclass(frozen=True)
class Decisions:
    mutes: list[Muting]
    accepted: dict[int, list[str]]  # by the window in which their new normal begins

    @classmethod
    def of(cls, settings: DriftSection, layout: Layout) -> Self:
        def checked(feature: str | None) -> str:
            return layout.players[place_of(feature, layout.players, "feature")] if feature else ""

        mutes, accepted, zone = [], dict[int, list[str]](), layout.timezone
        with naming("drift.mute"):
            for mute in settings.mute:
                if mute.segment and not mute.segment.startswith(tuple(f"{x}=" for x in layout.by)):
                    raise InputError(
                        f"{mute.segment!r} is not a segment. Write it as column=value, with a "
                        f"column of reduce.by ({listing(layout.by) or 'there is none'})."
                    )
                until = times.instant(mute.until, zone, _NEVER)
                mutes.append(Muting(checked(mute.feature), mute.segment, until, mute.why))
        with naming("drift.accept"):
            for accept in settings.accept:
                since = np.array([times.instant(accept.since, zone, 0)])
                [first] = times.window_starts(since, layout.window or "day", zone).tolist()
                accepted.setdefault(first, []).append(checked(accept.feature))
        return cls(mutes, accepted)

    def why_muted(self, feature: str, segment: str, window: int) -> str | None:
        own = (each for each in self.mutes if each.feature == feature and window < each.until)
        return next((each.why for each in own if each.segment in (None, segment)), None)
