"""The windows in which stored rows and the table's may differ. Elsewhere, a new file is all new."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from daskshap.runs.rules import Rules
from daskshap.runs.survey import Survey
from daskshap.scan.setup import Setup
from daskshap.store.records import Ledger
from daskshap.times import ALWAYS, NO_TIME, window_ends


def suspect_windows(setup: Setup, ledger: Ledger, survey: Survey, rules: Rules) -> set[int]:
    standing = standing_homes(survey)
    retaining = {*ledger.by_window("absent"), *ledger.by_window("unlabelled")}
    touched = {each.start for name in survey.due for each in survey.records[name].windows}
    windows = retaining if rules.mirrors else retaining & touched
    inhabited = set()
    for part in ledger.parts:
        own = {each.start for each in part.windows if each.rows > each.absent}
        inhabited |= own
        if any(home.has_rows and home.id not in standing for home in part.homes):
            windows |= own
    if rules.scope == ALWAYS:
        return windows
    first, last = rules.scope
    ends = _ends(setup, windows | inhabited)
    if rules.only:
        return {start for start in windows if first < ends[start] and start < last}
    return windows | {start for start in inhabited if start < first or last < ends[start]}


def standing_homes(survey: Survey) -> set[int]:
    return {record.home for name, record in survey.records.items() if name not in survey.due}


def files_to_read(setup: Setup, ledger: Ledger, survey: Survey, windows: set[int]) -> set[str]:
    """Where models with different columns share a window, a stored hash does not serve for all."""
    columns = defaultdict(set)
    for part in ledger.parts:
        for each in part.windows:
            columns[each.start].add(frozenset(setup.models[part.model].inputs))
    mixed = {start for start in windows if len(columns[start]) > 1}
    return {
        name
        for name, record in survey.records.items()
        if any(x.start in (windows if name in survey.due else mixed) for x in record.windows)
    }


def _ends(setup: Setup, windows: Collection[int]) -> dict[int, int]:
    starts = np.array([start for start in windows if start != NO_TIME], np.int64)
    ends = window_ends(starts, str(setup.layout.window), setup.layout.timezone)
    return dict(zip(starts.tolist(), ends.tolist(), strict=True)) | {NO_TIME: NO_TIME + 1}
