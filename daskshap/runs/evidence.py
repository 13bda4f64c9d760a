"""Count what matching found, in few enough numbers for the driver to judge."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from daskshap.arrays import Array
from daskshap.runs.matching import Fate, Matched, hashed, without_copies
from daskshap.store.index import UNKNOWN, RowState


class Group(NamedTuple):
    """The stored rows of one window that were last seen in one file."""

    window: int
    home: int
    was_absent: bool  # already before this run


@dataclass
class Tally:
    """Of a group's rows. All but `fates` and `parts` count those that are missing or early."""

    fates: Counter[Fate] = field(default_factory=Counter)
    parts: set[int] = field(default_factory=set)
    alike: float = 0  # for which a new row has come with the same time and kept columns
    rivalled: float = 0  # for which one has come within their span of time
    elsewhere: float = 0  # for which an alike one has come, in whichever partition
    keyed: int = 0  # in a window whose rows have keys of their own
    spread: int = 0  # over more than one time
    deserted: int = 0  # in a partition of which the window has no row left

    @property
    def missing(self) -> int:
        return self.fates[Fate.EARLY] + self.fates[Fate.MISSING]

    def add(self, other: "Tally") -> None:
        self.fates += other.fates
        self.parts |= other.parts
        for name in ("alike", "rivalled", "elsewhere", "keyed", "spread", "deserted"):
            setattr(self, name, getattr(self, name) + getattr(other, name))


Tallies = dict[Group, Tally]


def tallies_of(stored: Array, seen: Array, matched: Matched) -> Tallies:
    tallies: Tallies = defaultdict(Tally)
    was_absent = stored["state"] == RowState.ABSENT
    keys = [stored["window"], stored["home"], was_absent, matched.fates, stored["part"]]
    _, firsts, counts = np.unique(hashed(*keys), return_index=True, return_counts=True)
    for count, window, home, absent, fate, part in zip(
        counts.tolist(), *(key[firsts].tolist() for key in keys), strict=True
    ):
        tally = tallies[Group(window, home, absent)]
        tally.fates[Fate(fate)] += count
        tally.parts.add(part)
    missing = np.flatnonzero(matched.fates >= Fate.EARLY)
    strangers = seen[matched.is_stranger]
    strangers_by_place = dict(_grouped(_place(strangers)))
    inhabited = set(np.unique(_place(stored[matched.fates <= Fate.CORRECTED])).tolist())
    for place, chosen in _grouped(_place(stored[missing])):
        rows, keyed = stored[missing[chosen]], matched.keyed[missing[chosen]]
        new = strangers[strangers_by_place.get(place, [])]
        for group, tally in _weighed(rows, new):
            tally.keyed = tally.keyed * bool(keyed.all())
            tally.deserted = tally.deserted * (place not in inhabited)
            tallies[group].add(tally)
    strangers_by_window = dict(_grouped(strangers["window"]))
    for window, chosen in _grouped(stored["window"][missing]):
        new = strangers[strangers_by_window.get(window, [])]
        for group, tally in _weighed(stored[missing[chosen]], new) if len(new) else ():
            tallies[group].elsewhere += tally.alike if tally.spread else 0
    return dict(tallies)


def _weighed(missing: Array, new: Array) -> Iterator[tuple[Group, Tally]]:
    """In one window and partition. The rows that went just now have first call on the new ones."""
    was_absent = missing["state"] == RowState.ABSENT
    new = without_copies(new)
    keys, times = np.sort(new["key"]), np.sort(new["time"])
    for absent in np.unique(was_absent).tolist():
        tier, ahead = missing[was_absent == absent], without_copies(missing[was_absent < absent])
        distinct = without_copies(tier)
        tier_keys, tier_times = np.sort(distinct["key"]), np.sort(distinct["time"])
        ahead_keys, ahead_times = np.sort(ahead["key"]), np.sort(ahead["time"])
        for home, chosen in _grouped(tier["home"]):
            rows, count = tier[chosen], len(chosen)
            first, last = rows["time"].min(), rows["time"].max()
            offered = _between(keys, rows["key"]) - _between(ahead_keys, rows["key"])
            offered[rows["key"] == UNKNOWN] = len(new)
            alike = (offered / _between(tier_keys, rows["key"])).clip(0, 1).sum()
            rivals = _between(times, first, last) - _between(ahead_times, first, last)
            rivalled = count * np.clip(rivals / _between(tier_times, first, last), 0, 1)
            tally = Tally(alike=float(alike), rivalled=float(rivalled), keyed=count, deserted=count)
            tally.spread = count * bool(first < last)
            yield Group(int(rows["window"][0]), home, absent), tally


def _between(ordered: Array, low: Array, high: Array | None = None) -> Array:
    """How many lie from `low` to `high`, or equal `low`."""
    end = ordered.searchsorted(low if high is None else high, "right")
    return end - ordered.searchsorted(low)


def _place(rows: Array) -> Array:
    return hashed(rows["window"], rows["folder"])


def _grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    order = keys.argsort(kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)
