"""Decide which missing rows have expired or are absent, and which were replaced or erased.

Nothing here reads or writes anything.
"""

import math
from collections import Counter
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from daskshap.runs.evidence import Group, Tallies, Tally
from daskshap.runs.matching import Fate
from daskshap.runs.rules import Rules
from daskshap.times import ALWAYS, NO_TIME

_FEW = 0.1  # of a window's rows
_ABOUT_AS_MANY = 0.8
_HANDFUL = 2  # rows, which are few in a window of any size
_FOUND = (Fate.FOUND, Fate.UNLABELLED, Fate.REDONE, Fate.CORRECTED)


class Verdict(Enum):
    # The rows stay.
    EXPIRED = "expired"
    ABSENT = "absent"
    # The run stops.
    UNCLEAR = "unclear"
    # The rows go.
    REDONE = "redone"
    REPLACED = "replaced"
    SURPLUS = "surplus"
    ERASED = "erased"
    MIRRORED = "mirrored"

    @property
    def drops(self) -> bool:
        return self not in (Verdict.EXPIRED, Verdict.ABSENT, Verdict.UNCLEAR)


class Homes(NamedTuple):
    """Of the files in which stored rows were last seen, and which have changed since."""

    rewritten: Collection[int]  # the table has another file of that name
    unread: Collection[int]  # likewise, but it is bad or empty


Verdicts = dict[tuple[Group, Fate], Verdict]

_CERTAIN = {
    Fate.REDONE: Verdict.REDONE,
    Fate.CORRECTED: Verdict.REPLACED,
    Fate.COPY: Verdict.SURPLUS,
}
_LACKING = {Fate.UNLABELLED: Verdict.ABSENT, Fate.OUTSIDE: Verdict.EXPIRED}


def judge(
    tallies: Tallies, rules: Rules, homes: Homes, untouched: Collection[int], has_new_rows: bool
) -> Verdicts:
    """`untouched` are the windows that were not looked at, and have rows in the table."""
    scene = _Scene(tallies, rules, homes, untouched, has_new_rows)
    verdicts = {}
    for group, tally in tallies.items():
        for fate in tally.fates.keys() - {Fate.FOUND}:
            if fate in _CERTAIN:
                verdicts[group, fate] = _CERTAIN[fate]
            elif rules.mirrors:
                verdicts[group, fate] = Verdict.MIRRORED
            else:
                verdicts[group, fate] = _LACKING.get(fate) or scene.verdict(group, fate)
    return verdicts


