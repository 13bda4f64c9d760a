"""Which column each of LightGBM's lists of labels belongs to.

The model stores one nameless list for each pandas category column, in column order. It cannot
always tell which those were: an ordered category trains as a plain number, and a plain number may
be declared a category. Each way to hand the lists out is a *reading*, and the table decides.
"""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskshap.errors import InputError, listing
from daskshap.models.schema import Feature, Labels

Shares = dict[Any, float]

_IMPOSSIBLE = 1e6
_MOST_ROWS = 100_000


class Column(NamedTuple):
    """What training saw of a feature."""

    place: int
    name: str
    seen: list[float]  # its codes, or its least and greatest number; none if no tree can use it
    declared: bool  # as categorical

    @property
    def may_be_codes(self) -> bool:
        whole = not any(each % 1 for each in self.seen)
        return bool(self.seen) and (self.declared or (whole and min(self.seen) == 0))

    def may_own(self, labels: Labels) -> bool:
        least = -1 if self.declared else 0
        return all(least <= each < len(labels) and not each % 1 for each in self.seen)


class Reading(NamedTuple):
    misfit: float  # the share of rows that training could not have had, summed over the columns
    undeclared: int  # owners; of readings with the same effect, the likeliest has the fewest
    owners: tuple[int, ...]
    effect: tuple[tuple[int, Labels], ...]  # the owners that make a difference to predictions


def sure_owners(lists: list[Labels], columns: list[Column]) -> tuple[int, ...] | None:
    """If the model alone leaves one reading."""
    first, last = _earliest(lists, columns), _earliest(lists[::-1], columns[::-1])[::-1]
    return first if first == last and len(first) == len(lists) else None


def owners_in(
    table: dict[int, pa.Array], lists: list[Labels], columns: list[Column]
) -> tuple[int, ...]:
    """`table` has, by feature, the columns that reach the model as the user gave them."""
    columns = [each for each in columns if each.place in table]
    typed = [each for each in columns if pa.types.is_dictionary(table[each.place].type)]
    if len(typed) == len(lists) and all(map(Column.may_own, typed, lists)):
        return tuple(each.place for each in typed)  # as LightGBM itself would take them
    readings = _best_readings(table, lists, columns)
    best, rivals = next(iter(readings), None), readings[1:]
    if best and (not rivals or rivals[0].misfit > 2 * best.misfit or best.misfit >= _IMPOSSIBLE):
        return best.owners
    unsure = set(best.owners) ^ set(rivals[0].owners) if best else set()
    names = [each.name for each in columns if each.place in unsure]
    raise InputError(
        "the LightGBM model stores lists of categories without saying which columns they belong "
        f"to, and the table does not settle it: {listing((list(each[:4]) for each in lists), 4)}"
        f"{f' could be those of {listing(names)}' if names else ''}. Say which with "
        "categories = {column = [labels in training order]}."
    )


def _earliest(lists: list[Labels], columns: list[Column]) -> tuple[int, ...]:
    owners: list[int] = []
    for column in columns:
        if len(owners) < len(lists) and column.may_own(lists[len(owners)]):
            owners.append(column.place)
    return tuple(owners)


def _best_readings(
    table: dict[int, pa.Array], lists: list[Labels], columns: list[Column]
) -> list[Reading]:
    """The two that fit best, of those that differ in effect."""
    best: dict[int, list[Reading]] = {0: [Reading(0, 0, (), ())]}  # by the lists handed out
    for column in (each for each in columns if any(map(each.may_own, lists))):
        shares = _shares(table[column.place])
        as_number = _misfit_as_number(column, shares)
        found = {
            placed: [each._replace(misfit=each.misfit + as_number) for each in readings]
            for placed, readings in best.items()
        }
        for placed, labels in enumerate(lists):
            if placed in best and column.may_own(labels):
                longer = [_with_owner(each, column, labels, shares) for each in best[placed]]
                found[placed + 1] = found.get(placed + 1, []) + longer
        best = {placed: _first_two(readings) for placed, readings in found.items()}
    return best.get(len(lists), [])


def _with_owner(reading: Reading, column: Column, labels: Labels, shares: Shares) -> Reading:
    codes = Feature(column.name, "label", labels).codes
    misfit = sum(share for label, share in shares.items() if label not in codes)
    matters = column.seen and labels != tuple(range(len(labels)))
    return Reading(
        reading.misfit + misfit,
        reading.undeclared + (not column.declared),
        (*reading.owners, column.place),
        (*reading.effect, (column.place, labels)) if matters else reading.effect,
    )


def _first_two(readings: list[Reading]) -> list[Reading]:
    distinct = {each.effect: each for each in sorted(readings, key=lambda x: x[:3], reverse=True)}
    return sorted(distinct.values(), key=lambda each: each[:3])[:2]


def _shares(column: pa.Array) -> Shares:
    """Of each value that is not missing."""
    column = column[:: 1 + len(column) // _MOST_ROWS]
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if column.null_count == len(column):
        return {}
    counts = pc.value_counts(column.drop_null()).to_pylist()
    return {x["values"]: x["counts"] / len(column) for x in counts if x["values"] == x["values"]}


def _misfit_as_number(column: Column, shares: Shares) -> float:
    if not all(isinstance(value, int | float) for value in shares):
        return _IMPOSSIBLE
    if not column.seen:
        return 0.0
    low, high = min(column.seen), max(column.seen)
    return sum(share for value, share in shares.items() if not low <= value <= high or value % 1)
