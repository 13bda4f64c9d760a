"""The faults that are put into a stream. Its table has each row's `window` as a number."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

LASTS = 3  # windows
EVERY = 10  # windows, from one fault to the next
LEAST_CHANGED = 0.1  # of a fault's rows, or it is not counted


class Fault(NamedTuple):
    window: int
    size: str
    feature: str | None
    segment: str | None


def _some(column: pd.Series, share: float, value: object) -> pd.Series:
    return column.mask(np.random.default_rng(0).random(len(column)) < share, value)


def _stuck(column: pd.Series) -> pd.Series:
    return _some(column, 1, column.dropna().iloc[0] if column.notna().any() else np.nan)


# For each size, what happens to a column of numbers, and to one of labels.
OF_COLUMNS: dict[str, tuple[list[Callable], list[Callable]]] = {
    "large": (
        [lambda x: x * 10, lambda x: x / 100, lambda x: _some(x, 1, np.nan), _stuck],
        [lambda x: _some(x, 1, np.nan), lambda x: _some(x, 1, "new"), _stuck],
    ),
    "medium": (
        [lambda x: x * 2, lambda x: _some(x, 0.5, np.nan)],
        [lambda x: _some(x, 0.5, np.nan), lambda x: _some(x, 0.3, "new")],
    ),
    "small": (
        [lambda x: x * 0.7, lambda x: _some(x, 0.2, np.nan)],
        [lambda x: _some(x, 0.2, np.nan), lambda x: _some(x, 0.1, "new")],
    ),
}
# What is left of a window's rows, given the rows of its second largest segment.
OF_TABLES: dict[str, Callable] = {
    "half the rows": lambda rows, _: rows.sample(frac=0.5, random_state=0),
    "2% of the rows": lambda rows, _: rows.sample(frac=0.02, random_state=0),
    "no rows": lambda rows, _: rows[:0],
    "loaded twice": lambda rows, _: pd.concat([rows, rows]),
    "a segment gone": lambda rows, in_segment: rows[~in_segment],
}


def _starts(table: pd.DataFrame, first: int, rng: np.random.Generator) -> range:
    return range(first + rng.integers(EVERY), int(table["window"].max()) - LASTS, EVERY)


def _has_changed(before: pd.Series, after: pd.Series) -> bool:
    same = (before == after) | (before.isna() & after.isna())
    return len(same) > 0 and 1 - same.mean() >= LEAST_CHANGED


def in_columns(table, features, by, first, rng) -> tuple[pd.DataFrame, list[Fault]]:
    """Four in ten lie in one of the two largest segments."""
    table, faults = table.copy(), []
    for at in _starts(table, first, rng):
        feature, size = rng.choice([x for x in features if x != by]), rng.choice(list(OF_COLUMNS))
        rows = table["window"].between(at, at + LASTS - 1)
        label = table[by].value_counts().index[rng.integers(2)] if rng.random() < 0.4 else None
        if label is not None:
            rows &= table[by] == label
        changes = OF_COLUMNS[size][table[feature].dtype.kind != "f"]
        before = table.loc[rows, feature]
        after = changes[rng.integers(len(changes))](before)
        if _has_changed(before, after):
            table.loc[rows, feature] = after
            faults.append(Fault(at, size, feature, label and f"{by}={label}"))
    return table, faults


def shuffled(table, features, first, rng) -> tuple[pd.DataFrame, list[Fault]]:
    """Within each window, so that no column's own distribution changes."""
    table, faults = table.copy(), []
    for at in _starts(table, first, rng) if features else ():
        feature, rows = rng.choice(features), table["window"].between(at, at + LASTS - 1)
        before = table.loc[rows, feature]
        after = before.groupby(table["window"]).transform(lambda x: rng.permutation(x.to_numpy()))
        if _has_changed(before, after):
            table.loc[rows, feature] = after
            faults.append(Fault(at, "shuffled", feature, None))
    return table, faults


def in_table(table, by, first, rng) -> tuple[pd.DataFrame, list[Fault]]:
    parts, faults, hit = [], [], []
    label = table[by].value_counts().index[1]
    for at in _starts(table, first, rng):
        name, rows = rng.choice(list(OF_TABLES)), table[table["window"].between(at, at + LASTS - 1)]
        left = OF_TABLES[name](rows, rows[by] == label)
        if abs(len(left) - len(rows)) >= LEAST_CHANGED * len(rows) > 0:
            parts.append(left)
            hit += range(at, at + LASTS)
            faults.append(Fault(at, name, None, None))
    return pd.concat([table[~table["window"].isin(hit)], *parts], ignore_index=True), faults
