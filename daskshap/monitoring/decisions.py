"""What users have decided about drift: mutes, and changes that they accept as the new normal."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from daskshap import times
from daskshap.arrays import Array
from daskshap.config.sections import DriftSection
from daskshap.errors import InputError, listing, naming
from daskshap.models.schema import place_of
from daskshap.reducers.layout import Layout

_NEVER = -times.NO_TIME - 1


class Muting(NamedTuple):
    player: int
    segment: str | None
    until: int
    why: str


@dataclass(frozen=True)
class Decisions:
    players: int
    mutes: list[Muting]
    accepted: list[tuple[int, int]]  # a player, and the start of its new normal's first window

    @classmethod
    def of(cls, settings: DriftSection, layout: Layout) -> Self:
        mutes, accepted, zone = [], [], layout.timezone
        with naming("drift.mute"):
            for mute in settings.mute:
                if mute.segment and not mute.segment.startswith(tuple(f"{x}=" for x in layout.by)):
                    raise InputError(
                        f"{mute.segment!r} is not a segment. Write it as column=value, with a "
                        f"column of reduce.by ({listing(layout.by) or 'there is none'})."
                    )
                player = place_of(mute.feature, layout.players, "feature")
                mutes.append(
                    Muting(player, mute.segment, times.instant(mute.until, zone, _NEVER), mute.why)
                )
        with naming("drift.accept"):
            for accept in settings.accept:
                since = np.array([times.instant(accept.since, zone, 0)])
                first = times.window_starts(since, layout.window or "day", zone)
                accepted.append(
                    (place_of(accept.feature, layout.players, "feature"), int(first[0]))
                )
        return cls(len(layout.players), mutes, sorted(accepted, key=lambda each: each[1]))

    def among(self, places: Array) -> Self:
        """For some of the players, in another order. `places` has their numbers here."""
        own = {int(place): at for at, place in enumerate(places)}
        mutes = [x._replace(player=own[x.player]) for x in self.mutes if x.player in own]
        accepted = [(own[player], since) for player, since in self.accepted if player in own]
        return type(self)(len(places), mutes, accepted)

    def why_muted(self, player: int, segment: str | None, window: int) -> str | None:
        own = (each for each in self.mutes if each.player == player and window < each.until)
        return next((each.why for each in own if each.segment in (None, segment)), None)

    def muted_segments(self, player: int, window: int) -> set[str | None]:
        return {x.segment for x in self.mutes if x.player == player and window < x.until}

    def may_adapt(self, segment: str, window: int) -> Array:
        """The players whose reference follows the rows, whatever they do.

        A muted segment's rows are also among all rows, and in the segments of other columns.
        """
        adapting = np.zeros(self.players, bool)
        for player, muted, until, _ in self.mutes:
            sibling = muted not in (None, segment) and column_of(str(muted)) == column_of(segment)
            adapting[player] |= window < until and not sibling
        return adapting


def column_of(segment: str) -> str:
    return segment.partition("=")[0]
