"""Have the workers match the rows of some windows, a bounded number at a time.

Stored rows and the table's are first dealt into buckets, so that equal rows meet in one task. Its
findings go on to the tasks that revise parts and explain pieces. The driver gets only counts.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskshap.arrays import Array, packed
from daskshap.errors import InputError
from daskshap.reducers.cells import windows_of
from daskshap.runs.evidence import Tallies, Tally, tallies_of
from daskshap.runs.matching import STORED, Fate, Matched, hashed, match, seen_type, with_standing
from daskshap.runs.rules import Rules
from daskshap.runs.sighting import index_of, input_hashes
from daskshap.scan.inspection import reading_seconds
from daskshap.scan.pieces import Source, chunks_of
from daskshap.scan.setup import FILE_SECONDS, TASK_SECONDS, Setup
from daskshap.scan.shards import Faults
from daskshap.scan.workers import Workers
from daskshap.store.index import NUMBERS, UNKNOWN, Notes, RowState, noted, read_index
from daskshap.store.records import Part
from daskshap.store.spills import Spill, Spills, joined, spill, unspill
from daskshap.tables.hashes import row_hashes
from daskshap.tables.reader import Needs
from daskshap.times import within

_BUCKET_ROWS = 600_000
_ROW_SECONDS = 1e-6

# What a stored row is to become. `window`, `home` and `was_absent` are those of its group.
# It is `recounted` if its segment or its weight has changed.
UPDATE = np.dtype(
    [
        *((name, np.int64) for name in ("window", "home", "new_home", "line")),
        *((name, bool) for name in ("was_absent", "refiled", "recounted", "relabelled")),
        *[("position", np.int32), ("fate", np.int8), ("inputs", np.uint64)],
        *((name, np.float64) for name in ("target", "label")),
    ]
)


class Read(NamedTuple):
    """A file whose rows are to be hashed."""

    source: Source
    first_piece: int | None  # its number among all; None if it has no rows to explain
    fresh: bool


@dataclass
class Findings:
    tallies: Tallies = field(default_factory=lambda: defaultdict(Tally))
    new_rows: Counter[int] = field(default_factory=Counter)  # by piece
    choices: Counter[int] = field(default_factory=Counter)  # and a hash of which they are
    new_lines: Spills = field(default_factory=dict)
    updates: Spills = field(default_factory=dict)  # by part
    new_homes: set[tuple[int, int]] = field(default_factory=set)  # parts, with where they changed
    moved: set[int] = field(default_factory=set)  # parts whose summaries or partitions change
    faults: Faults = field(default_factory=dict)  # if there are any, nothing else was found

    def add(self, other: "Findings") -> None:
        for group, tally in other.tallies.items():
            self.tallies[group].add(tally)
        self.new_rows.update(other.new_rows)
        self.choices.update(other.choices)
        for own, more in ((self.new_lines, other.new_lines), (self.updates, other.updates)):
            for number, spills in more.items():
                own.setdefault(number, []).extend(spills)
        self.new_homes |= other.new_homes
        self.moved |= other.moved


@dataclass(frozen=True)
class _Deal:
    """A bucket has whole windows, or a share of one that is too large."""

    rules: Rules
    suspects: Array
    column_sets: list[Needs]  # the inputs of the models that have rows there
    starts: Array  # of all windows in play
    firsts: Array  # each one's first bucket
    shares: Array  # and its number of buckets

    def buckets(self, rows: Array) -> Array:
        at, keys = self.starts.searchsorted(rows["window"]), rows["key"]
        if not (self.rules.has_time or self.rules.has_ids) and len(self.column_sets) == 1:
            keys = rows["inputs"].ravel()  # as all have one key
        return np.asarray(self.firsts[at] + (keys >> np.uint64(1)).astype(int) % self.shares[at])


def reconcile(
    workers: Workers,
    parts: list[Part],
    reads: list[Read],
    suspects: set[int],
    standing: set[int],
    rules: Rules,
) -> Findings:
    """`standing` are the homes whose rows are known to be as they are stored."""
    involved = [
        (number, part, standing.intersection(home.id for home in part.homes))
        for number, part in enumerate(parts)
        if any(each.start in suspects for each in part.windows)
    ]
    deal, rows = _deal(workers.setup, [part for _, part, _ in involved], reads, suspects, rules)
    stored = workers.each(partial(_deal_stored, deal), involved, lambda x: _seconds(x[1].rows))
    groups = packed(reads, lambda read: 4 * reading_seconds(read.source.file), TASK_SECONDS)
    seen = workers.gather(partial(_deal_seen, deal), groups, _seconds(rows))
    if faults := {name: why for _, own in seen for name, why in own.items()}:
        return Findings(faults=faults)
    of_store, of_table = joined(stored), joined([spills for spills, _ in seen])
    buckets = [(of_store.get(x, []), of_table.get(x, [])) for x in sorted({*of_store, *of_table})]
    findings = Findings()
    for own in workers.gather(partial(_match, deal), buckets, 2 * _seconds(rows)):
        findings.add(own)
    return findings


def _seconds(rows: int) -> float:
    return FILE_SECONDS / 3 + rows * _ROW_SECONDS


def _deal(
    setup: Setup, parts: list[Part], reads: list[Read], suspects: set[int], rules: Rules
) -> tuple[_Deal, int]:
    rows: Counter[int] = Counter()
    for part in parts:
        rows.update({each.start: each.rows for each in part.windows if each.start in suspects})
    for read in reads:
        rows.update(
            {each.start: each.rows + each.unlabelled for each in read.source.record.windows}
        )
    firsts, shares, bucket = [], [], 0
    for group in packed(sorted(rows), rows.__getitem__, _BUCKET_ROWS):
        count = 1 + sum(rows[start] for start in group) // _BUCKET_ROWS
        firsts += [bucket] * len(group)
        shares += [count] * len(group)
        bucket += count
    inputs = (setup.models[version].inputs for version in sorted({part.model for part in parts}))
    column_sets = list({frozenset(each): each for each in inputs}.values())
    arrays = (np.array(each, np.int64) for each in (sorted(rows), firsts, shares))
    return _Deal(rules, np.array(sorted(suspects), np.int64), column_sets, *arrays), rows.total()


def _deal_stored(deal: _Deal, setup: Setup, task: tuple[int, Part, Collection[int]]) -> Spills:
    number, part, standing = task
    index = read_index(setup.folder, str(part.index))
    rows = _records(setup, index, STORED)
    rows["inputs"], rows["state"] = index["inputs"], index["state"]
    rows["part"], rows["position"], rows["version"] = number, np.arange(len(rows)), part.model
    inputs = setup.models[part.model].inputs.keys()
    rows["columns"] = [each.keys() for each in deal.column_sets].index(inputs)
    rows["stands"] = np.isin(rows["home"], list(standing))
    lost = pa.table({"folder": [each.folder for each in part.values if each.state == "lost"]})
    is_lost = np.isin(rows["folder"], row_hashes(lost, ["folder"]))
    rows["redo"] = (is_lost | deal.rules.overwrite) & ~rows["stands"]
    rows["by_key"] = part.model != setup.version
    chosen = np.isin(rows["window"], deal.suspects)
    if deal.rules.only:
        chosen &= within(rows["time"], deal.rules.scope)
    rows = rows.compress(chosen)
    return spill(setup.folder, rows, deal.buckets(rows))


def _deal_seen(deal: _Deal, setup: Setup, reads: list[Read]) -> tuple[Spills, Faults]:
    spills, held, faults = [], list[Array](), Faults()

    def pass_on() -> None:
        rows = np.concatenate(held)
        spills.append(spill(setup.folder, rows, deal.buckets(rows)))
        held.clear()

    for read in reads:
        try:
            for rows in _seen(deal, setup, read):
                held.append(rows)
                if sum(map(len, held)) > _BUCKET_ROWS / 2:
                    pass_on()
        except InputError as error:
            faults[read.source.file.name] = setup.reason_to_skip(error)
    if held:
        pass_on()
    return joined(spills), faults


def _seen(deal: _Deal, setup: Setup, read: Read) -> Iterator[Array]:
    source, pieces = read.source, read.source.record.pieces
    needs, readable = setup.needs_of(None), []
    for at, inputs in enumerate(deal.column_sets):
        # The table may have lost a column of an earlier model's.
        with suppress(InputError):
            source = source.ready_for(setup, inputs)
            needs = inputs | needs
            readable.append(at)
    for whole in chunks_of(setup, source, needs, 0, pieces[-1][1]):
        chosen = within(whole.times, deal.rules.scope)
        if read.first_piece is None:
            chosen &= np.isin(windows_of(whole.times, setup.layout), deal.suspects)
        if chosen.any():
            chunk = whole.where(chosen)
            index = index_of(setup, [chunk], chunk.table, [])
            rows = _records(setup, index, seen_type(len(deal.column_sets)))
            for at in readable:
                rows["inputs"][:, at] = input_hashes(chunk.table, deal.column_sets[at])
            piece = np.searchsorted([stop for _, stop, _ in pieces], chunk.lines, "right")
            rows["piece"] = -1 if read.first_piece is None else read.first_piece + piece
            rows["fresh"] = read.fresh
            yield rows


def _records(setup: Setup, index: pa.Table, kind: np.dtype) -> Array:
    rows = np.zeros(len(index), kind)
    for name in NUMBERS.keys() - {"inputs", "state"}:
        rows[name] = index[name]
    rows["window"] = windows_of(rows["time"], setup.layout)
    rows["folder"] = row_hashes(index, ["folder"])
    notes = Notes.of(setup.layout)
    rows["label"], rows["weight"] = noted(index, notes.label), noted(index, notes.weight)
    segments = list(notes.segments.values())
    if set(segments) <= set(index.column_names):
        known = np.all([index[name].is_valid() for name in segments], axis=0)
        rows["segment"] = np.where(known, input_hashes(index, segments), UNKNOWN)
    return rows


def _match(deal: _Deal, setup: Setup, bucket: tuple[list[Spill], list[Spill]]) -> Findings:
    stored = unspill(setup.folder, bucket[0], STORED)
    seen = unspill(setup.folder, bucket[1], seen_type(len(deal.column_sets)))
    seen = with_standing(stored, seen, deal.rules)
    matched = match(stored, seen, deal.rules)
    findings = Findings(tallies_of(stored, seen, matched))
    new = seen[matched.is_new & (seen["piece"] >= 0) & ~np.isnan(seen["target"])]
    findings.new_lines = spill(setup.folder, new["line"], new["piece"])
    pieces, piece, counts = np.unique(new["piece"], return_inverse=True, return_counts=True)
    sums = np.bincount(piece, hashed(new["line"]) >> np.uint64(36))  # small enough to be exact
    findings.new_rows.update(dict(zip(pieces.tolist(), counts.tolist(), strict=True)))
    findings.choices.update(dict(zip(pieces.tolist(), map(int, sums), strict=True)))
    updates, differs = _updates(
        stored, seen, matched, deal.rules.mirrors and not setup.needs_labels
    )
    listed = differs | (matched.fates != Fate.FOUND)
    findings.updates = spill(setup.folder, updates.compress(listed), stored["part"][listed])
    pairs = (stored["part"][differs], updates["new_home"][differs])
    firsts = np.unique(hashed(*pairs), return_index=True)[1]
    findings.new_homes = set(zip(*(each[firsts].tolist() for each in pairs), strict=True))
    moved = updates["refiled"] | updates["recounted"] | updates["relabelled"]
    findings.moved = set(np.unique(stored["part"][moved]).tolist())
    return findings


def _updates(stored: Array, seen: Array, matched: Matched, forgets: bool) -> tuple[Array, Array]:
    """One for each stored row, and whether it changes the row's entry in its index.

    A row keeps a label that the table has lost, unless the run `forgets` those.
    """
    updates = np.zeros(len(stored), UPDATE)
    for name in ("window", "home", "line", "position", "inputs", "target", "label"):
        updates[name] = stored[name]
    updates["new_home"], updates["fate"] = stored["home"], matched.fates
    updates["was_absent"] = stored["state"] == RowState.ABSENT
    found = np.flatnonzero(matched.fates <= Fate.UNLABELLED)
    own, twins = stored.take(found), seen.take(matched.twins[found])
    updates["new_home"][found], updates["line"][found] = twins["home"], twins["line"]
    updates["refiled"][found] = own["folder"] != twins["folder"]
    known = (own["segment"] != UNKNOWN) & (twins["segment"] != UNKNOWN)
    reweighed = np.abs(own["weight"] - twins["weight"]) > 0
    updates["recounted"][found] = known & (own["segment"] != twins["segment"]) | reweighed
    is_lost = np.isnan(twins["label"])
    relabelled = np.where(
        is_lost, forgets & ~np.isnan(own["label"]), own["label"] != twins["label"]
    )
    updates["relabelled"][found] = relabelled
    updates["label"][found[relabelled]] = twins["label"][relabelled]
    learnt = own["inputs"] == UNKNOWN
    updates["inputs"][found[learnt]] = twins["inputs"][learnt, own["columns"][learnt]]
    updates["target"][found[learnt]] = twins["target"][learnt]
    differs = (updates["new_home"] != stored["home"]) | (updates["line"] != stored["line"])
    differs |= (states_after(matched.fates) != stored["state"]) | updates["recounted"]
    differs |= updates["refiled"] | updates["relabelled"] | (updates["inputs"] != stored["inputs"])
    return updates, differs


def states_after(fates: Array) -> Array:
    found = [fates == Fate.FOUND, fates == Fate.UNLABELLED]
    return np.select(found, [RowState.PRESENT, RowState.UNLABELLED], RowState.ABSENT)
