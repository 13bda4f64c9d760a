"""The ledger that a run will commit, as far as the survey settles it."""

from collections import Counter

import numpy as np
import pyarrow as pa

from daskshap.reducers.cells import windows_of
from daskshap.runs.rules import Rules
from daskshap.runs.survey import Survey
from daskshap.scan.inspection import Records
from daskshap.scan.pieces import Source, sources_of
from daskshap.scan.setup import Setup
from daskshap.store.delta import delta_types
from daskshap.store.records import Ledger
from daskshap.tables import types
from daskshap.tables.files import Table
from daskshap.times import ALWAYS, is_open


def next_ledger(
    setup: Setup, table: Table, last: Ledger, survey: Survey, rules: Rules
) -> tuple[Ledger, dict[str, Source]]:
    """With the table's files, as they are to be read."""
    starts_anew = rules.overwrite and not rules.only and not last.retained
    builds_on = bool(last.parts) and not starts_anew
    found = [each.types for name, each in survey.records.items() if name in survey.due]
    kept = _kept_types(setup, table, last, [last.types if builds_on else None, *found])
    textual = [field.name for field in kept if field.type == pa.string()]
    current = {name: x for name, x in survey.records.items() if x.extent(setup.period or ALWAYS)}
    sources = sources_of(table.files, survey.records, setup.needs)
    sources |= sources_of(table.files, current, setup.needs, textual)
    keys = [(key, sources[name]) for name in survey.due for key in sources[name].file.partition]
    text_keys = {key for key, x in keys if x.file.is_text(key) or x.readings.get(key) == "text"}
    declared = table.files[0].declared
    dates = [
        x for x in table.files[0].partition if x in declared and declared[x].type == pa.date32()
    ]
    settled = {
        name: record.model_copy(update={"settled": rules.scope, "as_text": sources[name].as_text})
        for name, record in survey.records.items()
        if name in survey.due or (record.settled != rules.scope and not rules.only)
    }
    changes = {
        "files": survey.unseen | survey.records | settled,
        "types": types.as_text(kept),
        "text_keys": sorted(text_keys.union(last.text_keys if builds_on else ())),
        "date_keys": dates if last.is_delta else [],
        "serial": last.serial + 1,
        "unlabelled": _unlabelled(setup, last, current, rules) if setup.needs_labels else None,
    }
    return last.model_copy(update=changes), sources


def _kept_types(setup: Setup, table: Table, last: Ledger, found: list[str | None]) -> pa.Schema:
    """With the earlier types among them, a column's type only ever widens."""
    schemas = [types.from_text(each) for each in dict.fromkeys(found) if each]
    kept = types.unified(schemas, setup.data.time, setup.data.timezone)
    kept = pa.schema(field for field in kept if field.name not in table.files[0].partition)
    kept = delta_types(kept) if last.is_delta else kept
    return types.from_text(types.as_text(kept))  # storing renames nested parts


def _unlabelled(setup: Setup, last: Ledger, files: Records, rules: Rules) -> list[tuple[int, int]]:
    """By window, the table's rows without a label. Some may be stored with their old one."""
    rows: Counter[int] = Counter()
    for record in files.values():
        rows.update({each.start: each.unlabelled for each in record.windows})
    if not (rules.only and last.parts):
        return sorted((+rows).items())
    start, end = rules.scope
    first = start if is_open(start) else int(windows_of(np.array([start]), setup.layout)[0])
    before = Counter(dict(last.unlabelled or [])) + last.by_window("unlabelled")
    inside = [(window, count) for window, count in (+rows).items() if first <= window < end]
    return sorted(inside + [(x, count) for x, count in before.items() if not first <= x < end])
