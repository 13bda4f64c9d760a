"""Tables of amounts. What their cells have in common is said once, above them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from daskshap.report.amounts import Amount

Cell = str | int | Amount | list[Amount]  # a whole number counts rows


@dataclass(frozen=True)
class Table:
    """A line's first cell names it. If that is a segment or a window, its amounts need not."""

    title: str
    columns: list[str]
    lines: list[list[Cell]]

    @cached_property
    def shared(self) -> list[str]:
        """The unit and the parts of a scope that all amounts have."""
        amounts = _amounts(cell for line in self.lines for cell in line)
        said = [*self.columns, *(line[0] for line in self.lines)]
        return [part for part in _in_common(amounts) if part not in said]

    @cached_property
    def _of_columns(self) -> list[list[str]]:
        columns = ([line[at] for line in self.lines] for at in range(len(self.columns)))
        return [_in_common(_amounts(cells)) for cells in columns]

    @property
    def headings(self) -> list[str]:
        headings = []
        for name, parts in zip(self.columns, self._of_columns, strict=True):
            own = [x for x in parts if x not in (name, *self.shared, self.lines[0][0])]
            headings.append(f"{name} ({', '.join(own)})" if own else name)
        return headings

    @property
    def is_numeric(self) -> list[bool]:
        return [any(_is_number(line[at]) for line in self.lines) for at in range(len(self.columns))]

    @property
    def texts(self) -> list[list[list[str]]]:
        """Each cell as the pieces between which a line may break."""
        return [
            [
                _pieces(cell, [*said, str(line[0])])
                for cell, said in zip(line, self._of_columns, strict=True)
            ]
            for line in self.lines
        ]


def _amounts(cells: Iterable[Cell]) -> list[Amount]:
    listed = (cell if isinstance(cell, list) else [cell] for cell in cells)
    return [each for own in listed for each in own if isinstance(each, Amount)]


def _in_common(amounts: list[Amount]) -> list[str]:
    parts = [each.about for each in amounts]
    return [x for x in parts[0] if all(x in own for own in parts)] if parts else []


def _is_number(cell: Cell) -> bool:
    return isinstance(cell, int) or (isinstance(cell, Amount) and not cell.name)


def _pieces(cell: Cell, said: list[str]) -> list[str]:
    if isinstance(cell, str):
        return [cell]
    if isinstance(cell, int):
        return [f"{cell:,}"]
    if not isinstance(cell, list | Amount):
        raise TypeError(f"{cell!r} does not say what it is of")
    return [each.given(*said) for each in _amounts([cell]) if not math.isnan(each.value)]
