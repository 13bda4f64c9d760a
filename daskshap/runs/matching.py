"""Pair stored rows with the rows that the table has now, by their content alone."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from daskshap.arrays import Array
from daskshap.kernels.hashing import combined, number_words
from daskshap.runs.rules import Rules
from daskshap.store.index import UNKNOWN, RowState
from daskshap.times import within

NO_TWIN = -1
_NEARLY_ALL = 0.99

# `folder` and `segment` are hashes of a row's partition and of its segments.
_BOTH = [
    *((name, np.int64) for name in ("window", "time", "home", "line")),
    *((name, np.uint64) for name in ("key", "folder", "segment")),
    *((name, np.float64) for name in ("target", "label", "weight")),
]
STORED = np.dtype(
    [
        *_BOTH,
        *((name, np.int32) for name in ("part", "position", "version", "columns")),
        ("inputs", np.uint64),  # a hash of the set of columns that has that number
        ("state", np.int8),
        ("stands", bool),  # whether its file is unchanged, and so has not been read
        ("redo", bool),  # whether it is to be explained again if the table has it
        ("by_key", bool),  # whether its model is gone, so that a known key is evidence enough
    ]
)


def seen_type(column_sets: int) -> np.dtype:
    """Of the table's rows. They are `fresh` if no run has gone through their file before."""
    inputs = ("inputs", np.uint64, (column_sets,))
    return np.dtype([*_BOTH, inputs, ("piece", np.int32), ("fresh", bool)])


class Fate(IntEnum):
    """What has become of a stored row in the table."""

    FOUND = 0
    UNLABELLED = 1  # found, but without its label
    REDONE = 2  # found, and to be explained again
    CORRECTED = 3  # a new row has its key
    COPY = 4  # the table has it less often than before
    OUTSIDE = 5  # of the period
    EARLY = 6  # missing, and older than all that is left of its window
    MISSING = 7


class Matched(NamedTuple):
    fates: Array  # of each stored row
    twins: Array  # and its place among the table's rows
    keyed: Array  # and whether keys tell the rows of its window apart
    is_new: Array  # of each of the table's rows
    is_stranger: Array  # and whether it is new without being a correction or a copy


def with_standing(stored: Array, seen: Array, rules: Rules) -> Array:
    """The table's rows, with those of unchanged files, which are as they are stored."""
    present = stored["stands"] & (stored["state"] != RowState.ABSENT)
    rows = stored[present & within(stored["time"], rules.scope)]
    standing = np.zeros(len(rows), seen.dtype)
    for name, _ in _BOTH:
        standing[name] = rows[name]
    standing["inputs"][np.arange(len(rows)), rows["columns"]] = rows["inputs"]
    standing["target"][rows["state"] == RowState.UNLABELLED] = np.nan
    standing["piece"] = -1
    return np.concatenate([standing, seen])


def match(stored: Array, seen: Array, rules: Rules) -> Matched:
    """Among equal rows, those of the oldest model version are found first."""
    pairing = _Pairing(stored, seen, within(stored["time"], rules.scope))
    keyed = _are_keyed(stored, seen) & rules.has_ids
    versions = [stored["version"] == each for each in np.unique(stored["version"])]
    for version in versions:
        for place in (["folder"], []):
            pairing.pair(version, ["inputs", "target", *place, "home", "segment"])
            pairing.pair(version, ["inputs", "target", *place])
    for version in versions:
        pairing.pair(version, ["inputs"], among=np.isnan(seen["target"]))
        pairing.pair(version & keyed & stored["by_key"], [], by_key=True)

    twins, found = pairing.twins, pairing.twins != NO_TWIN
    fates = np.where(pairing.inside, Fate.MISSING, Fate.OUTSIDE).astype(np.int8)
    fates[found] = np.where(np.isnan(seen["target"][twins[found]]), Fate.UNLABELLED, Fate.FOUND)
    fates[_copies(pairing, keyed, np.flatnonzero(fates == Fate.MISSING))] = Fate.COPY
    for version in versions:  # the same inputs with another label
        relabelled = pairing.pair(version & (fates == Fate.MISSING), ["inputs"], keep=False)
        fates[relabelled] = Fate.CORRECTED
    superseded = keyed & _among(stored["key"], seen["key"][pairing.free])
    fates[(fates == Fate.MISSING) & superseded] = Fate.CORRECTED
    fates[(fates == Fate.MISSING) & _precede(stored, fates)] = Fate.EARLY
    fates[(fates == Fate.FOUND) & stored["redo"]] = Fate.REDONE

    corrections = _among(seen["key"], stored["key"][(fates == Fate.CORRECTED) & keyed])
    is_new = pairing.free.copy()
    is_new[twins[fates == Fate.REDONE]] = True
    is_stranger = pairing.free & seen["fresh"] & ~corrections
    for inputs in seen["inputs"].T if is_stranger.any() else ():
        content = hashed(seen["key"], inputs)
        is_stranger &= ~_among(content, content[~pairing.free])
    return Matched(fates, twins, keyed, is_new, is_stranger)


