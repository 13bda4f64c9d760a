"""A table that a team changes at random, and a plain model of what the record must then hold.

A row is a number, which also gives its time. The model knows why each row went. A run sees only
files.
"""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

DAYS, SLOTS = 12, 48
LATE = 8  # one slot in so many is for a row that comes late, if at all


class Entry(NamedTuple):
    """What a stored row was made of."""

    model: int
    edit: int
    label: float | None


def day_of(row):
    return row // SLOTS


class World:
    def __init__(self, seed, has_log=None):
        self.random = random.Random(seed)
        self.has_log = self.random.random() < 0.4 if has_log is None else has_log
        self.has_partitions = False
        self.has_ids = self.random.random() < 0.6
        self.has_labels = self.random.random() < 0.35
        self.is_sorted = self.random.random() < 0.6
        self.retain = self.random.choice([None, None, None, True, False])
        self.files, self.hidden, self.revisions = {}, {}, Counter()
        self.edits, self.labels, self.hidden_labels = Counter(), {}, {}
        self.erased, self.used, self.original = set(), set(), None
        self.days = self.written = self.start = self.expired = 0
        self.model, self.by = 1, []
        self.tonight = defaultdict(set)  # by day, the kinds of change since a run saw it
        self.append()
        self.append()

    def night(self):
        """Makes some changes. Returns the days of a backfill, and whether to overwrite."""
        if self.original:  # the compaction that the last run saw half done
            self.files.pop(self.original, None)
            self.original = None
        moves = [self.append, self.append, self.late, self.correct, self.reload, self.erase]
        moves += [self.expire, self.hide, self.unhide, self.rename, self.touch, self.merge]
        moves += [self.split, self.retrain, self.move_start, self.resegment]
        moves += [self.label, self.relabel, self.hide_labels] if self.has_labels else []
        for _ in range(self.random.randint(0, 4)):
            self.random.choice(moves)()
        if self.random.random() < 0.08:
            self.original = self._some_file()
            self._write(self.files[self.original])
        first = self.random.randrange(self.start, DAYS)
        only = range(first, first + self.random.randint(1, 3))
        return only if self.random.random() < 0.12 else None, self.random.random() < 0.08

    def table(self):
        return Counter(row for rows in self.files.values() for row in rows)

    def append(self):
        days = range(self.days, min(DAYS, self.days + self.random.randint(1, 3)))
        self.days += len(days)
        rows = [row for row in range(days.start * SLOTS, days.stop * SLOTS) if row % LATE != 3]
        self.labels |= {row: 1.0 for row in rows if self.random.random() < 0.9}
        if self.is_sorted:
            groups = [[row for row in rows if day_of(row) == day] for day in days]
        else:
            self.random.shuffle(rows)
            groups = [rows[::2], rows[1::2]]
        for group in filter(None, groups):
            self._write(group)

    def late(self):
        day = self.random.randrange(self.days)
        free = sorted(set(range(day * SLOTS + 3, (day + 1) * SLOTS, LATE)) - self.used)
        if rows := self.random.sample(free, min(len(free), self.random.randint(1, 4))):
            self.labels |= dict.fromkeys(rows, 1.0)
            self._note("late", rows)
            name = self.random.choice([None, self._some_file()])
            self._write([*self.files.get(name, []), *rows], name)

    def correct(self):
        table = sorted(self.table())
        self._edit(self.random.sample(table, min(len(table), self.random.randint(1, 5))))

    def reload(self):
        name = self._some_file()
        self._edit(self.files[name])
        if self.random.random() < 0.5:
            self._write(self.files.pop(name))

    def erase(self):
        """One customer, who has a row on some days."""
        slot = self.random.randrange(SLOTS)
        rows = {x for x in self.table() if x % SLOTS == slot and self.random.random() < 0.7}
        rows = {row for row in rows if "erase" not in self.tonight[day_of(row)]}
        if rows and len(rows) < len(self.table()):
            self.erased |= rows
            self._note("erase", rows)
            self._remove(rows)

    def expire(self):
        cut = self.expired + self.random.choice([SLOTS, SLOTS, SLOTS // 2, SLOTS // 12])
        if max(self.table()) >= cut + SLOTS:
            self._note("expire", (row for row in self.table() if row < cut))
            self.expired = cut
            self._remove(set(range(cut)))

    def hide(self):
        if len(self.files) > 1:
            name = self._some_file()
            self.hidden[name] = self.files.pop(name)
            self._note("hide", self.hidden[name])

    def unhide(self):
        for name in list(self.hidden):
            self.files[name] = self.hidden.pop(name)
            self._note("unhide", self.files[name])

    def rename(self):
        self._write(self.files.pop(self._some_file()))

    def touch(self):
        self.revisions[self._some_file()] += 1

    def merge(self):
        names = self.random.sample(sorted(self.files), self.random.randint(1, len(self.files)))
        rows = [row for name in names for row in self.files.pop(name)]
        self.random.shuffle(rows)
        self._write(rows)

    def split(self):
        rows = sorted(self.files.pop(self._some_file()), key=None if self.is_sorted else hash_order)
        for half in filter(None, [rows[: len(rows) // 2], rows[len(rows) // 2 :]]):
            self._write(half)

    def retrain(self):
        self.model = self.random.randint(1, 3)

    def move_start(self):
        self.start = self.random.randint(0, min(self.start + 1, self.days - 1))

    def resegment(self):
        self.by = [] if self.by else ["shop"]

    def label(self):
        self.labels |= self.hidden_labels
        self.hidden_labels = {}
        self.labels |= dict.fromkeys(self.used - self.labels.keys(), 1.0)

    def relabel(self):
        for row in self.random.sample(sorted(self.labels), min(3, len(self.labels))):
            self.labels[row] += 1
            self._note("edit", [row])

    def hide_labels(self):
        day = self.random.randrange(self.days)
        for row in [row for row in self.labels if day_of(row) == day]:
            self.hidden_labels[row] = self.labels.pop(row)

    def _some_file(self):
        return self.random.choice(sorted(self.files))

    def _note(self, kind, rows):
        for row in rows:
            self.tonight[day_of(row)].add(kind)

    def _write(self, rows, name=None):
        self.written += 1
        name = name or f"f{self.written}"
        self.files[name] = list(rows)
        self.revisions[name] += 1
        self.used.update(rows)

    def _edit(self, rows):
        self.edits.update(set(rows))
        self._note("edit", rows)
        for name, own in (self.files | self.hidden).items():
            self.revisions[name] += not set(own).isdisjoint(rows)

    def _remove(self, rows):
        for files in (self.files, self.hidden):
            for name in [name for name in files if not rows.isdisjoint(files[name])]:
                files[name] = [row for row in files[name] if row not in rows]
                self.revisions[name] += 1
                if not files[name]:
                    del files[name]


def hash_order(row):
    return row * 2654435761 % 2**32


class Record:
    """The promises. `rows` has each stored row's entries, of which there is usually one."""

    def __init__(self, world):
        self.world, self.rows, self.versions = world, {}, []
        self.files = {}  # as the last whole run saw them
        self.absent = set()  # the rows that a run has kept without their inputs
        self.told_to_keep = bool(world.retain)  # or it has stopped, and got --retain
        self.judged = self.undecided = 0

    def expect(self, only, overwrite):
        """The entries that must be stored after a run, and others that may be."""
        world, must, may = self.world, defaultdict(list), defaultdict(list)
        table, mirrors = self.table(only), only is not None or world.retain is False
        for row in {*self.rows, *table}:
            old = self.rows.get(row, [])
            if only is not None and (day_of(row) not in only or day_of(row) < world.start):
                must[row] = old
            elif row in table:
                must[row], surplus = self._present(row, table[row], mirrors, overwrite)
                if surplus and not mirrors and self._is_doubtful(row, table):
                    may[row] = surplus
            elif day_of(row) < world.start and not mirrors:
                must[row] = old
            elif not mirrors:
                self.judged += 1
                if self._is_undecided(row, table):
                    self.undecided += 1
                    may[row] = old
                elif row not in world.erased:
                    must[row] = old
                elif self.told_to_keep and world.has_partitions and not world.has_ids:
                    # The run was told to keep old selves that it took for another partition's rows.
                    reloaded = "edit" in world.tonight[day_of(row)]
                    may[row] = [each for each in old if reloaded or each.edit < world.edits[row]]
        return must, may

    def table(self, only):
        wanted = range(self.world.start, DAYS) if only is None else only
        rows = self.world.table().items()
        return {x: n for x, n in rows if day_of(x) in wanted and day_of(x) >= self.world.start}

    def may_stop(self):
        """Only where a day lacks stored rows and has others in their place."""
        world, table = self.world, self.table(None)
        lacking = {day_of(row) for row in self.rows if row not in table}
        changed = {day_of(row) for row in table if not self._is_stored(row)}
        if world.has_partitions and not world.has_ids:  # a corrected row may have moved
            lacking |= {day_of(x) for x in self.rows if x in table and not self._is_stored(x)}
        return world.retain is None and bool(lacking & changed)

    def counts(self, found, only, overwrite):
        """The rows that a run has explained, dropped and retained, before it is settled."""
        table, explained, dropped, retained = self.table(only), 0, 0, 0
        for row in {*self.rows, *found}:
            old, new = Counter(self.rows.get(row, [])), Counter(found.get(row, []))
            redone = 0
            if overwrite and row in table and self._has_label(row):
                redone = min(table[row], sum(n for x, n in old.items() if self._is_current(row, x)))
                old -= Counter([x for x in old.elements() if self._is_current(row, x)][:redone])
                explained += table[row]
                new -= Counter({self._entry(row): table[row]})
            explained += (new - old).total()
            dropped += (old - new).total()
            current = sum(self._is_current(row, each) for each in found.get(row, []))
            retained += len(found.get(row, [])) - min(
                current, table.get(row, 0) * self._has_label(row)
            )
        return explained, dropped, retained

    def settle(self, found, only, overwrite):
        """Checks what a run has stored, and takes it as the record."""
        must, may = self.expect(only, overwrite)
        for row in {*must, *may, *found}:
            if found.get(row) == must[row]:
                continue
            stored, needed = Counter(found.get(row, [])), Counter(must[row])
            assert needed <= stored <= needed + Counter(may[row]), (row, self.rows.get(row))
        table = self.table(only)
        self.rows = {row: entries for row, entries in found.items() if entries}
        self.absent = {row for row in self.absent if row not in table}
        if only is None:
            self.absent = {row for row in self.rows if row not in table}
            self.files = dict(self.world.files)
            self.world.tonight.clear()
        in_use = {self.world.model, *(x.model for each in self.rows.values() for x in each)}
        self.versions = [
            x for x in dict.fromkeys([*self.versions, self.world.model]) if x in in_use
        ]

    def _present(self, row, count, mirrors, overwrite):
        old = sorted(self.rows.get(row, []), key=lambda entry: self.versions.index(entry.model))
        same = [each for each in old if self._is_current(row, each)][:count]
        if not self._has_label(row):
            kept = [] if mirrors else same
        else:
            kept = [] if overwrite else same
            kept = kept + [self._entry(row)] * (count - len(kept))
        return kept, list((Counter(old) - Counter(same)).elements())

    def _entry(self, row):
        world = self.world
        return Entry(world.model, world.edits[row], world.labels[row] if world.has_labels else None)

    def _has_label(self, row):
        return not self.world.has_labels or row in self.world.labels

    def _is_current(self, row, entry):
        has_label = entry.label is None or self.world.labels.get(row, entry.label) == entry.label
        return entry.edit == self.world.edits[row] and has_label

    def _is_stored(self, row):
        return any(self._is_current(row, each) for each in self.rows.get(row, []))

    def _is_doubtful(self, row, table):
        """Without ids, an old self is known only by its time, in a day that is else whole."""
        own = [x for x in self.rows if day_of(x) == day_of(row)]
        is_whole = all(table.get(x) == 1 for x in own)
        is_whole &= not self.world.has_partitions  # between which the row may have moved
        was_kept = len({each.edit for each in self.rows.get(row, [])}) > 1
        return was_kept or not (self.world.has_ids or is_whole)

    def _is_undecided(self, row, table):
        """Whether the files would look the same had the row gone for the other reason."""
        day, world = day_of(row), self.world
        kinds = world.tonight[day] - {"late"}
        if row in self.absent:
            return row in world.erased or bool(kinds & {"unhide", "edit"})
        lacking = [
            x for x in self.rows if day_of(x) == day and x not in table and x not in self.absent
        ]
        mates = {x for rows in self.files.values() if row in rows for x in rows if x in table}
        is_first = all(x > row for x in table if x in self.rows)
        if row in world.erased:
            return len(lacking) > 2 or is_first or not (world.has_log or len(mates) > 8)
        if is_first and len(lacking) > 2 and kinds == {"expire"}:
            return False
        # A few rows that leave their file, or a table with a log, look like a customer's.
        from_own_file = [x for x in lacking if mates or world.has_log]
        not_oldest = [x for x in lacking if x > min(table, default=0)]
        are_few = len(lacking) < SLOTS / 5 or (row in not_oldest and len(not_oldest) <= 2)
        return (bool(from_own_file) and (are_few or len(kinds) > 1)) or "edit" in kinds