class _Scene:
    def __init__(
        self,
        tallies: Tallies,
        rules: Rules,
        homes: Homes,
        untouched: Collection[int],
        has_new_rows: bool,
    ) -> None:
        self.tallies, self.rules, self.homes = tallies, rules, homes
        self.found: Counter[int] = Counter()  # by window
        self.found_at_home: Counter[int] = Counter()
        self.missing_at_home: Counter[int] = Counter()
        for group, tally in tallies.items():
            self.found[group.window] += _found(tally)
            self.found_at_home[group.home] += _found(tally) + tally.fates[Fate.COPY]
            self.missing_at_home[group.home] += tally.fates[Fate.MISSING]
        inhabited = {*untouched, *+self.found} - {NO_TIME}
        self.first_window = min(inhabited, default=ALWAYS[1])
        self.start_was_erased = self._start_was_erased(has_new_rows)
        # By window. Rows that were picked out of a file count apart from whole files that went.
        self.deleted: dict[bool, Counter[int]] = {False: Counter(), True: Counter()}
        for group, tally in tallies.items():
            if self._was_deleted_from(group) and not self._was_replaced(group):
                fates = [x for x in (Fate.EARLY, Fate.MISSING) if not self._has_expired(group, x)]
                deleted = self.deleted[self._was_picked(group)]
                deleted[group.window] += sum(tally.fates[fate] for fate in fates)

    def verdict(self, group: Group, fate: Fate) -> Verdict:
        if self._was_replaced(group):
            return Verdict.REPLACED
        expired = self._has_expired(group, fate)
        if not expired and self._was_deleted_from(group) and self._are_few(group):
            return Verdict.ERASED
        if self._is_contested(group, expired) and not self.rules.retain:
            return Verdict.UNCLEAR
        return Verdict.EXPIRED if expired else Verdict.ABSENT

    def _was_replaced(self, group: Group) -> bool:
        """About as many new rows have come in the place of the missing ones."""
        tally, rules = self.tallies[group], self.rules
        rewritten = group.home in self.homes.rewritten and not group.was_absent
        corrected = tally.fates[Fate.CORRECTED]
        are_alike = corrected + tally.alike >= _ABOUT_AS_MANY * (corrected + tally.missing)
        are_rivalled = tally.rivalled >= _ABOUT_AS_MANY * tally.missing
        if not rules.has_time:  # files and partitions stand in for windows
            is_reloaded = rules.has_partitions and tally.deserted and are_rivalled
            return bool(rewritten or is_reloaded or (are_alike and tally.keyed))
        if group.window == NO_TIME:
            return bool(are_alike and (rewritten or rules.has_log or tally.keyed))
        # Where all rows have one time, an export that rolls on looks like one that is loaded anew.
        on_purpose = (rules.has_log and not group.was_absent) or (rewritten and tally.spread)
        return bool(
            are_alike or (are_rivalled and on_purpose and group.home not in self.homes.unread)
        )

    def _has_expired(self, group: Group, fate: Fate) -> bool:
        if fate != Fate.EARLY or group.window == NO_TIME:
            return False
        is_first = group.window == self.first_window
        return group.window < self.first_window or (is_first and not self.start_was_erased)

    def _start_was_erased(self, has_new_rows: bool) -> bool:
        """The table's very first rows may be a customer's, if nothing says that it rolls on."""
        early = others = 0
        for group, tally in self.tallies.items():
            if group.window == NO_TIME or group.window > self.first_window:
                others += tally.missing * (not group.was_absent)
            elif tally.fates[Fate.EARLY] and (group.window < self.first_window or group.was_absent):
                return False
            else:
                early += tally.fates[Fate.EARLY]
                others += tally.fates[Fate.MISSING]
        return early <= _HANDFUL and bool(others or not has_new_rows)

    def _was_deleted_from(self, group: Group) -> bool:
        """Whether its rows were picked out, and did not just vanish with their file."""
        if group.home in self.homes.unread:
            return False
        if group.was_absent and not _found(self.tallies[group]):
            return False
        found = self.found_at_home[group.home]
        has_moved = found and found >= self.missing_at_home[group.home]
        is_timeless_file = not self.rules.has_time and not found
        is_logged = self.rules.has_log and not is_timeless_file
        return bool(is_logged or has_moved or (found and group.home in self.homes.rewritten))

    def _was_picked(self, group: Group) -> bool:
        return bool(self.found_at_home[group.home])

    def _are_few(self, group: Group) -> bool:
        deleted, found = self.deleted[self._was_picked(group)], self.found
        own = deleted[group.window]
        rows = own + found[group.window]
        if own <= _HANDFUL or own < _FEW * rows:
            return True
        # By chance, a few of all rows are more than a few of some small window's.
        living = [window for window in +deleted if found[window]]
        overall = sum(deleted[window] for window in living)
        share = overall / max(1, overall + sum(found[window] for window in living))
        by_chance = share * rows + 4 * math.sqrt(share * rows)
        return bool(found[group.window]) and share < _FEW and own <= by_chance

    def _is_contested(self, group: Group, expired: bool) -> bool:
        """Too many new rows have come to ignore them, and too few to be sure that they replace."""
        tally = self.tallies[group]
        if group.window == NO_TIME:
            return False
        if tally.keyed and (expired or group.was_absent):  # new keys there are late rows
            return tally.rivalled >= max(_ABOUT_AS_MANY * tally.missing, _HANDFUL + 1)
        # Without keys, rows that were corrected and moved look like another partition's.
        if tally.elsewhere >= max(_ABOUT_AS_MANY * tally.missing, _HANDFUL + 1):
            return True
        corrected = 0 if expired else tally.fates[Fate.CORRECTED]
        came = corrected + max(tally.alike, tally.rivalled)
        return came > _HANDFUL and came >= _FEW * (corrected + tally.missing)


def _found(tally: Tally) -> int:
    return sum(tally.fates[fate] for fate in _FOUND)