def paired(own: Array, others: Array) -> Array:
    """For each hash, the place of an equal one among the others. Repeats pair up in order."""
    own_order, other_order = own.argsort(kind="stable"), others.argsort(kind="stable")
    mine, theirs = own[own_order], others[other_order]
    rank = np.arange(len(mine)) - mine.searchsorted(mine)
    places = theirs.searchsorted(mine) + rank
    has_twin = places < theirs.searchsorted(mine, "right")
    twins = np.full(len(own), NO_TWIN)
    twins[own_order[has_twin]] = other_order[places[has_twin]]
    return twins


def hashed(*columns: Array) -> Array:
    words = [number_words(x) if x.dtype.kind == "f" else x.astype(np.uint64) for x in columns]
    return combined(np.array(words), 0)


def without_copies(rows: Array) -> Array:
    return rows[~pd.Index(_likeness(rows)).duplicated()]


class _Pairing:
    def __init__(self, stored: Array, seen: Array, inside: Array) -> None:
        self.stored, self.seen, self.inside = stored, seen, inside
        self.twins = np.full(len(stored), NO_TWIN)
        self.free = np.ones(len(seen), bool)

    def pair(
        self,
        chosen: Array,
        fields: list[str],
        among: Array | bool = True,
        by_key: bool = False,
        keep: bool = True,
    ) -> Array:
        """Some unpaired rows of one version with those that have their key and these fields.

        `by_key` pairs them only where the inputs of one of the two are not known.
        """
        rows = np.flatnonzero(chosen & self.inside & (self.twins == NO_TWIN))
        if not len(rows):
            return rows
        stored, columns = self.stored.take(rows), self.stored["columns"][rows[0]]
        near = np.isin(self.seen["window"], np.unique(stored["window"]))
        places = np.flatnonzero(self.free & among & near)
        seen = {name: self.seen[name][places] for name in ("key", *fields)}
        seen["inputs"] = self.seen["inputs"][places, columns]
        twins = paired(*(hashed(*(side[x] for x in ("key", *fields))) for side in (stored, seen)))
        rows, twins = rows[twins != NO_TWIN], twins[twins != NO_TWIN]
        unknown = (self.stored["inputs"][rows] == UNKNOWN) | (seen["inputs"][twins] == UNKNOWN)
        rows, twins = rows[unknown == by_key], twins[unknown == by_key]
        if keep:
            self.twins[rows] = places[twins]
            self.free[places[twins]] = False
        return rows


def _copies(pairing: _Pairing, keyed: Array, missing: Array) -> Array:
    """Those of the missing rows that equal one which was found."""
    if not len(missing):
        return missing
    stored, seen = pairing.stored, pairing.seen
    content, found = _content(stored), pairing.twins != NO_TWIN
    # Unless nearly all rows differ, an equal one elsewhere is chance.
    telling = keyed | _by_window(stored, stored["window"][found], content[found], None)
    is_copy = _among(content, content[found])
    for columns, inputs in enumerate(seen["inputs"].T):  # a copy may be another model's
        taken = hashed(seen["key"], inputs)[~pairing.free]
        is_copy |= (stored["columns"] == columns) & _among(content, taken)
    is_copy &= telling & (stored["inputs"] != UNKNOWN)
    return missing[is_copy[missing]]


def _among(hashes: Array, others: Array) -> Array:
    """Several times as fast as NumPy's `isin`, which sorts."""
    return np.asarray(pd.Index(hashes).isin(others))


def _content(stored: Array) -> Array:
    return hashed(stored["key"], stored["inputs"])


def _likeness(rows: Array) -> Array:
    """A hash that only copies share, among stored rows or among the table's."""
    inputs = rows["inputs"] if rows.dtype == STORED else rows["inputs"].max(axis=1, initial=0)
    return hashed(rows["key"], inputs, np.where(inputs == UNKNOWN, np.arange(len(rows)), 0))


def _are_keyed(stored: Array, seen: Array) -> Array:
    """For each stored row, whether different rows of its window have different keys."""
    in_store = _by_window(stored, stored["window"], stored["key"], _likeness(stored))
    in_table = _by_window(stored, seen["window"], seen["key"], _likeness(seen))
    return np.asarray(in_store & in_table & (stored["key"] != UNKNOWN))


def _by_window(stored: Array, windows: Array, coarse: Array, fine: Array | None) -> Array:
    """For each stored row, whether `coarse` tells its window's rows apart as `fine` does."""
    codes, starts = pd.factorize(np.concatenate([stored["window"], windows]))
    of_stored, of_rows = codes[: len(stored)], codes[len(stored) :]

    def distinct(hashes: Array | None) -> Array:
        firsts = of_rows if hashes is None else of_rows[~pd.Index(hashes).duplicated()]
        return np.bincount(firsts, minlength=len(starts))

    return np.asarray(distinct(coarse) >= _NEARLY_ALL * distinct(fine))[of_stored]


def _precede(stored: Array, fates: Array) -> Array:
    _, window = np.unique(stored["window"], return_inverse=True)
    left = fates <= Fate.CORRECTED
    oldest = np.full(window.max(initial=0) + 1, np.iinfo(np.int64).max)
    np.minimum.at(oldest, window[left], stored["time"][left])
    return np.asarray(stored["time"] < oldest[window])
