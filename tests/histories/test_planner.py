"""Random histories through the matching and the verdicts alone, with no files."""

from collections import defaultdict

import numpy as np
import pytest

from daskshap.runs.evidence import Group, tallies_of
from daskshap.runs.matching import STORED, Fate, hashed, match, seen_type
from daskshap.runs.reconciling import states_after
from daskshap.runs.rules import Rules
from daskshap.runs.verdicts import Homes, Verdict, judge
from daskshap.store.index import RowState
from daskshap.times import ALWAYS
from tests.histories.world import SLOTS, Entry, Record, World, day_of

NIGHTS = 10


class Folder:
    """Stores rows as an index does, with their edits in place of hashes of their inputs."""

    def __init__(self, world):
        self.world, self.rows = world, np.zeros(0, STORED)
        self.homes, self.versions, self.settled = {}, {}, set()

    def run(self, only, overwrite, retain):
        world = self.world
        scope = (max(world.start, only.start) if only else world.start) * SLOTS
        scope = (scope, only.stop * SLOTS if only else ALWAYS[1])
        rules = Rules(scope, bool(only), overwrite, retain, True, world.has_ids, world.has_log)
        known = set(self.homes.values())
        seen = self._table(scope)
        beyond = np.array(
            [bool(only) and not scope[0] <= x < scope[1] for x in self.rows["time"]], bool
        )
        stored = self.rows[~beyond]
        stored["redo"] = overwrite
        unseen = [x for x in seen[["home", "time"]].tolist() if x not in self.settled]
        seen["fresh"] = np.isin(seen["home"], [home for home, _ in unseen])
        matched = match(stored, seen, rules)
        rewritten = {x for (name, _), x in self.homes.items() if name in world.files and x in known}
        new = seen[matched.is_new & ~np.isnan(seen["target"])]
        verdicts = judge(
            tallies_of(stored, seen, matched), rules, Homes(rewritten, ()), (), len(new) > 0
        )
        if Verdict.UNCLEAR in verdicts.values():
            return None
        self.settled = {*(self.settled if only else ()), *seen[["home", "time"]].tolist()}
        self.rows = np.concatenate(
            [self.rows[beyond], _staying(stored, seen, matched, verdicts), self._made(new)]
        )
        found, models = defaultdict(list), {number: x for x, number in self.versions.items()}
        for time, version, inputs, target in self.rows[
            ["time", "version", "inputs", "target"]
        ].tolist():
            found[time].append(
                Entry(models[version], inputs - 1, target if world.has_labels else None)
            )
        self.versions = {
            x: n for x, n in self.versions.items() if n in self.rows["version"] or x == world.model
        }
        return found

    def _table(self, scope):
        world = self.world
        rows = [
            (row, self.homes.setdefault((name, world.revisions[name]), len(self.homes) + 1))
            for name, own in world.files.items()
            for row in own
            if scope[0] <= row < scope[1]
        ]
        seen = np.zeros(len(rows), seen_type(1))
        seen["time"], seen["home"] = np.array(rows, np.int64).reshape(-1, 2).T
        seen["window"], seen["key"] = day_of(seen["time"]), hashed(seen["time"])
        seen["inputs"][:, 0] = [1 + world.edits[row] for row, _ in rows]
        if world.has_labels:
            seen["target"] = [world.labels.get(row, np.nan) for row, _ in rows]
        return seen

    def _made(self, new):
        made = np.zeros(len(new), STORED)
        for name in ("time", "window", "key", "home", "target"):
            made[name] = new[name]
        made["inputs"] = new["inputs"][:, 0]
        latest = max(self.versions.values(), default=0)
        made["version"] = self.versions.setdefault(self.world.model, latest + 1)
        return made


def _staying(stored, seen, matched, verdicts):
    keys = zip(stored[["window", "home", "state"]].tolist(), matched.fates.tolist(), strict=True)
    found = [
        verdicts.get((Group(window, home, state == RowState.ABSENT), Fate(fate)))
        for (window, home, state), fate in keys
    ]
    rows, has_twin = stored.copy(), matched.twins >= 0
    rows["home"][has_twin] = seen["home"][matched.twins[has_twin]]
    rows["state"] = states_after(matched.fates)
    return rows[np.array([not (verdict and verdict.drops) for verdict in found], bool)]


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_histories_keep_the_promises(first):
    judged = undecided = stops = 0
    for seed in range(first, first + 50):
        world = World(seed)
        record, folder = Record(world), Folder(world)
        for night in range(NIGHTS):
            only, overwrite = world.night() if night else (None, False)
            if (found := folder.run(only, overwrite, world.retain)) is None:
                assert record.may_stop(), (seed, night)
                stops += 1
                found = folder.run(only, overwrite, True)
            try:
                record.settle(found, only, overwrite)
            except AssertionError as error:
                pytest.fail(f"seed {seed}, night {night}: {error}")
        judged += record.judged
        undecided += record.undecided
    # Or the model would ask for little.
    assert undecided < judged / 5
    assert stops < 50 * NIGHTS / 20
